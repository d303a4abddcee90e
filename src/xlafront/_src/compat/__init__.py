"""The alias, which serves `jax` to programs and libraries that import it."""
