"""Printing, callbacks and mutable arrays."""
