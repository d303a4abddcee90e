"""Cutting a signal into overlapping segments, their windows, and their trends."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.derivatives.autodiff import linear_transpose
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.matrices import choose
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.fft import resized
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.library.numpy.shapes import moveaxis
from xlafront._src.ops.pointwise.elementwise import convert, widened
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import ShapedArray

Window = str | tuple[Any, ...] | ArrayLike | Sequence[float]

_MOST_SHIFTS = 16  # Segments that overlap more deeply are gathered, which keeps the program short.


def segments(x: Array, size: int, step: int) -> Array:
    """The last axis as `(count, size)`: all whole segments that start `step` apart."""
    *batch, length = x.shape
    count, shifts = (length - size) // step + 1, -(-size // step)
    if shifts > _MOST_SHIFTS:
        index = arange(count)[:, None] * step + arange(size)
        return x.at[..., index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    rows = count + shifts - 1
    blocks = resized(x, (x.ndim - 1,), (rows * step,)).reshape(*batch, rows, step)
    parts = [blocks[..., i : i + count, : size - i * step] for i in range(shifts)]
    return concatenate(parts, -1)


def overlap_add(parts: Array, step: int) -> Array:
    """The sum of segments that start `step` apart, which is the transpose of `segments`."""
    *batch, count, size = parts.shape
    signal = ShapedArray((*batch, size + (count - 1) * step), parts.dtype)
    return linear_transpose(lambda x: segments(x, size, step), signal)(parts)[0]


def is_named(window: Window) -> bool:
    return isinstance(window, (str, tuple))


def window_values(name: str, window: Any, size: int | None, dtype: DType) -> Array:
    """A periodic window by its name in SciPy, or the given values, which `size` must match."""
    if isinstance(window, str) and window == "hann" and size is not None:
        # This one, the default, is worth sparing the second that `scipy.signal` takes to import.
        window = np.hanning(size + 1)[:-1] if size > 1 else np.ones(1)
    elif is_named(window):
        from scipy.signal import get_window

        window = get_window(window, size)
    values = asarray(window)
    if values.ndim != 1 or size not in (None, values.size):
        wanted = "a vector" if size is None else f"a vector of length nperseg, {size}"
        raise ValueError(f"{name}: the window must be {wanted}, got shape {values.shape}.")
    return convert(
        values, (dtypes.to_complex if values.aval.kind == "c" else dtypes.to_real)(dtype)
    )


def detrend(
    data: ArrayLike,
    axis: int = -1,
    type: str = "linear",
    bp: int | Sequence[int] | ArrayLike = 0,
    overwrite_data: bool | None = None,
) -> Array:
    """Subtract the mean ("constant"), or the best line between each two breakpoints `bp`."""
    kinds = {"linear": True, "l": True, "constant": False, "c": False}
    is_linear = choose("detrend", "type", type, kinds)
    (x,) = promote_inexact("detrend", data)
    length = moveaxis(x, axis, -1).shape[-1]
    breaks = sorted(set(map(operator.index, np.ravel(np.asarray(bp)))) - {0}) if is_linear else []
    if breaks and not 0 < breaks[0] <= breaks[-1] <= length:
        raise ValueError(f"detrend: breakpoints must lie in 0..{length}, got {breaks}.")
    return _detrend(x, axis, is_linear, tuple(breaks))


@composite("axis", "is_linear", "breaks")
def _detrend(x: Array, axis: int, is_linear: bool, breaks: tuple[int, ...]) -> Array:
    series, parts = moveaxis(widened(x), axis, -1), []
    for start, stop in itertools.pairwise([0, *breaks, None]):
        part = series[..., start:stop]
        part, n = part - part.mean(-1, keepdims=True), part.shape[-1]
        if is_linear:  # About its centre, time is orthogonal to the constant.
            time = arange(n, dtype=dtypes.to_real(part.dtype)) - (n - 1) / 2
            slope = (part * time).sum(-1, keepdims=True) / (time * time).sum().clip(0.5)
            part = part - slope * time
        parts.append(part)
    return convert(moveaxis(concatenate(parts, -1), -1, axis), x.dtype)
