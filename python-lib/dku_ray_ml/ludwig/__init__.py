"""Ludwig's config, its features and its network. Only `network.py` and `trainer.py` import Ludwig and PyTorch."""
