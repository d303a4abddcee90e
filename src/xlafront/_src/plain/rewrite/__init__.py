"""Turns a function into one that leaves each of its steps to `runtime`."""
