"""What a job is: typed, validated, plain JSON."""
