"""Running operations and programs now: every choice between NumPy and XLA."""
