"""Working with Schur forms: making a real one triangular, and solving with triangular ones."""

from collections.abc import Callable

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg import condensed
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    conjugated,
    dot,
    main_diagonal,
    offsets,
)
from xlafront._src.library.linalg.routine import side
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.diagonals import diagonal, triu
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.rearranging import roll
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.library.numpy.transcendental import hypot, sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.creation import broadcasted_iota, iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import surely_at_least

Schur = tuple[Array, Array]  # The triangular `t` and the unitary `z` of `z @ t @ z.conj().mT`.


@composite("check_finite")
def rsf2csf(T: ArrayLike, Z: ArrayLike, check_finite: bool = True) -> tuple[Array, Array]:
    """The complex Schur form `(t, z)` that belongs to a real one."""
    t, z = promote_inexact("rsf2csf", T, Z)
    if side("rsf2csf", t) != side("rsf2csf", z):
        raise ValueError(f"rsf2csf got matrices of different sizes, {t.shape} and {z.shape}.")
    t, z = broadcast_arrays(t, z)
    dtype = dtypes.to_complex(t.dtype)
    if surely_at_least(1, t.shape[-1]):
        return convert(t, dtype), convert(z, dtype)
    # Entry i of these describes the block [[a, b], [c, d]] that starts in row i.
    a = main_diagonal(t)
    d = roll(a, -1, -1)
    b, c = (zeros_like(a).at[..., :-1].set(diagonal(t, k, -2, -1)) for k in (1, -1))
    starts = abs(c) > float(dtypes.finfo(dtype).eps) * (abs(a) + abs(d))
    half, b = (select(starts, x / select(starts, c, 1), 1) for x in ((a - d) / 2, b))
    # The block's first eigenvector is (slope, 1); its eigenvalue has the positive imaginary part.
    sign = select(c.real < 0, -1, 1)
    slope = half + sign * sqrt(convert(half * half + b, dtype))
    sine = sign / hypot(abs(slope), 1)
    cosine, ends = as_row(slope * sine), as_row(roll(starts, 1, -1))

    def turn_columns(x: Array) -> Array:
        """The blocks do not overlap, so all their rotations apply at once."""
        first = x * cosine + roll(x, -1, -1) * as_row(sine)
        second = x * roll(conjugated(cosine), 1, -1) - roll(x * as_row(sine), 1, -1)
        return select(as_row(starts), first, select(ends, second, x))

    t, z = convert(t, dtype), convert(z, dtype)
    return triu(turn_columns(adjoint(turn_columns(adjoint(t))))), turn_columns(z)


def triangular_form(x: Array) -> Schur:
    """The complex Schur form. Real eigenvalues of a real matrix stay exactly real."""
    t, z = condensed.schur(x)
    return (t, z) if x.aval.kind == "c" else rsf2csf(t, z)


def _by_columns(column: Callable[[Array, Array], Array], like: Array) -> Array:
    """Fill a matrix from the left; `column(j, partial)` sees zeros from column j on."""
    fill = lambda x, j: (x.at[..., j].set(column(j, x)), None)
    start = zeros_like(like)
    return scan(fill, start, iota(dtypes.int32, like.shape[-1]))[0] if like.size else start


def _substitute(above: Array, pivots: Array, rhs: Array) -> Array:
    """Solve with the matrix that has `pivots` on its diagonal, and is `above` above it.

    For a zero pivot, the unknown is 0 if its equation holds anyway, and otherwise NaN.
    """
    system = select(offsets(above) == 0, as_row(select(pivots == 0, 1, pivots)), above)
    x = triangular_solve(broadcast_to(system, rhs.shape + rhs.shape[-1:]), rhs, left_side=True)
    return select((pivots == 0) & (x != 0), float("nan"), x)


def triangular_root(t: Array) -> Array:
    """The principal square root of an upper triangular matrix (Björck and Hammarling, 1983)."""
    roots = sqrt(main_diagonal(t))
    rows = broadcasted_iota(dtypes.int32, roots.shape, roots.ndim - 1)

    def column(j: Array, u: Array) -> Array:
        """Above the diagonal, (u + u[j, j]) u[:, j] = t[:, j]."""
        above = _substitute(u, roots + as_column(roots[..., j]), select(rows < j, t[..., j], 0))
        return select(rows == j, roots, above)

    return _by_columns(column, t)


def sylvester_by_schur(a: Schur, b: Schur, c: Array) -> Array:
    """Solve `a @ x + x @ b = c` (Bartels and Stewart, 1972)."""
    (r, u), (s, v) = a, b
    rhs, of_a, of_b = dot(adjoint(u), c, v), main_diagonal(r), main_diagonal(s)

    def column(j: Array, y: Array) -> Array:
        rest = rhs[..., j] - dot(y, as_column(s[..., j]))[..., 0]
        return _substitute(r, of_a + as_column(of_b[..., j]), rest)

    return dot(u, _by_columns(column, rhs), adjoint(v))
