"""What a run says about a fitted model, beside its metrics."""
