"""Matrices with a pattern. Leading axes of the arguments are batch axes."""

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.matrices import as_row, conjugated
from xlafront._src.library.numpy.creation import zeros, zeros_like
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import operand, promote
from xlafront._src.library.numpy.rearranging import roll
from xlafront._src.library.numpy.shapes import atleast_1d, atleast_2d
from xlafront._src.ops.pointwise.bits import population_count
from xlafront._src.ops.pointwise.elementwise import convert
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
