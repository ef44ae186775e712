"""What is measured and learned on rows that a model was not fitted on."""
