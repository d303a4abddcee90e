"""Reductions on NumPy, whose own are slow over short rows and inaccurate down long columns."""

import math
from typing import Any

import numpy as np

from xlafront._src.values import dtypes
from xlafront._src.values.types import Shape

_LONGEST_RUN = 128  # Terms that may be added one after another. NumPy's pairwise sum has the same.
_BRANCHES = 16
# NumPy starts a loop for each row. With many short ones, it is cheaper to copy them into columns.
_SHORT_ROW, _MANY_ROWS = 16, 128


def reduce_numpy(ufunc: np.ufunc, x: np.ndarray, axes: Shape) -> Any:
    if x.size >= _SHORT_ROW * _MANY_ROWS and x.shape[-1] <= _SHORT_ROW and axes == (x.ndim - 1,):
        x, axes = np.ascontiguousarray(np.moveaxis(x, -1, 0)), (0,)
    return ufunc.reduce(x, axes, dtypes.accumulator(x.dtype))


def sum_numpy(x: np.ndarray, *, axes: Shape) -> Any:
    """Add in a tree, as XLA does. NumPy does so only along contiguous memory."""
    is_pairwise = x.flags.c_contiguous and min(axes, default=x.ndim) == x.ndim - len(axes)
    if is_pairwise or (count := math.prod([x.shape[axis] for axis in axes])) <= _LONGEST_RUN:
        return reduce_numpy(np.add, x, axes)
    wide = dtypes.accumulator(x.dtype)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept]
    terms = x.transpose(*axes, *kept).reshape(count, *shape)
    while len(terms) > _LONGEST_RUN:
        length = len(terms) // _BRANCHES
        whole, rest = terms[: length * _BRANCHES], terms[length * _BRANCHES :]
        terms = np.add.reduce(whole.reshape(_BRANCHES, length, *shape), 0, wide)
        terms[0] += np.add.reduce(rest, 0, wide)
    return np.add.reduce(terms, 0, wide)
