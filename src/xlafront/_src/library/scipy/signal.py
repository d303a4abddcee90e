"""Convolution and correlation in any number of dimensions."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy import fft
from xlafront._src.library.numpy.convolution import check_mode, convolution_part, matched_filter
from xlafront._src.library.numpy.padding import pad
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape import slicing
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape, as_axes

_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _signals(name: str, in1: ArrayLike, in2: ArrayLike, mode: str) -> list[Array]:
    check_mode(name, mode)
    x, y = promote_inexact(name, in1, in2)
    if x.ndim != y.ndim or not x.size or not y.size:
        raise ValueError(
            f"{name} takes two non-empty arrays with the same number of dimensions, got shapes "
            f"{x.shape} and {y.shape}."
        )
    return [x, y]


def _extent(mode: str, first: Shape, second: Shape, late: bool = False) -> tuple[Shape, Shape]:
    """Where a mode starts in the full convolution, and its shape. `late` rounds a centre up."""
    pairs = list(zip(first, second, strict=True))
    if mode == "full":
        return (0,) * len(pairs), tuple(m + n - 1 for m, n in pairs)
    if mode == "same":
        return tuple((n - 1 + late) // 2 for n in second), first
    if any(m < n for m, n in pairs) and any(m > n for m, n in pairs):
        raise ValueError(
            "In mode 'valid', one input must be at least as large as the other in every "
            f"dimension; got shapes {first} and {second}."
        )
    return tuple(min(pair) - 1 for pair in pairs), tuple(abs(m - n) + 1 for m, n in pairs)


def _convolve(x: Array, y: Array, mode: str, method: str, precision: PrecisionLike) -> Array:
    if method == "fft":
        return fftconvolve(x, y, mode)
    if method not in ("auto", "direct"):
        raise ValueError(f"method must be 'auto', 'direct' or 'fft', got {method!r}.")
    return convolution_part(x, y, *_extent(mode, x.shape, y.shape), precision)


@composite("mode", "method", "precision")
def convolve(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    method: str = "auto",
    precision: PrecisionLike = None,
) -> Array:
    """The convolution of two arrays. Integers become floats, and "auto" means "direct"."""
    x, y = _signals("convolve", in1, in2, mode)
    return _convolve(x, y, mode, method, precision)


@composite("mode", "method", "precision")
def correlate(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    method: str = "auto",
    precision: PrecisionLike = None,
) -> Array:
    """The cross-correlation of two arrays. Integers become floats, and "auto" means "direct"."""
    x, y = _signals("correlate", in1, in2, mode)
    return _convolve(x, matched_filter(y), mode, method, precision)


def _filter_image(
    name: str, in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any, precision: Any
) -> Array:
    x, y = _signals(name, in1, in2, mode)
    if x.ndim != 2:
        raise ValueError(f"{name} takes 2-dimensional arrays, got {x.shape} and {y.shape}.")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"{name}: boundary must be 'fill', 'wrap' or 'symm', got {boundary!r}.")
    correlates = name == "correlate2d"
    starts, shape = _extent(mode, x.shape, y.shape, late=correlates)
    if mode != "valid" and (boundary != "fill" or fillvalue != 0):
        options = {"constant_values": fillvalue} if boundary == "fill" else {}
        x = pad(x, [(n - 1, n - 1) for n in y.shape], _BOUNDARIES[boundary], **options)
        starts = tuple(start + n - 1 for start, n in zip(starts, y.shape, strict=True))
    return convolution_part(x, matched_filter(y) if correlates else y, starts, shape, precision)


@composite("mode", "boundary", "fillvalue", "precision")
def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: float = 0,
    precision: PrecisionLike = None,
) -> Array:
    """The convolution of two matrices. Integers become floats."""
    return _filter_image("convolve2d", in1, in2, mode, boundary, fillvalue, precision)


@composite("mode", "boundary", "fillvalue", "precision")
def correlate2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: float = 0,
    precision: PrecisionLike = None,
) -> Array:
    """The cross-correlation of two matrices. Integers become floats."""
    return _filter_image("correlate2d", in1, in2, mode, boundary, fillvalue, precision)


def fftconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Sequence[int] | None = None
) -> Array:
    """The convolution along `axes`, by Fourier transforms. The other axes broadcast."""
    x, y = _signals("fftconvolve", in1, in2, mode)
    return _by_fft(x, y, mode, as_axes(axes, x.ndim))


@composite("mode", "axes")
def _by_fft(x: Array, y: Array, mode: str, axes: Shape) -> Array:
    # Along an axis of size one, convolving is broadcasting.
    axes = tuple(axis for axis in axes if 1 not in (x.shape[axis], y.shape[axis]))
    first, second = (tuple(z.shape[axis] for axis in axes) for z in (x, y))
    if axes:
        _, sizes = _extent("full", first, second)
        forward, back = (fft.fftn, fft.ifftn) if x.aval.kind == "c" else (fft.rfftn, fft.irfftn)
        wide = x.dtype if x.dtype.itemsize > 2 else dtypes.float32
        spectra = [forward(convert(z, wide), sizes, axes) for z in (x, y)]
        full = convert(back(spectra[0] * spectra[1], sizes, axes), x.dtype)
    else:
        full = x * y
    shape = list(x.shape if mode == "same" else full.shape)
    for axis, size in zip(axes, _extent(mode, first, second)[1], strict=True):
        shape[axis] = size
    starts = [(have - size) // 2 for have, size in zip(full.shape, shape, strict=True)]
    return slicing.slice(full, starts, [a + b for a, b in zip(starts, shape, strict=True)])
