"""From the rows of a history to a measured forecast, on the workers."""
