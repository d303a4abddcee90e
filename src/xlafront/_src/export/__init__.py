"""Functions as StableHLO that runs without xlafront, in the format that JAX also uses."""
