"""Determinants."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from xlafront._src.api.derivatives.custom_jvp import custom_jvp
from xlafront._src.api.flow.cond import cond
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg import direct
from xlafront._src.library.linalg.lu import inverse, lu
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    conjugated,
    dot,
    identity_like,
    main_diagonal,
    offsets,
    square_operand,
    take_rows,
    transposed,
)
from xlafront._src.library.linalg.qr import geqrf_p
from xlafront._src.library.linalg.svd import svd
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.linalg.unrolled import eliminate, entries_of
from xlafront._src.library.numpy.arithmetic import sign
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.diagonals import triu
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.library.numpy.transcendental import exp, log
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p
from xlafront._src.ops.reduce.cumulative import cumprod
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@composite("method", discards=True)
def slogdet(a: ArrayLike, *, method: str | None = None) -> SlogdetResult:
    """The sign of the determinant and the logarithm of its size, by `method` "lu" or "qr"."""
    if method not in (None, "lu", "qr"):
        raise ValueError(f"slogdet: method must be 'lu' or 'qr', got {method!r}.")
    return SlogdetResult(*_slogdet(square_operand("slogdet", a), method))


@direct.first_try(direct.determinant)
@composite()
def det(a: ArrayLike) -> Array:
    """The determinant. Its first two derivatives are right at singular matrices too."""
    x = square_operand("det", a)
    return convert(_small_det(x) if x.shape[-1] in (1, 2, 3) else _det(x), x.dtype)


@custom_jvp
def _small_det(x: Array) -> Array:
    """Elimination, written out so that it fuses. An expansion by cofactors would cancel."""
    rows = entries_of(x)
    pivots = eliminate(rows)
    diagonal = [select(pivots[j] == j, row[j], -row[j]) for j, row in enumerate(rows)]
    return functools.reduce(operator.mul, diagonal)


@_small_det.defjvp
def _small_det_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    """The cofactors are polynomials, so derivatives of any order are right at any matrix."""
    rows, changes = entries_of(primals[0]), entries_of(tangents[0])
    n = len(rows)

    def term(i: int, j: int) -> Array:
        if n == 1:
            return changes[0][0]
        if n == 2:
            return changes[i][j] * (rows[1 - i][1 - j] if i == j else -rows[1 - i][1 - j])
        upper, lower = rows[i - 2], rows[i - 1]  # Taken cyclically, the minors need no signs.
        return changes[i][j] * (upper[j - 2] * lower[j - 1] - upper[j - 1] * lower[j - 2])

    terms = [term(i, j) for i in range(n) for j in range(n)]
    return _small_det(primals[0]), functools.reduce(operator.add, terms)


def _swap_signs(pivots: Array, dtype: DType) -> Array:
    swapped = pivots != broadcasted_iota(dtypes.int32, pivots.shape, pivots.ndim - 1)
    return 1 - 2 * convert(swapped, dtype)


def _sign_and_log(x: Array, method: str | None) -> tuple[Array, Array]:
    if method == "qr":
        packed, taus = geqrf_p.bind(x)
        signs = select(taus == 0, 1, -taus / conjugated(taus))  # Each reflector's determinant.
    else:
        packed, pivots, _ = lu(x)
        signs = _swap_signs(pivots, x.dtype)
    entries = main_diagonal(packed)
    singular = (entries == 0).any(-1)
    phase, size = (signs * sign(entries)).prod(-1), log(abs(entries)).sum(-1)
    return select(singular, 0, phase), select(singular, -math.inf, size)


_slogdet = custom_jvp(_sign_and_log, nondiff_argnums=(1,))


@_slogdet.defjvp
def _slogdet_jvp(method: str | None, primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    (x,), (dx,) = primals, tangents
    phase, size = _slogdet(x, method)
    change = (transposed(inverse(x)) * dx).sum((-2, -1))
    if x.aval.kind != "c":
        return (phase, size), (zeros_like(phase), change)
    return (phase, size), ((change - change.conj()) * (phase * 0.5), change.real)


@custom_jvp
def _det(x: Array) -> Array:
    phase, size = _sign_and_log(x, "lu")
    return phase * convert(exp(size), x.dtype)


@_det.defjvp
def _det_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    return _det(primals[0]), (transposed(_adjugate(primals[0])) * tangents[0]).sum((-2, -1))


@custom_jvp
def _adjugate(x: Array) -> Array:
    """`det(x) * inverse(x)`, continued to singular matrices.

    Let the first and the last zero pivot of u be f and l, and let w invert u with ones in place of
    its zero pivots. Column f and row l of w are null vectors of u, so adj(u) is their outer product
    times its own entry (f, l), which is the determinant of u with a one added at (l, f).
    """
    packed, pivots, order = lu(x)
    u, identity = triu(packed), identity_like(x)
    zero = main_diagonal(u) == 0
    singular = zero.any(-1)[..., None, None]
    seen, count = zero.cumsum(-1), zero.sum(-1, keepdims=True)
    first, last = zero & (seen == 1), zero & (seen == count)
    corner = convert(as_column(last) & as_row(first), x.dtype)
    w = triangular_solve(u + identity * convert(as_row(zero), x.dtype), identity)
    rank_one = select(as_row(first), w, 0).sum(-1, keepdims=True) * as_row(
        select(as_column(last), w, 0).sum(-2)
    )
    scale = _det(u + corner) * _swap_signs(pivots, x.dtype).prod(-1)
    w = triangular_solve(packed, select(singular, rank_one, w), lower=True, unit_diagonal=True)
    return transposed(take_rows(transposed(w), argsort(order))) * scale[..., None, None]


@_adjugate.defjvp
def _adjugate_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    """By the inverse, whose terms cancel at a matrix that is nearly singular; there, by the SVD."""
    (x,), (dx,) = primals, tangents
    pivots = abs(main_diagonal(lu(stop_gradient_p.bind(x))[0]))
    margin = math.sqrt(dtypes.finfo(x.dtype).eps) * pivots.max(-1, keepdims=True, initial=0)
    is_singular = (pivots <= margin).any(-1)[..., None, None]
    adjugate, moved = _adjugate(x), dot(inverse(select(is_singular, identity_like(x), x)), dx)
    regular = main_diagonal(moved).sum(-1)[..., None, None] * adjugate - dot(moved, adjugate)
    singular = cond(is_singular.any(), _change_by_svd, lambda x, dx: zeros_like(dx), x, dx)
    return adjugate, select(is_singular, singular, regular)


def _change_by_svd(x: Array, dx: Array) -> Array:
    """The adjugate's tangent. In the singular vectors' bases, it needs no division."""
    u, s, vh = svd(x)
    is_diagonal = offsets(x) == 0
    # At (i, j), the product of all singular values but those two.
    factors = select(is_diagonal, 1, as_row(s))
    others = convert(select(is_diagonal, 0, _products_of_others(factors)), x.dtype)
    core = dot(adjoint(u), dx, adjoint(vh))
    stretch = (others * as_row(main_diagonal(core))).sum(-1)
    change = select(is_diagonal, as_row(stretch), -core * others)
    return dot(adjoint(vh), change, adjoint(u)) * (_det(u) * _det(vh))[..., None, None]


def _products_of_others(x: Array) -> Array:
    """For each element, the product of the others along the last axis."""
    last = x.ndim - 1
    padded = pad(x, 1, [(0, 0, 0)] * last + [(1, 1, 0)])
    return cumprod(padded, last)[..., :-2] * cumprod(padded, last, reverse=True)[..., 2:]
