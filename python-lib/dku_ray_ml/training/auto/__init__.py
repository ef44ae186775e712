"""What an effort other than manual chooses from the data."""
