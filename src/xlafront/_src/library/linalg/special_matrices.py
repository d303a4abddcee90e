"""Matrices with a pattern. Leading axes of the arguments are batch axes."""

import math
import operator

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.library.linalg.matrices import as_column, as_row, choose, conjugated
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.convolution import check_mode
from xlafront._src.library.numpy.creation import zeros, zeros_like
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import operand, promote, promote_inexact
from xlafront._src.library.numpy.rearranging import roll
from xlafront._src.library.numpy.shapes import atleast_1d, atleast_2d
from xlafront._src.library.numpy.transcendental import cos, sin, sqrt
from xlafront._src.ops.pointwise.bits import population_count
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DTypeLike


def block_diag(*arrs: ArrayLike) -> Array:
    """The arrays along a diagonal; scalars and vectors count as one row."""
    if not arrs:
        return zeros((1, 0))
    blocks = [atleast_2d(convert(x, x.dtype)) for x in promote("block_diag", *arrs)]
    if any(x.ndim > 2 for x in blocks):
        shapes = ", ".join(str(x.shape) for x in blocks)
        raise ValueError(f"block_diag takes arrays of at most two dimensions, got {shapes}.")
    rows, before, width = [], 0, sum(x.shape[1] for x in blocks)
    for x in blocks:
        after = width - before - x.shape[1]
        rows.append(pad(x, scalar_like(x, 0), [(0, 0, 0), (before, after, 0)]))
        before += x.shape[1]
    return concatenate(rows, 0)


def _windows(values: Array, rows: int, columns: int) -> Array:
    """The matrix with `values[i + j]` at (i, j).

    Copies laid end to end and cut into rows one longer are each shifted by one more.
    """
    *batch, size = values.shape
    if not rows or not columns:
        return zeros((*batch, rows, columns), values.dtype)
    copies = reshape(
        broadcast_to(as_row(values), (*batch, rows + 1, size)), (*batch, (rows + 1) * size)
    )
    return reshape(copies[..., : rows * (size + 1)], (*batch, rows, size + 1))[..., :columns]


def _vectors(name: str, *args: ArrayLike) -> list[Array]:
    vectors = [atleast_1d(x) for x in promote(name, *args)]
    batch = broadcast_shapes(*[x.shape[:-1] for x in vectors])
    return [broadcast_to(x, batch + x.shape[-1:]) for x in vectors]


@composite()
def hankel(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    """Constant along antidiagonals, with first column `c` and last row `r`, by default zeros."""
    c, r = _vectors("hankel", c, zeros_like(c) if r is None else r)
    return _windows(concatenate([c, r[..., 1:]], -1), c.shape[-1], r.shape[-1])


@composite()
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    """Constant along diagonals, with first column `c` and first row `r`, by default `conj(c)`."""
    c, r = _vectors("toeplitz", c, conjugated(operand("toeplitz", c)) if r is None else r)
    return hankel(c[..., ::-1], r)[..., ::-1, :]


@composite()
def circulant(c: ArrayLike) -> Array:
    """Each column is the one before it, rolled down by one."""
    (c,) = _vectors("circulant", c)
    return toeplitz(c, roll(c[..., ::-1], 1, -1))


def _grid(n: int) -> list[Array]:
    return [broadcasted_iota(dtypes.int32, (n, n), axis) for axis in (0, 1)]


def _at_least(name: str, what: str, size: int, least: int) -> None:
    if size < least:
        raise ValueError(f"{name}: {what} must be at least {least}, got {size}.")


@composite("n", "mode")
def convolution_matrix(a: ArrayLike, n: int, mode: str = "full") -> Array:
    """The matrix whose product with a vector `v` of length `n` is `convolve(a, v, mode)`."""
    check_mode("convolution_matrix", mode)
    (a,) = _vectors("convolution_matrix", a)
    _at_least("convolution_matrix", "the length of a", a.shape[-1], 1)
    _at_least("convolution_matrix", "n", n, 1)
    overhang = min(a.shape[-1], n) - 1
    cuts = {"full": (0, 0), "same": (overhang // 2, (overhang + 1) // 2), "valid": (overhang,) * 2}
    padding = [(0, 0, 0)] * (a.ndim - 1) + [(n - 1 - cuts[mode][0], n - 1 - cuts[mode][1], 0)]
    values = pad(a, scalar_like(a, 0), padding)
    return _windows(values, values.shape[-1] - n + 1, n)[..., ::-1]


@composite()
def fiedler(a: ArrayLike) -> Array:
    """The matrix with `abs(a[i] - a[j])` at (i, j)."""
    (a,) = _vectors("fiedler", a)
    x, y = as_column(a), as_row(a)
    return select(x > y, x - y, y - x) if a.aval.kind == "u" else abs(x - y)


@composite()
def leslie(f: ArrayLike, s: ArrayLike) -> Array:
    """The fecundities `f` in the first row, and the survival rates `s` below the diagonal."""
    f, s = _vectors("leslie", f, s)
    _at_least("leslie", "the length of f", f.shape[-1], 2)
    if s.shape[-1] != f.shape[-1] - 1:
        raise ValueError(f"leslie: s must be one shorter than f, got {s.shape} and {f.shape}.")
    i, j = _grid(f.shape[-1])
    return concatenate([as_row(f), select((i == j)[:-1], as_column(s), 0)], -2)


def _monic(name: str, a: ArrayLike, least: int) -> Array:
    """Minus the coefficients after the first, divided by the first."""
    (a,) = _vectors(name, *promote_inexact(name, a))
    _at_least(name, "the length of a", a.shape[-1], least)
    return -a[..., 1:] / a[..., :1]


@composite()
def companion(a: ArrayLike) -> Array:
    """A matrix whose eigenvalues are the roots of the polynomial `a`, highest power first."""
    c = _monic("companion", a, 2)
    i, j = _grid(c.shape[-1])
    return select(i == 0, as_row(c), convert(i == j + 1, c.dtype))


@composite()
def fiedler_companion(a: ArrayLike) -> Array:
    """A pentadiagonal matrix with the eigenvalues of `companion(a)`."""
    c = _monic("fiedler_companion", a, 1)
    i, j = _grid(c.shape[-1])
    is_even = i % 2 == 0
    ones = select(is_even, j == i + 2, j == select(i == 1, 0, i - 2))
    holds_coefficient = is_even & ((j == i + 1) | (j == select(i == 0, 0, i - 1)))
    coefficients = select(j > i, as_row(c), as_column(c))
    return select(holds_coefficient, coefficients, convert(ones, c.dtype))


@composite("n", "full")
def helmert(n: int, full: bool = False) -> Array:
    """Orthonormal rows that each sum to zero. With `full`, a constant row comes first."""
    _at_least("helmert", "n", n, 1)
    i, j = (convert(x, dtypes.default_float()) for x in _grid(n))
    contrasts = select(j < i, 1, select(j == i, -i, 0)) / sqrt(select(i == 0, 1, i * (i + 1)))
    return select(i == 0, n**-0.5, contrasts) if full else contrasts[1:]


@composite("n", "scale", "dtype")
def dft(n: int, scale: str | None = None, *, dtype: DTypeLike = None) -> Array:
    """The matrix of the Fourier transform, divided by what `scale` names: "sqrtn" or "n"."""
    power = choose("dft", "scale", scale, {None: 0, "sqrtn": 0.5, "n": 1})
    dtype = dtypes.default_complex() if dtype is None else dtypes.requested_dtype(dtype, "dft")
    if dtypes.KINDS[dtype] != "c":
        raise ValueError(f"dft: dtype must be complex, got {dtype}.")
    i, j = (convert(x, dtypes.uint32) for x in _grid(n))
    size = max(n, 1)
    # Whole turns come off in integers, so that the angles of a large matrix keep their digits.
    angle = convert(i * j % size, dtypes.to_real(dtype)) * (-2 * math.pi / size)
    return make_complex(cos(angle) / size**power, sin(angle) / size**power)


def _choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return np.rint(scipy_function("scipy.special", "binom")(n, k))


def _host_grid(name: str, n: int) -> np.ndarray:
    """For matrices of integers so large that only double precision gives all their digits."""
    _at_least(name, "n", operator.index(n), 0)
    return np.indices((n, n), float)


def _is_symmetric(name: str, kind: str | None) -> bool:
    return choose(name, "kind", kind or "symmetric", {"symmetric": 1, "lower": 0, "upper": 0}) == 1


@np.errstate(over="ignore")
def pascal(n: int, kind: str | None = None) -> Array:
    """Binomial coefficients, as floats. `kind` is "symmetric" (the default), "lower" or "upper"."""
    i, j = _host_grid("pascal", n)
    values = _choose(i + j if _is_symmetric("pascal", kind) else i, j)
    return asarray(values.T if kind == "upper" else values, dtypes.default_float())


@np.errstate(over="ignore")
def invpascal(n: int, kind: str | None = None) -> Array:
    """The inverse of `pascal(n, kind)`."""
    i, j = _host_grid("invpascal", n)
    values = _choose(i, j)
    if _is_symmetric("invpascal", kind):
        values = values.T @ values
    values = (-1) ** (i + j) * values + 0.0  # Adding zero clears the sign of a zero.
    return asarray(values.T if kind == "upper" else values, dtypes.default_float())


@np.errstate(over="ignore")
def invhilbert(n: int) -> Array:
    """The inverse of `hilbert(n)`, from its closed form."""
    i, j = _host_grid("invhilbert", n)
    half = _choose(n + i, n - j - 1) * _choose(i + j, i)
    return asarray((-1) ** (i + j) * (i + j + 1) * half * half.T, dtypes.default_float())


@composite("n")
def hilbert(n: int) -> Array:
    """The matrix with `1 / (i + j + 1)` at (i, j)."""
    i, j = _grid(n)
    return 1 / convert(i + j + 1, dtypes.default_float())


@composite("n", "dtype")
def hadamard(n: int, dtype: DTypeLike = int) -> Array:
    """Sylvester's matrix of orthogonal rows of 1 and -1; `n` is a power of two."""
    if n < 1 or n & (n - 1):
        raise ValueError(f"hadamard: n must be a positive power of 2, got {n}.")
    i, j = _grid(n)
    return convert(1 - 2 * (population_count(i & j) & 1), dtypes.requested_dtype(dtype, "hadamard"))
