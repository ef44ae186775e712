"""A KubeRay cluster for one run: its manifest, waiting for it, reaching it, and taking it down."""
