"""Figures over the rows of all workers."""
