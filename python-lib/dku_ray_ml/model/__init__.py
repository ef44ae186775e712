"""The stored run: its documents, its export, and whether it is put in use."""
