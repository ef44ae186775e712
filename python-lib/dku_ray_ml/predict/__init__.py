"""From raw columns to predictions. With `columns`, this is all that the MLflow export carries."""
