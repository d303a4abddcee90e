"""The unitary factor of the polar decomposition, with derivatives of its own.

Those of the singular vectors do not exist where singular values repeat, as at a rotation. The
unitary factor is smooth there: its derivative divides by sums of singular values, not differences.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives.custom_jvp import custom_jvp, stop_gradient
from xlafront._src.api.derivatives.implicit import custom_linear_solve
from xlafront._src.library.linalg.eigen import eigh
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    conjugated,
    dot,
    hermitian_part,
    matrix_operand,
)
from xlafront._src.library.linalg.svd import halley_weights, polar_factor, svd
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import surely_at_least

_Linear = Callable[[Array], Array]


def unitary_factor(x: Array, by_svd: bool, eps: float | None, max_iterations: int | None) -> Array:
    if surely_at_least(x.shape[-1] - 1, x.shape[-2]):
        return adjoint(unitary_factor(adjoint(x), by_svd, eps, max_iterations))
    if not by_svd:
        return _unitary(x, polar_factor(stop_gradient(x), eps, max_iterations))
    u, _, vh = svd(stop_gradient(x), full_matrices=False)
    return _unitary(x, dot(u, vh))


def qdwh(
    x: ArrayLike,
    *,
    is_hermitian: bool = False,
    max_iterations: int | None = None,
    eps: float | None = None,
    dynamic_shape: tuple[ArrayLike, ArrayLike] | None = None,
) -> tuple[Array, Array, Array, Array]:
    """The polar decomposition `x = u @ h`, by the dynamically weighted Halley iteration.

    Args:
        x: matrices of full rank, with at least as many rows as columns.
        is_hermitian: `x` is Hermitian, and `u` is made exactly so.
        max_iterations: the most steps to take.
        eps: the precision to aim for; by default the dtype's.
        dynamic_shape: the numbers of rows and columns that count, which may be traced. The others
            are zero in the results.

    Returns:
        `u` with orthonormal columns, the Hermitian `h`, the number of steps, and whether those
        were enough.
    """
    x = matrix_operand("qdwh", x)
    m, n = x.shape[-2:]
    if m < n or (is_hermitian and m != n):
        wanted = "square" if is_hermitian else "square or tall"
        raise ValueError(f"qdwh needs a matrix that is {wanted}, got shape {x.shape}.")
    if dynamic_shape is not None:
        inside = as_column(arange(m) < dynamic_shape[0]) & (arange(n) < dynamic_shape[1])
        x = select(inside, x, 0)
    u = unitary_factor(x, False, eps, max_iterations)
    if dynamic_shape is not None:
        u = select(inside, u, 0)
    if is_hermitian:
        u = hermitian_part(u)
    needed = len(halley_weights(x.dtype, eps))
    steps = needed if max_iterations is None else min(needed, max_iterations)
    return u, hermitian_part(dot(adjoint(u), x)), asarray(steps), asarray(steps == needed)


@custom_jvp
def _unitary(x: Array, value: Array) -> Array:
    """`value`, differentiated as the unitary factor of `x`, which is not wide."""
    return value


def _solve_self_adjoint(apply: _Linear, solve: _Linear, rhs: Array) -> Array:
    transposed = lambda _, y: conjugated(solve(conjugated(y)))
    return custom_linear_solve(apply, rhs, lambda _, y: solve(y), transposed)


@_unitary.defjvp
def _unitary_jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Array, Array]:
    (x, _), (dx, _), u = primals, tangents, _unitary(*primals)
    p = hermitian_part(dot(adjoint(u), x))
    v, s = eigh(stop_gradient(p), symmetrize_input=False)
    s, eps = abs(s), 8 * float(dtypes.finfo(s.dtype).eps)
    rounding = lambda y: eps * abs(y).max((-2, -1), initial=0, keepdims=True)

    def quotient(y: Array, divisor: Array, whole: Array) -> Array:
        """At a singular matrix, what `p` alone needs is 0 / 0 but for rounding. That is to be 0."""
        is_idle = (abs(y) <= rounding(whole)) & (divisor <= rounding(divisor))
        return select(is_idle, 0, y / select(is_idle, 1, divisor))

    def turn(y: Array) -> Array:
        """The `k` for which `p k + k p` is the skew-Hermitian part of `y`."""
        y = dot(adjoint(v), y, v)
        return dot(v, quotient((y - adjoint(y)) / 2, as_row(s) + as_column(s), y), adjoint(v))

    core = dot(adjoint(u), dx)
    du = dot(u, _solve_self_adjoint(lambda k: dot(p, k) + dot(k, p), turn, 2 * core))
    if x.shape[-2] == x.shape[-1]:
        return u, du
    divide = lambda y: dot(quotient(dot(y, v), as_row(s), y), adjoint(v))
    return u, du + _solve_self_adjoint(lambda y: dot(y, p), divide, dx - dot(u, core))
