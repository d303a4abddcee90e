"""Programs of plain Python and NumPy, each beside the same program written by hand with `lax`."""
