"""Training a Ludwig network, on rows that are read, split and measured as they are for XGBoost."""
