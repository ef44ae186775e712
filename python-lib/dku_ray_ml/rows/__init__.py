"""A worker's labelled rows, and which of them are held out."""
