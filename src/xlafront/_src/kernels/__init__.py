"""Pallas kernels, run through XLA on any platform."""
