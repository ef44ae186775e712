"""Learning from the training rows how to encode them."""
