"""The cluster side: the scripts that Ray runs, and their workers."""
