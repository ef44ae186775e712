"""Only `utils`, for scripts written against Dataiku's Ray tutorial. Nothing in the plugin imports this package."""
