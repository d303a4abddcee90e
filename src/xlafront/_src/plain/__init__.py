"""`traceable`: plain Python and NumPy on traced values. `docs/architecture.md` has a tour."""
