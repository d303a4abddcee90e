"""Functions of a square matrix, and Sylvester's equation."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, overload

from xlafront._src.api.derivatives.autodiff import jvp
from xlafront._src.api.derivatives.custom_jvp import custom_jvp, stop_gradient
from xlafront._src.api.derivatives.implicit import custom_linear_solve
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.lu import inverse, solve_general
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    choose,
    dot,
    identity_like,
    main_diagonal,
    offsets,
    square_operand,
    transposed,
)
from xlafront._src.library.linalg.numpy_factors import eig
from xlafront._src.library.linalg.routine import nan_unless, side
from xlafront._src.library.linalg.schur_forms import (
    Schur,
    sylvester_by_schur,
    triangular_form,
    triangular_root,
)
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.creation import ones_like, zeros_like
from xlafront._src.library.numpy.floats import ceil, floor
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.library.numpy.transcendental import exp2, log2
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

Factors = TypeVar("Factors")

_STORED_SQUARINGS = 16  # Reverse mode keeps so many squares, and recomputes any others.
# By precision: the degree of the Padé approximant, and the 1-norm up to which it is exact to
# rounding (Higham, 2005).
_PADE = {dtypes.float32: (7, 3.925724783138660), dtypes.float64: (13, 5.371920351148152)}


def _pade_parts(x: Array, degree: int) -> tuple[Array, Array]:
    """The even and the odd part of the numerator. The denominator is their difference."""
    c = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    second = dot(x, x)
    fourth = dot(second, second)
    sixth = dot(fourth, second)

    def in_even_powers(c: Sequence[float]) -> Array:
        terms = lambda c: c[0] * second + c[1] * fourth + c[2] * sixth
        low = c[0] * identity_like(x) + terms(c[1:])
        return low + dot(sixth, terms(c[4:])) if c[4:] else low

    return in_even_powers(c[::2]), dot(x, in_even_powers(c[1::2]))


def _squared(offset: Array, squarings: Array) -> Array:
    """Square `identity + offset` so many times.

    The slow modes of a stiff system leave the diagonal so near 1 that adding the identity would
    round them away. So each of its ones is held apart until that entry has moved by a half.
    """
    on_diagonal = offsets(offset) == 0

    def square(state: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        step, x, held = state
        kept = select(abs(main_diagonal(x)) < 0.5, held, 0)
        x = select(on_diagonal, x + as_row(held - kept), x)
        square = dot(x, x) + x * (as_row(kept) + as_column(kept))
        return step + 1, select(step < squarings, square, x), kept

    most, ones = squarings.max(), ones_like(stop_gradient(offset).real[..., 0])
    _, x, held = while_loop(
        lambda state: state[0] < most, square, (0, offset, ones), checkpoints=_STORED_SQUARINGS
    )
    return select(on_diagonal, x + as_row(held), x)


@composite("upper_triangular", "max_squarings")
def expm(
    A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int | None = None
) -> Array:
    """The matrix exponential, at any norm. It is NaN if it needs more than `max_squarings`."""
    x = square_operand("expm", A)
    if not x.size:
        return x
    degree, reach = _PADE.get(dtypes.to_real(x.dtype), _PADE[dtypes.float32])
    # Neither the norm nor the factor that cancels it need be in range, so each comes in two parts.
    excess = log2((abs(stop_gradient(x)) * (2**-20 / reach)).sum(-2).max(-1)) + 20
    is_possible = excess < (math.inf if max_squarings is None else max_squarings + 1)
    squarings = select(is_possible, ceil(excess).clip(0, max_squarings), 0)[..., None, None]
    for part in (floor(squarings / 2), ceil(squarings / 2)):
        x = x * convert(exp2(-part), x.dtype)
    even, odd = _pade_parts(x, degree)
    if upper_triangular:
        offset = triangular_solve(even - odd, 2 * odd, left_side=True)
    else:
        offset = solve_general(even - odd, 2 * odd)
    return nan_unless(is_possible, _squared(offset, convert(squarings, dtypes.int32)))


@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: Literal[True] = True
) -> tuple[Array, Array]: ...
@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: Literal[False]
) -> Array: ...
@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Any: ...
@composite("method", "compute_expm")
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Any:
    """The exponential of `A` and its derivative in the direction `E`, or only the latter."""
    choose("expm_frechet", "method", method, dict.fromkeys([None, "SPS", "blockEnlarge"]))
    a, e = promote_inexact("expm_frechet", A, E)
    n = side("expm_frechet", a)
    if e.shape[-2:] != (n, n):
        raise ValueError(f"expm_frechet got matrices of different shapes, {a.shape} and {e.shape}.")
    a, e = broadcast_arrays(a, e)
    if method == "blockEnlarge":
        both = expm(concatenate([concatenate([a, e], -1), concatenate([zeros_like(a), a], -1)], -2))
        value, derivative = both[..., :n, :n], both[..., :n, n:]
    else:
        value, derivative = jvp(expm, (a,), (e,))
    return (value, derivative) if compute_expm else derivative


def _solve_sylvester(
    a: Array, b: Array, c: Array, solver: Callable[..., Array], factors: Sequence[Factors]
) -> Array:
    """Solve `a @ x + x @ b = c` as `solver(*factors, c)`. All derivatives reuse the factors."""
    as_c = lambda x: x if c.aval.kind == "c" else x.real
    forward = lambda _, rhs: as_c(solver(*factors, rhs))
    backward = lambda _, rhs: as_c(transposed(solver(*factors[::-1], transposed(rhs))))
    return custom_linear_solve(lambda x: dot(a, x) + dot(x, b), c, forward, backward)


@composite("blocksize")
def sqrtm(A: ArrayLike, blocksize: int = 1) -> Array:
    """The principal square root, which is always complex, or NaN if there is none.

    `blocksize`, which only tunes SciPy's speed, changes nothing.
    """
    x = widened(square_operand("sqrtm", A))
    t, z = triangular_form(stop_gradient(x))
    return _root(x, (triangular_root(t), z))


@custom_jvp
def _root(x: Array, form: Schur) -> Array:
    """The square root of `x`, given the root's Schur form."""
    return dot(form[1], form[0], adjoint(form[1]))


@_root.defjvp
def _root_jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Array, Array]:
    root = _root(*primals)
    change = convert(tangents[0], root.dtype)
    return root, _solve_sylvester(root, root, change, sylvester_by_schur, [primals[1]] * 2)


@composite("method")
def solve_sylvester(
    A: ArrayLike, B: ArrayLike, C: ArrayLike, *, method: str = "schur", tol: float = 1e-8
) -> Array:
    """Solve `A @ x + x @ B = C`. It is NaN if eigenvalues of `A` and `-B` lie within `tol`.

    Where all eigenvalues are below 1, `tol` is relative to the largest.
    """
    a, b, c = promote_inexact("solve_sylvester", A, B, C)
    if c.shape[-2:] != (side("solve_sylvester", a), side("solve_sylvester", b)):
        raise ValueError(
            "solve_sylvester takes shapes (m, m), (n, n) and (m, n), got "
            f"{a.shape}, {b.shape} and {c.shape}."
        )
    by_schur = choose("solve_sylvester", "method", method, {"schur": True, "eigen": False})
    factors = [(triangular_form if by_schur else eig)(stop_gradient(x)) for x in (a, b)]
    of_a, of_b = (main_diagonal(x) if by_schur else x for x, _ in factors)
    scale = minimum(maximum(abs(of_a).max(-1, initial=0), abs(of_b).max(-1, initial=0)), 1)
    gap = abs(as_column(of_a) + as_row(of_b)).min((-2, -1), initial=math.inf)
    batch = broadcast_shapes(*[x.shape[:-2] for x in (a, b, c)])
    is_regular = broadcast_to((gap >= tol * scale) & (gap > 0), batch)
    solver = sylvester_by_schur if by_schur else _sylvester_by_eig
    checked = lambda *args: nan_unless(is_regular, solver(*args))
    return _solve_sylvester(a, b, broadcast_to(c, batch + c.shape[-2:]), checked, factors)


def _sylvester_by_eig(a: tuple[Array, Array], b: tuple[Array, Array], c: Array) -> Array:
    (of_a, u), (of_b, v) = a, b
    return dot(u, dot(inverse(u), c, v) / (as_column(of_a) + as_row(of_b)), inverse(v))
