"""Finding good features and hyperparameters by trials on a sample of the training rows."""
