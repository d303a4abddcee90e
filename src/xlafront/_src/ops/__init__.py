"""First-order primitives by family, each declared once with all its rules."""
