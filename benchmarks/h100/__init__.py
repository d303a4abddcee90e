"""What XLA's GPU compiler makes of the same programs from xlafront and from JAX."""
