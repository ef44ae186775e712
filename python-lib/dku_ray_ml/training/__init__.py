"""From rows to a measured model."""
