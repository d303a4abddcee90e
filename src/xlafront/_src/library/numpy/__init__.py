"""NumPy functions, operators and array methods."""
