"""Selects of tangents whose masks the backward pass follows less far than that of a `where`."""

import numpy as np

from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.elementwise import common_shape, select, select_n_p
from xlafront._src.values.array import Array


def _numpy(is_open: np.ndarray, x: np.ndarray) -> np.ndarray:
    assert select_n_p.numpy is not None
    return select_n_p.numpy(is_open, np.zeros((), x.dtype), x)


# For functions that pass some elements and drop others. The backward pass transposes it as it does
# `select_n`, but to a weak mask (`transforms/masks`).
gate_p: Primitive = Primitive(
    "gate",
    infer=lambda is_open, x: x.update(common_shape("gate", [is_open, x])),
    numpy=_numpy,
    expand=lambda is_open, x: select(is_open, x, 0),
    linear=True,
    elementwise=True,
    cheap=True,
)


def gate(is_open: Array, x: Array) -> Array:
    """`x` where `is_open`, and zero elsewhere, even if `x` is infinite or NaN."""
    return gate_p.bind(is_open, x)


# `select_n` by a predicate that `transforms/masks/patterns.py` has recognized.
select_by_pattern_p = Primitive(
    "select_by_pattern",
    infer=select_n_p.infer,
    numpy=select_n_p.numpy,
    expand=select_n_p.bind,
    linear=True,
    elementwise=True,
    cheap=True,
)
