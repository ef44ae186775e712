"""Bringing to the cluster what it cannot reach."""
