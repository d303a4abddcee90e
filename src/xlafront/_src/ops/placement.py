"""Putting arrays on devices."""

from typing import Any

from xlafront._src.values.array import Array


def place(x: Array, where: Any) -> Array:
    """Honour a `device=`, `sharding=` or `out_sharding=` argument."""
    if where is None:
        return x
    raise NotImplementedError("placement")
