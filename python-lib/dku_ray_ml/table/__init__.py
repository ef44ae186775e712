"""From files to typed batches."""
