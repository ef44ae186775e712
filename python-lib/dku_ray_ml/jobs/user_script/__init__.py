"""The job that runs a user's script."""
