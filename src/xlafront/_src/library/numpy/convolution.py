"""Convolution and correlation of plain arrays, which have neither batch nor feature axes."""

from collections.abc import Sequence

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.promotion import promote, promote_inexact
from xlafront._src.ops.pointwise.complex_parts import conj
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.convolution import conv_general_dilated
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape.shapes import expand_dims, reshape, rev
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import max_dim, min_dim, surely_above


def check_mode(name: str, mode: str) -> None:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{name}: mode must be 'full', 'same' or 'valid', got {mode!r}.")


def flipped(x: Array) -> Array:
    return rev(x, range(x.ndim))


def matched_filter(x: Array) -> Array:
    """What to convolve with in order to correlate with `x`."""
    return flipped(conj(x) if x.aval.kind == "c" else x)


def convolution_part(
    x: Array,
    y: Array,
    starts: Sequence[int],
    shape: Sequence[int],
    precision: PrecisionLike,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """A block of the full convolution of two arrays."""
    if surely_above(y.size, x.size):
        x, y = y, x
    axes = zip(x.shape, y.shape, starts, shape, strict=True)
    result = conv_general_dilated(
        expand_dims(x, (0, 1)),
        expand_dims(flipped(y), (0, 1)),
        [1] * x.ndim,
        [(taps - 1 - start, start + count - size) for size, taps, start, count in axes],
        precision=precision,
        preferred_element_type=preferred_element_type,
    )
    return reshape(result, shape)


def _vectors(name: str, a: ArrayLike, v: ArrayLike, mode: str, preferred: DTypeLike) -> list[Array]:
    check_mode(name, mode)
    dtype = None if preferred is None else dtypes.requested_dtype(preferred, name)
    if dtype is not None and dtypes.KINDS[dtype] in "iu":
        arrays = [convert(x, dtype) if x.aval.kind == "b" else x for x in promote(name, a, v)]
    else:
        arrays = promote_inexact(name, a, v)
    if any(x.ndim != 1 or not x.size for x in arrays):
        shapes = " and ".join(str(x.shape) for x in arrays)
        raise ValueError(f"{name} takes two non-empty 1-dimensional arrays, got shapes {shapes}.")
    return arrays


def _extent(mode: str, x: Array, y: Array, late: bool = False) -> tuple[list[int], list[int]]:
    """The start and length of a mode. Where "same" has no exact centre, `late` rounds up."""
    short, long = min_dim(x.size, y.size), max_dim(x.size, y.size)
    start = {"full": 0, "same": (short - 1 + late) // 2, "valid": short - 1}[mode]
    return [start], [long if mode == "same" else long + short - 1 - 2 * start]


@composite("mode", "precision", "preferred_element_type")
def convolve(
    a: ArrayLike,
    v: ArrayLike,
    mode: str = "full",
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The convolution of two vectors. Integers become floats, unless integers are preferred."""
    x, y = _vectors("convolve", a, v, mode, preferred_element_type)
    return convolution_part(x, y, *_extent(mode, x, y), precision, preferred_element_type)


@composite("mode", "precision", "preferred_element_type")
def correlate(
    a: ArrayLike,
    v: ArrayLike,
    mode: str = "valid",
    *,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The cross-correlation of two vectors. Integers are treated as in `convolve`."""
    x, y = _vectors("correlate", a, v, mode, preferred_element_type)
    extent = _extent(mode, x, y, late=mode == "same" and x.size < y.size)
    return convolution_part(x, matched_filter(y), *extent, precision, preferred_element_type)
