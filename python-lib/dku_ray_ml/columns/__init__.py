"""Arrow values as numbers, text and instants."""
