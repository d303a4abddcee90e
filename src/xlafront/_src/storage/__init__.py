"""Saving and loading pytrees."""
