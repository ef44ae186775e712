"""The Ludwig job."""
