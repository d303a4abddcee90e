"""Variants of single operations that XLA's CPU compiler runs faster, and its options."""
