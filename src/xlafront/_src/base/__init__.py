"""Configuration, errors, caches, pytrees and the jaxlib adapter."""
