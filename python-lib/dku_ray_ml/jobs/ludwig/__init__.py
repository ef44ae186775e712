"""The job that trains a Ludwig network."""
