"""Sums of products: matrices, convolutions and Fourier transforms."""
