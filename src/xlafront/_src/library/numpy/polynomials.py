"""Polynomials, as vectors of coefficients from the highest power down."""

import operator
from collections.abc import Sequence

import numpy as np

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.convolution import convolve
from xlafront._src.library.numpy.joining import concatenate, stack, unstack
from xlafront._src.library.numpy.promotion import operand, promote, promote_inexact, strong
from xlafront._src.library.numpy.reduce.running import cumprod
from xlafront._src.library.numpy.shapes import atleast_1d
from xlafront._src.ops.pointwise.elementwise import convert, widened
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to, filled
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.sizes.dims import as_size, surely_at_least
from xlafront._src.values.types import ShapedArray

_LONGEST_UNROLLED = 64


@composite("unroll")
def polyval(p: ArrayLike, x: ArrayLike, *, unroll: int | None = None) -> Array:
    """Evaluate by Horner's rule. `unroll` applies to the loop that long polynomials get."""
    p, x = promote("polyval", p, x)
    if not p.ndim:
        raise ValueError("polyval needs a vector of coefficients, got a scalar.")
    shape = broadcast_shapes(p.shape[1:], x.shape)
    if not p.shape[0]:
        return filled(ShapedArray(shape, x.dtype), 0)
    value = broadcast_to(convert(p[0], x.dtype), shape)
    if not surely_at_least(_LONGEST_UNROLLED, p.shape[0]):
        step = lambda y, c: (y * widened(x) + widened(c), None)
        total = scan(step, widened(value), p[1:], unroll=unroll or 16)[0]
        return convert(total, x.dtype, total.weak_type)
    for coefficient in unstack(p)[1:]:
        value = value * x + coefficient
    return value


def _extended(p: Array, before: int, after: int = 0) -> Array:
    return pad(p, scalar_like(p, 0), [(before, after, 0)] + [(0, 0, 0)] * (p.ndim - 1))


def _same_degree(name: str, a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    polynomials = [atleast_1d(p) for p in promote(name, a1, a2)]
    return [_extended(p, max(map(len, polynomials)) - len(p)) for p in polynomials]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The sum of two polynomials."""
    return operator.add(*_same_degree("polyadd", a1, a2))


def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The difference of two polynomials."""
    return operator.sub(*_same_degree("polysub", a1, a2))


def _powers(p: Array, count: int) -> Array:
    """From `count` down to one."""
    return reshape(count - iota(p.dtype, count), [count] + [1] * (p.ndim - 1))


def _order(name: str, m: int) -> int:
    if operator.index(m) < 0:
        raise ValueError(f"{name}: the order must be non-negative, got {m}.")
    return operator.index(m)


def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The `m`-th derivative."""
    (result,) = promote_inexact("polyder", p)
    for _ in range(min(_order("polyder", m), len(result))):
        result = result[:-1] * _powers(result, len(result) - 1)
    return result


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | Sequence[complex] | None = None) -> Array:
    """The `m`-th antiderivative. `k` is one constant of integration, or one for each step."""
    result, constants = promote_inexact("polyint", p, 0 if k is None else asarray(k))
    if constants.shape not in [(), (1,), (_order("polyint", m),)]:
        raise ValueError(f"polyint: k must be a scalar or {m} constants, got {constants.shape}.")
    for step in range(_order("polyint", m)):
        constant = atleast_1d(constants[step] if constants.size > 1 else constants)
        result = concatenate([result / _powers(result, len(result)), constant])
    return result


def _trimmed(p: Array, tolerance: float = 0) -> Array:
    """Without its leading zeros, but with at least one coefficient. It needs concrete values."""
    significant = np.flatnonzero(~(np.abs(np.asarray(p)) <= tolerance))
    return p[significant[0] :] if significant.size else filled(p.aval.update((1,)), 0)


def polymul(a1: ArrayLike, a2: ArrayLike, *, trim_leading_zeros: bool = False) -> Array:
    """The product of two polynomials. Unlike NumPy, it keeps leading zeros by default."""
    factors = [atleast_1d(p) for p in promote_inexact("polymul", a1, a2)]
    p, q = (_trimmed(p) if trim_leading_zeros or not p.size else p for p in factors)
    return convolve(p, q)


@composite()
def _divide(u: Array, v: Array) -> tuple[Array, Array]:
    quotient, remainder = [], u
    for _ in range(len(u) - len(v) + 1):
        quotient.append(remainder[0] / v[0])
        remainder = remainder[1:] - quotient[-1] * _extended(v[1:], 0, len(remainder) - len(v))
    if not quotient:
        return filled(u.aval.update((1,)), 0), u
    return stack(quotient), _extended(remainder, len(quotient))


def polydiv(u: ArrayLike, v: ArrayLike, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]:
    """Quotient and remainder. Unlike in NumPy, the remainder is as long as `u` by default."""
    u, v = (atleast_1d(strong(x)) for x in promote_inexact("polydiv", u, v))
    if u.ndim != 1 or v.ndim != 1 or not v.size:
        raise ValueError(f"polydiv needs two vectors, got shapes {u.shape} and {v.shape}.")
    quotient, remainder = _divide(u, v)
    if trim_leading_zeros:
        remainder = _trimmed(remainder, float(dtypes.finfo(u.dtype).eps) ** 0.5)
    return quotient, remainder


@composite("N", "increasing")
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The Vandermonde matrix, whose columns are `N` powers of `x`."""
    base = operand("vander", x)
    count = base.size if N is None else as_size(N)
    if base.ndim != 1 or count < 0:
        raise ValueError(f"vander needs a vector and N >= 0, got shape {base.shape} and N={N}.")
    repeated = broadcast_to(base[:, None], (base.size, count))
    powers = cumprod(pad(repeated, scalar_like(base, 1), [(0, 0, 0), (1, -1, 0)]), 1)
    return powers if increasing else powers[:, ::-1]
