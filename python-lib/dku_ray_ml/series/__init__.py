"""Time series as arrays: their calendar, their features, and the errors of their forecasts."""
