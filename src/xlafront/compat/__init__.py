"""Running programs and libraries that import JAX."""

from xlafront.compat._alias import install as install
