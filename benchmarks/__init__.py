"""`make benchmark`: ours beside its peers, in one run on one machine."""
