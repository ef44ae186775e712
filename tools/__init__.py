"""Scripts that build the project. They are not shipped."""
