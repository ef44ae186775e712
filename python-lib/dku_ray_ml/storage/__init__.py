"""Locations, credentials, listing, and reading and writing bytes."""
