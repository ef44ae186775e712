"""A Ludwig config, and a table as Ludwig's frames."""
