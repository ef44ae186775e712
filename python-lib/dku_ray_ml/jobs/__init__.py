"""The driver of each kind of job, which only connects things."""
