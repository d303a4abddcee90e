"""Calls to Python, and mutable cells."""
