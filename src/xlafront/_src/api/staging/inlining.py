"""`Inline`, JAX's finer choices for the `inline` of `jit`."""

import enum


class Inline(enum.Enum):
    """When a nested `jit` is inlined. `JAX_EARLY` is `inline=True`; the others leave a call."""

    JAX_EARLY = "jax_early"
    JAX_LATE = "jax_late"
    XLA_EARLY = "xla_early"
    XLA_LATE = "xla_late"
    AUTO = "auto"

    def __bool__(self) -> bool:
        return self is Inline.JAX_EARLY
