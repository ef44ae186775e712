"""What submitter and job tell each other: sealed messages in, events out."""
