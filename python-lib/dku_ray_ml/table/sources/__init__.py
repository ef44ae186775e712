"""Where a table's parts come from."""
