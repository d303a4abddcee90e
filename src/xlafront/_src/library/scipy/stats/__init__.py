"""Probability distributions, and statistics of samples."""
