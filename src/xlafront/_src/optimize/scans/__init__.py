"""Leaving in a `scan` only what has to be sequential."""
