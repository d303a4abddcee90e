"""Evenly spaced numbers."""

import math
from typing import Any

import numpy as np

from xlafront._src.core.trace import concrete_value
from xlafront._src.numpy.conversion import asarray, either_placement
from xlafront._src.numpy.promotion import operand
from xlafront._src.ops.creation import cast, iota
from xlafront._src.ops.placement import place
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import PYTHON_SCALARS
from xlafront._src.values.dtypes import DType, DTypeLike


def _bound(value: Any) -> Any:
    if type(value) in PYTHON_SCALARS:
        return value
    if not isinstance(value, (np.generic, np.ndarray)):
        value = concrete_value(operand("arange", value), "The size of arange")
    if value.ndim:
        raise ValueError(f"arange takes scalars, got shape {value.shape}.")
    return value.item()


def _progression(start: Any, step: Any, size: int, dtype: DType) -> Array:
    kind = dtypes.KINDS[dtype]
    if kind in "iu":
        # As in NumPy, the first two values are rounded, and fix the rest.
        start, step = int(start), int(start + step) - int(start)
        asarray([start, start + step * (size - 1)] if size else [], dtype)  # Both ends must fit.
        half = 1 << (dtypes.bit_width(dtype) - 1)
        offset = half if kind == "i" else 0
        start, step = ((value + offset) % (2 * half) - offset for value in (start, step))
    narrow = kind in "fb" and dtype.itemsize < 4
    working = dtypes.float32 if narrow else dtype
    values = iota(working, size)
    if step != 1:
        values = values * cast(step, working)
    return cast(values + cast(start, working) if start else values, dtype)


def arange(
    start: Any,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike = None,
    *,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """The numbers `start + i * step` before `stop`. All three must be known while tracing."""
    given = [x for x in (start, stop, step) if x is not None]
    start, stop = (0, _bound(start)) if stop is None else (_bound(start), _bound(stop))
    step = 1 if step is None else _bound(step)
    dtype = dtypes.result_type(*given) if dtype is None else dtypes.requested_dtype(dtype, "arange")
    if step == 0:
        raise ZeroDivisionError("arange needs a step other than zero.")
    if complex in (type(start), type(stop), type(step)):
        values = asarray(np.arange(start, stop, step), dtype)
    else:
        exact = type(start) is type(stop) is type(step) is int
        size = -((start - stop) // step) if exact else math.ceil((stop - start) / step)
        values = _progression(start, step, max(size, 0), dtype)
    return place(values, either_placement(device, out_sharding))
