"""Linear algebra: the LAPACK primitives, and the NumPy and SciPy functions on top of them."""
