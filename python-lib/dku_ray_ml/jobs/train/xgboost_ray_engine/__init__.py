"""Boosting through xgboost_ray."""
