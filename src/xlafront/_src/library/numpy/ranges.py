"""Evenly spaced numbers."""

import math
from typing import Any, Literal, overload

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.arithmetic import power, sign
from xlafront._src.library.numpy.conversion import asarray, either_placement
from xlafront._src.library.numpy.floats import floor
from xlafront._src.library.numpy.promotion import check_arguments, operand
from xlafront._src.library.numpy.shapes import broadcast_arrays, moveaxis
from xlafront._src.library.numpy.transcendental import log10
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.creation import broadcasted_iota, cast, iota, unshared
from xlafront._src.ops.shape.layout import broadcast
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import PYTHON_SCALARS, literal
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.sizes.dims import (
    any_symbolic,
    as_size,
    is_symbolic_dim,
    max_dim,
    steps_between,
    surely_above,
)
from xlafront._src.values.types import as_axis


def _bound(value: Any) -> Any:
    if type(value) in PYTHON_SCALARS or is_symbolic_dim(value):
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
        for end in (start, start + step * (size - 1)) if size else ():
            literal(end, dtype)  # Raises if it does not fit.
        half = 1 << (dtypes.bit_width(dtype) - 1)
        offset = half if kind == "i" else 0
        start, step = ((value + offset) % (2 * half) - offset for value in (start, step))
    narrow = kind in "fb" and dtype.itemsize < 4
    working = dtypes.float32 if narrow else dtype
    values = iota(working, size)
    if step != 1:
        values = values * cast(step, working)
    return cast(values + cast(start, working) if start else values, dtype)


def _whole_bound(x: Any) -> int:
    if isinstance(x, float) and not x.is_integer():
        raise TypeError(f"With a symbolic size, arange takes whole numbers, got {x}.")
    return int(x) if isinstance(x, float) else as_size(x)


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
    if any_symbolic(start, stop, step):
        start, stop, step = map(_whole_bound, (start, stop, step))
        values = iota(int, steps_between(start, stop, step))
        values = cast(values if (start, step) == (0, 1) else values * step + start, dtype)
    elif complex in (type(start), type(stop), type(step)):
        values = asarray(np.arange(start, stop, step), dtype)
    else:
        exact = type(start) is type(stop) is type(step) is int
        size = -((start - stop) // step) if exact else math.ceil((stop - start) / step)
        values = _progression(start, step, max(size, 0), dtype)
    return place(values, either_placement(device, out_sharding))


def _sample_count(name: str, num: Any) -> int:
    num = as_size(concrete_value(num, f"The size of {name}") if isinstance(num, Array) else num)
    if num < 0:
        raise ValueError(f"{name}: the number of samples, {num}, cannot be negative.")
    return num


def _ends(name: str, start: Any, stop: Any, dtype: DTypeLike) -> tuple[Array, Array, DType]:
    """The two ends in the inexact dtype to compute in, and the dtype of the result."""
    start, stop = (x if type(x) in PYTHON_SCALARS else operand(name, x) for x in (start, stop))
    if dtype is None:
        check_arguments(name, start, stop)
        dtype = dtypes.to_inexact(dtypes.result_type(start, stop))
    dtype = dtypes.requested_dtype(dtype, name)
    working = dtypes.to_inexact(dtype)
    return cast(start, working), cast(stop, working), dtype


@composite("num", "endpoint", "axis")
def _interpolate(
    start: Array, stop: Array, num: int, endpoint: bool, axis: int
) -> tuple[Array, Array]:
    start, stop = broadcast_arrays(start, stop)
    dtype, intervals = start.dtype, num - endpoint
    if surely_above(1, intervals):
        return moveaxis(broadcast(start, (num,)), 0, axis), cast(math.nan, dtype)
    parts = max_dim(intervals, 1)  # A symbolic number of samples may turn out to be one.
    real = dtypes.to_real(dtype) if dtype.itemsize >= 4 else dtypes.float32
    shape = (num, *[1] * start.ndim)
    fraction = broadcasted_iota(real, shape, 0) / parts
    # Unlike `start + i * step`, this cannot overflow, and is symmetric about the middle.
    samples = cast(start * cast(1 - fraction, dtype) + stop * cast(fraction, dtype), dtype)
    if endpoint:
        samples = select(broadcasted_iota(int, shape, 0) == parts, stop, samples)
    step = (stop - start) / parts
    if parts != intervals:
        step = select(asarray(intervals) > 0, step, math.nan)
    return moveaxis(samples, 0, axis), step


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Array: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: DTypeLike = None,
    axis: int = 0,
    device: Any = None,
) -> tuple[Array, Array]: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any: ...
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced numbers, and with `retstep` their spacing. Integers are rounded down."""
    # Only an integer dtype makes use of the ends as Python numbers.
    compute = _fused_linspace if dtype is None else _linspace
    return compute(start, stop, num, endpoint, retstep, dtype, axis, device)


def _linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int,
    endpoint: bool,
    retstep: bool,
    dtype: DTypeLike,
    axis: int,
    device: Any,
) -> Any:
    num = _sample_count("linspace", num)
    first, last, dtype = _ends("linspace", start, stop, dtype)
    axis = as_axis(axis, max(first.ndim, last.ndim) + 1)
    samples, step = _interpolate(first, last, num, bool(endpoint), axis)
    if dtypes.KINDS[dtype] in "iu":
        if type(start) in PYTHON_SCALARS and type(stop) in PYTHON_SCALARS:
            # In float32, a sample that should be whole may fall just short, and lose one.
            samples = asarray(np.floor(np.linspace(start, stop, num, endpoint)), dtype)
        else:
            samples = floor(samples)
    samples = place(cast(samples, dtype), device)
    return (samples, unshared(step)) if retstep else samples


_fused_linspace = fused("start", "stop")(_linspace)


@fused("start", "stop", "base")
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Array:
    """`base` to the power of evenly spaced numbers."""
    first, last, dtype = _ends("logspace", start, stop, dtype)
    first, last, base = broadcast_arrays(first, last, cast(base, first.dtype))
    exponents = linspace(first, last, _sample_count("logspace", num), endpoint)
    return place(cast(moveaxis(power(base, exponents), 0, axis), dtype), device)


@fused("start", "stop")
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Array:
    """Numbers with a constant ratio, from `start` to `stop`."""
    first, last, dtype = _ends("geomspace", start, stop, dtype)
    direction = sign(first)
    powers = logspace(log10(first / direction), log10(last / direction), num, endpoint)
    return place(cast(moveaxis(direction * powers, 0, axis), dtype), device)
