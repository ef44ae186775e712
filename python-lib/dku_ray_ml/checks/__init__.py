"""What is known to be wrong before work starts."""
