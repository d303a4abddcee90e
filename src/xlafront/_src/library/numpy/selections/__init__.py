"""`x[mask]` and `x[:n]` with traced operands. XLA needs sizes, so the whole array is kept."""
