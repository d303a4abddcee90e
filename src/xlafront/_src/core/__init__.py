"""The IR, primitives and tracing. It knows no particular operation."""
