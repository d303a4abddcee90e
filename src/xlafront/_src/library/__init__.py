"""The array library, written in terms of primitives and transformations."""
