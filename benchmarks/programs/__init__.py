"""Ordinary programs from many fields, on none of which xlafront should be slower than JAX.

A program takes the frontend's module, makes its data, and returns a function that does the work.
Only that function is timed. Each module lists its programs in `ROWS`.
"""
