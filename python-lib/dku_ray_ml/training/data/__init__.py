"""Loading the rows, holding some out, and binning them."""
