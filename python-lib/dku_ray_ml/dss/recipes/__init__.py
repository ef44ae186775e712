"""The recipes, and the ways by which their inputs and outputs reach the cluster."""
