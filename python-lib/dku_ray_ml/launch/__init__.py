"""The submitting side: the Jobs client, the bundle, following a job, and the state of a cluster."""
