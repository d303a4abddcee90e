"""Resampling, as one matrix product per axis. Pixel centres lie at half-integers."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.transcendental import sin
from xlafront._src.ops.products.dot import contract
from xlafront._src.ops.products.precision import Precision, PrecisionLike
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled, reduce_sum
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, literal
from xlafront._src.values.sizes.dims import any_symbolic, typical
from xlafront._src.values.types import Shape, as_axes, as_shape


class ResizeMethod(enum.Enum):
    """The filters of `resize`."""

    NEAREST = 0
    LINEAR = 1
    LANCZOS3 = 2
    LANCZOS5 = 3
    CUBIC = 4
    CUBIC_PYTORCH = 5
    AREA = 6

    @staticmethod
    def from_string(s: str) -> "ResizeMethod":
        if s not in _METHODS:
            raise ValueError(f"Unknown resize method {s!r}. Use one of {', '.join(_METHODS)}.")
        return _METHODS[s]


_METHODS = {
    "nearest": ResizeMethod.NEAREST,
    **dict.fromkeys(["linear", "bilinear", "trilinear", "triangle"], ResizeMethod.LINEAR),
    **dict.fromkeys(["cubic", "bicubic", "tricubic"], ResizeMethod.CUBIC),
    **dict.fromkeys(["cubic-pytorch", "bicubic-pytorch"], ResizeMethod.CUBIC_PYTORCH),
    "lanczos3": ResizeMethod.LANCZOS3,
    "lanczos5": ResizeMethod.LANCZOS5,
    "area": ResizeMethod.AREA,
}
Filter = Callable[[Array], Array]  # From a distance to a weight.


def _cubic(slope: float) -> Filter:
    """Keys' cubic convolution kernel, with the given slope at distance one."""

    def weight(d: Array) -> Array:
        near = ((slope + 2) * d - (slope + 3)) * d * d + 1
        return select(d < 1, near, select(d < 2, slope * (d - 1) * (d - 2) * (d - 2), 0))

    return weight


def _lanczos(radius: int) -> Filter:
    def weight(d: Array) -> Array:
        angle = math.pi * select(d > 1e-3, d, 1)
        lobes = radius * sin(angle) * sin(angle / radius) / (angle * angle)
        return select(d > radius, 0, select(d > 1e-3, lobes, 1))

    return weight


_FILTERS: dict[ResizeMethod, Filter] = {
    ResizeMethod.LINEAR: lambda d: arithmetic.max(1 - d, 0),
    ResizeMethod.LANCZOS3: _lanczos(3),
    ResizeMethod.LANCZOS5: _lanczos(5),
    ResizeMethod.CUBIC: _cubic(-0.5),
    ResizeMethod.CUBIC_PYTORCH: _cubic(-0.5),
}


def _distances(pixels: Array, samples: Array) -> Array:
    return abs(expand_dims(pixels, [1]) - samples)


def _edge_repeating_cubic(size: int, samples: Array) -> Array:
    """PyTorch's weights: pixels beyond an edge count toward the pixel on it."""
    samples = arithmetic.min(arithmetic.max(samples, -1), size)
    extended = iota(samples.dtype, size + 4) - 2
    nearest = arithmetic.min(arithmetic.max(extended, 0), size - 1)
    owner = convert(_distances(iota(samples.dtype, size), nearest) == 0, samples.dtype)
    weights = _cubic(-0.75)(_distances(extended, samples))
    return contract(owner, weights, (((1,), (0,)), ((), ())), Precision.HIGHEST)


def _weights(
    size: int, count: int, scale: Array, shift: Array, method: ResizeMethod, antialias: bool
) -> Array:
    """The matrix from `size` pixels to `count` samples."""
    step = 1 / scale
    samples = (iota(scale.dtype, count) + 0.5 - shift) * step - 0.5
    if method is ResizeMethod.CUBIC_PYTORCH and not antialias:
        return _edge_repeating_cubic(size, samples)
    distances = _distances(iota(scale.dtype, size), samples)
    if method is ResizeMethod.AREA:
        width = abs(step)
        overlap = arithmetic.min((width + 1) / 2 - distances, arithmetic.min(width, 1))
        weights = arithmetic.max(overlap, 0)
    else:
        weights = _FILTERS[method](distances / arithmetic.max(step, 1) if antialias else distances)
    total = reduce_sum(weights, [0])
    usable = (abs(total) > 1e-4) & (samples >= -0.5) & (samples <= size - 0.5)
    return select(usable, weights / select(usable, total, 1), 0)


def _resample(
    x: Array, shape: Shape, maps: Sequence[tuple[int, Array, Array]], precision: Any, **options: Any
) -> Array:
    for axis, scale, shift in maps:
        weights = convert(_weights(x.shape[axis], shape[axis], scale, shift, **options), x.dtype)
        x = move_axis(
            contract(x, weights, (((axis,), (0,)), ((), ())), precision), x.ndim - 1, axis
        )
    return x


def _arguments(name: str, image: Any, shape: Any, method: Any) -> tuple[Array, Shape, ResizeMethod]:
    x, shape = operand(name, image), as_shape(shape)
    if len(shape) != x.ndim or any(size < 0 for size in shape):
        raise ValueError(f"{name} needs a size for each axis of shape {x.shape}, got {shape}.")
    return x, shape, method if type(method) is ResizeMethod else ResizeMethod.from_string(method)


def _coordinate_dtype(x: Array) -> Any:
    return dtypes.float64 if dtypes.to_real(x.dtype) == dtypes.float64 else dtypes.float32


def resize(
    image: ArrayLike,
    shape: Sequence[int],
    method: str | ResizeMethod,
    antialias: bool = True,
    precision: PrecisionLike = Precision.HIGHEST,
) -> Array:
    """Resample an image along each axis whose size changes.

    Args:
        image: an array with any number of axes.
        shape: of the result, with a size for every axis, the batch and the channels included.
        method: "nearest", "linear", "cubic", "cubic-pytorch", "lanczos3", "lanczos5" or "area", or
            a `ResizeMethod`.
        antialias: widen the filter when the image shrinks. "nearest" has no filter to widen.
        precision: of the products with the filter, as for `lax.dot_general`.

    Returns:
        An array of `shape`. Integers become floats, except with "nearest".

    Example:
        >>> print(xf.image.resize(xnp.array([0.0, 4.0]), (4,), "linear"))
        [0. 1. 3. 4.]
    """
    x, shape, method = _arguments("resize", image, shape, method)
    if any(count and not size for size, count in zip(x.shape, shape, strict=True)):
        raise ValueError(f"resize cannot fill shape {shape} from the empty shape {x.shape}.")
    return _resize(x, shape, method, antialias, precision)


@composite("shape", "method", "antialias", "precision")
def _resize(x: Array, shape: Shape, method: ResizeMethod, antialias: bool, precision: Any) -> Array:
    axes = [axis for axis in range(x.ndim) if x.shape[axis] != shape[axis]]
    if method is ResizeMethod.NEAREST:
        for axis in axes:
            x = _nearest(x, axis, shape[axis])
        return x
    (x,) = promote_inexact("resize", x)
    if 0 in shape:
        return filled(x.aval.update(shape), 0)
    scalar = lambda value: literal(value, _coordinate_dtype(x))
    # Axes that shrink go first, which leaves less to do for the others.
    axes.sort(key=lambda axis: typical(shape[axis]) / max(typical(x.shape[axis]), 1))
    ratio = lambda a, b: scalar(a) / scalar(b) if any_symbolic(a, b) else scalar(a / b)
    maps = [(axis, ratio(shape[axis], x.shape[axis]), scalar(0)) for axis in axes]
    return _resample(x, shape, maps, precision, method=method, antialias=antialias)


def _nearest(x: Array, axis: int, count: int) -> Array:
    size = x.shape[axis]
    if count % size == 0:  # Unlike a gather, a broadcast fuses, and so does its gradient.
        wide = expand_dims(x, [axis + 1])
        repeated = broadcast_to(wide, replaced(wide.shape, axis + 1, count // size))
        return reshape(repeated, replaced(x.shape, axis, count))
    positions = iota(dtypes.int32, count) if any_symbolic(size, count) else np.arange(count)
    return x[(slice(None),) * axis + ((2 * positions + 1) * size // (2 * count or 1),)]


def scale_and_translate(
    image: ArrayLike,
    shape: Sequence[int],
    spatial_dims: Sequence[int],
    scale: ArrayLike,
    translation: ArrayLike,
    method: str | ResizeMethod,
    antialias: bool = True,
    precision: PrecisionLike = Precision.HIGHEST,
) -> Array:
    """Resample so that position `p` moves to `p * scale + translation` along each spatial axis.

    Args:
        image: an array. Integers become floats.
        shape: of the result, with a size for every axis.
        spatial_dims: the axes to resample.
        scale, translation: one number for each of those axes. Both are differentiable.
        method, antialias, precision: as for `resize`, but "nearest" is refused.

    Returns:
        An array of `shape`. Samples from outside the image are zero.
    """
    x, shape, method = _arguments("scale_and_translate", image, shape, method)
    if method is ResizeMethod.NEAREST:
        raise ValueError("scale_and_translate does not support the method 'nearest'.")
    (x,), axes = promote_inexact("scale_and_translate", x), as_axes(spatial_dims, x.ndim)
    scales, shifts = (convert(as_array(v), _coordinate_dtype(x)) for v in (scale, translation))
    if not scales.shape == shifts.shape == (len(axes),):
        raise ValueError(
            f"scale_and_translate needs a scale and a translation for each of the axes {axes}, "
            f"got shapes {scales.shape} and {shifts.shape}."
        )
    maps = [(axis, scales[i], shifts[i]) for i, axis in enumerate(axes)]
    return _resample(x, shape, maps, precision, method=method, antialias=antialias)
