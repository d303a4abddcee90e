"""Sparse arrays: pytrees whose operations are gathers and scatter-adds, and `sparsify`."""
