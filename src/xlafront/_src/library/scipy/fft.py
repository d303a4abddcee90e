"""Discrete cosine transforms, from real FFTs of the same length.

Makhoul, "A fast cosine transform in one and two dimensions" (1980).
"""

import functools
import math

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.arithmetic import imag, real
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.fft import (
    Sizes,
    axes_and_sizes,
    forward_power,
    irfft,
    resized,
    rfft,
)
from xlafront._src.library.numpy.joining import stack
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.transcendental import exp
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape, rev
from xlafront._src.ops.shape.slicing import concatenate, replaced, slice_in_dim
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
    part = functools.partial(slice_in_dim, axis=axis)
    backwards = functools.partial(rev, dimensions=[axis])
    half, even_count = size // 2 + 1, (size + 1) // 2
    k = broadcasted_iota(x.dtype, replaced([1] * x.ndim, axis, half), axis)
    angle = make_complex(0 * k, k * (math.pi / (2 * size)))
    weights = exp(angle if third else -angle) * ((size if third else 2) / (2 * size) ** power)
    if power == 0.5:  # The constant term has another norm than the cosines.
        weights = select(k == 0, weights * 2 ** (0.5 if third else -0.5), weights)
    # The FFT sees the even samples and then the odd ones backwards. Its term `k` holds the cosine
    # `k` as its real part, and minus the cosine `size - k` as its imaginary part.
    if third:
        mirrored = [zeros_like(part(x, 0, 1)), -backwards(part(x, even_count, size))]
        terms = make_complex(part(x, 0, half), concatenate(mirrored, axis))
        samples = irfft(terms * weights, size, axis)
        pairs = stack([part(y, 0, even_count) for y in (samples, backwards(samples))], axis + 1)
        return part(reshape(pairs, replaced(x.shape, axis, 2 * even_count)), 0, size)
    samples = concatenate([part(x, 0, size, 2), backwards(part(x, 1, size, 2))], axis)
    terms = rfft(samples, size, axis) * weights
    return concatenate([real(terms), -backwards(part(imag(terms), 1, even_count))], axis)


def _transform(
    name: str, x: ArrayLike, kind: int, s: Sizes, axes: Sizes, norm: str | None
) -> Array:
    if kind not in (2, 3):
        raise NotImplementedError(f"{name} supports types 2 and 3, got type {kind}.")
    inverse, power = name.startswith("i"), forward_power(name, norm)
    (result,) = promote_inexact(name, x)
    axes, sizes = axes_and_sizes(name, result, s, axes)
    result = resized(result, axes, sizes)
    tiling = result.aval.tiling  # On the way, sizes may not divide among the devices.
    for axis in axes:
        result = _cosine(result, axis, (kind == 3) != inverse, 1 - power if inverse else power)
    return retype(result, tiling)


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
