"""Discrete cosine transforms, from real FFTs of twice the length."""

import math

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.arithmetic import imag, real
from xlafront._src.library.numpy.fft import (
    Sizes,
    axes_and_sizes,
    forward_power,
    irfft,
    resized,
    rfft,
)
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.transcendental import exp
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.slicing import replaced, slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike


@composite("axis", "third", "power")
def _cosine(x: Array, axis: int, third: bool, power: float) -> Array:
    """The transform of type 2 or 3 along an axis, divided by `(2 * size) ** power`."""
    if x.aval.kind == "c":
        return make_complex(*[_cosine(part, axis, third, power) for part in (real(x), imag(x))])
    size = x.shape[axis]
    if not size:
        return x
    x = convert(x, dtypes.to_real(dtypes.to_complex(x.dtype)))
    k = broadcasted_iota(x.dtype, replaced([1] * x.ndim, axis, size), axis)
    angle = make_complex(0 * k, k * (math.pi / (2 * size)))
    weights = exp(angle if third else -angle) * ((2 * size if third else 2) / (2 * size) ** power)
    if power == 0.5:  # The constant term has another norm than the cosines.
        weights = select(k == 0, weights * 2 ** (0.5 if third else -0.5), weights)
    if third:
        return slice_in_dim(irfft(x * weights, 2 * size, axis), 0, size, axis=axis)
    return real(slice_in_dim(rfft(x, 2 * size, axis), 0, size, axis=axis) * weights)


def _transform(
    name: str, x: ArrayLike, kind: int, s: Sizes, axes: Sizes, norm: str | None
) -> Array:
    if kind not in (2, 3):
        raise NotImplementedError(f"{name} supports types 2 and 3, got type {kind}.")
    inverse, power = name.startswith("i"), forward_power(name, norm)
    (result,) = promote_inexact(name, x)
    axes, sizes = axes_and_sizes(name, result, s, axes)
    result = resized(result, axes, sizes)
    for axis in axes:
        result = _cosine(result, axis, (kind == 3) != inverse, 1 - power if inverse else power)
    return result


def dct(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Array:
    """The discrete cosine transform of type 2 or 3."""
    return _transform("dct", x, type, None if n is None else [n], [axis], norm)


def idct(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Array:
    """The inverse of `dct`."""
    return _transform("idct", x, type, None if n is None else [n], [axis], norm)


def dctn(
    x: ArrayLike, type: int = 2, s: Sizes = None, axes: Sizes = None, norm: str | None = None
) -> Array:
    """`dct` over several axes."""
    return _transform("dctn", x, type, s, axes, norm)


def idctn(
    x: ArrayLike, type: int = 2, s: Sizes = None, axes: Sizes = None, norm: str | None = None
) -> Array:
    """The inverse of `dctn`."""
    return _transform("idctn", x, type, s, axes, norm)
