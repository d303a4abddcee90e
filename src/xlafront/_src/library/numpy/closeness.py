"""Comparing within a tolerance, and comparing whole arrays."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.floats import isfinite
from xlafront._src.library.numpy.promotion import operand, promote_together
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import broadcast_shapes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import to_inexact
from xlafront._src.values.exports import checks_as


@composite("equal_nan")
def _is_close(a: Array, b: Array, rtol: Array, atol: Array, equal_nan: bool) -> Array:
    if a.aval.kind == "k":
        return a == b
    a, b = promote_together("isclose", a, b, to=to_inexact)
    size = abs(b)
    allowed = convert(atol, size.dtype) + convert(rtol, size.dtype) * size
    close = ((abs(a - b) <= allowed) & isfinite(a) & isfinite(b)) | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


@fused("a", "b", "rtol", "atol")
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Elementwise `abs(a - b) <= atol + rtol * abs(b)`."""
    x, y, relative, absolute = (operand("isclose", value) for value in (a, b, rtol, atol))
    return _is_close(x, y, relative, absolute, bool(equal_nan))


@checks_as("isclose")
@fused("a", "b", "rtol", "atol")
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` holds everywhere."""
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))


@checks_as("equal")
def array_equal(
    a1: ArrayLike | Sequence[Any], a2: ArrayLike | Sequence[Any], equal_nan: bool = False
) -> Array:
    """Whether the shapes and all elements are equal."""
    x, y = asarray(a1), asarray(a2)
    if x.shape != y.shape:
        return as_array(False)
    return reductions.all((x == y) | ((x != x) & (y != y)) if equal_nan else x == y)


def array_equiv(a1: ArrayLike | Sequence[Any], a2: ArrayLike | Sequence[Any]) -> Array:
    """Whether the arrays broadcast against each other, and are then equal."""
    x, y = asarray(a1), asarray(a2)
    try:
        broadcast_shapes(x.shape, y.shape)
    except ValueError:
        return as_array(False)
    return reductions.all(x == y)
