"""A stored run: its layout, predictor, metrics, report and MLflow export."""
