"""Seeing in a sample how the rows are related, and which columns would flatter a model."""
