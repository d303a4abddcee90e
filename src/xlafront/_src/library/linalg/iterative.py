"""Krylov solvers, for linear operators on pytrees.

They stop once the residual's norm is at most `max(tol * norm(b), atol)`, and return `(x, None)`.
The operator, the preconditioner, `b` and `x0` may each have any scale that their dtype can hold.
Derivatives come from another solve, which starts from zero, so they are right only if both
converge.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from xlafront._src.api.derivatives.implicit import linear_solve
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.staging.tracing import eval_shape
from xlafront._src.api.vmap import vmap
from xlafront._src.base.naming import named
from xlafront._src.library.linalg.matrices import choose, conjugated, dot
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.creation import ones_like, zeros, zeros_like
from xlafront._src.library.numpy.diagonals import eye
from xlafront._src.library.numpy.floats import floor, isfinite, isnan
from xlafront._src.library.numpy.products import tensordot, vdot
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.numpy.transcendental import exp2, hypot, log2, sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.shape.creation import iota
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, is_array_like

Operator = Callable[[Any], Any]
Iteration = Callable[[Operator, Operator, Any, Array, Any], Any]


def _inner(x: Any, y: Any) -> Array:
    pairs = zip(tree.leaves(x), tree.leaves(y), strict=True)
    product = lambda a, b: vdot(widened(a), widened(b), precision="highest")
    return functools.reduce(operator.add, [product(a, b) for a, b in pairs])


def _squared(x: Any) -> Array:
    return _inner(x, x).real


def _plus(x: Any, factor: Any, y: Any) -> Any:
    """`x + factor * y`. Each leaf keeps its dtype."""
    return tree.tree_map(lambda a, b: (a + factor * b).astype(a.dtype), x, y)


def _scaled(x: Any, factor: Array) -> Any:
    return tree.tree_map(lambda a: (a * factor).astype(a.dtype), x)


def _peak(x: Any) -> Array:
    peaks = [widened(abs(leaf).max(initial=0)) for leaf in tree.leaves(x)]
    return functools.reduce(maximum, peaks)


def _unit(x: Any, power: float = 1) -> Array:
    """A power of two near `_peak(x) ** power`. In the unit of its peak, squares stay in range."""
    exponent = floor(log2(_peak(x)) * power)
    bound = int((dtypes.finfo(exponent.dtype).maxexp - 2) * abs(power))
    return select(isfinite(exponent), exp2(exponent.clip(-bound, bound)), 1)


def _balanced(f: Operator, probe: Any) -> tuple[Operator, Array, Any]:
    """`f` times the square of a power of two, such that it keeps the size of `probe`, which is 1.

    Returns that operator, the power of two, and the operator's result for `probe`. One factor goes
    before `f` and one after, so that `f` itself stays far from both ends of the range.
    """
    image = f(probe)
    factor = _unit(image, -0.5)
    balanced = lambda x: _scaled(f(_scaled(x, factor)), factor)
    return balanced, factor, _scaled(image, factor * factor)


def _in_units(x: Any, unit: Array) -> Any:
    """This divides, since XLA would square the factors of a product apart if one is a constant."""
    return tree.tree_map(lambda a: (a / unit).astype(a.dtype), x)


def _ratio(x: Array, y: Array) -> Array:
    return select(y == 0, 0, x / select(y == 0, 1, y))


def _identity(x: Any) -> Any:
    return x


def _as_operator(name: str, f: Any) -> Operator:
    if f is None:
        return _identity
    if callable(f):
        return f
    if is_array_like(f):
        matrix = as_array(f)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{name}: a linear operator must be square, got shape {matrix.shape}.")
        return functools.partial(dot, matrix)
    if hasattr(f, "__matmul__"):
        return functools.partial(operator.matmul, f)
    raise TypeError(f"{name}: a linear operator is a function or a matrix, got {type(f).__name__}.")


def _solve(
    name: str,
    iterate: Iteration,
    operators: tuple[Any, Any],
    b: Any,
    x0: Any,
    tolerances: tuple[Any, Any],
    maxiter: Any,
) -> tuple[Any, None]:
    A, M = (_as_operator(name, f) for f in operators)
    given = tree.tree_map(lambda x: promote_inexact(name, x)[0], b)
    images = eval_shape(A, given)
    b = tree.tree_map(lambda x, y: convert(x, dtypes.result_type(x, y.dtype)), given, images)
    guess = None if x0 is None else _first_guess(name, x0, b)
    limit = 10 * sum(x.size for x in tree.leaves(b)) if maxiter is None else maxiter
    tol, atol = tolerances

    def solve_in_units(matvec: Operator, rhs: Any, unit: Array, bound: Array) -> Any:
        """Solve for `rhs * unit`, up to a residual of `bound * unit`. Powers of two round nothing.

        The price of being right at any scale is one more application of each operator.
        """
        precondition, _, probe = (M, None, rhs) if M is _identity else _balanced(M, rhs)
        matvec, factor, _ = _balanced(matvec, probe)
        least = float(dtypes.finfo(unit.dtype).tiny) ** 0.75  # Below it, a step divides 0 by 0.
        x = iterate(matvec, precondition, rhs, maximum(bound**2, least), limit)
        return _scaled(x, unit * factor * factor)

    def solve(matvec: Operator, rhs: Any) -> Any:
        start, residual = (None, rhs) if guess is None else _warm_start(matvec, rhs, guess, atol)
        unit = _unit(residual)
        bound = maximum(tol * sqrt(_squared(_in_units(rhs, unit))), atol / unit)
        step = solve_in_units(matvec, _in_units(residual, unit), unit, bound)
        return step if start is None else _plus(start, 1, step)

    def solve_derivative(matvec: Operator, rhs: Any) -> Any:
        """`x0` and `atol` were chosen for the size of `b`, and a derivative may have any size.
        So `atol` ends the iteration only once the residual is near the rounding of `rhs`.
        """
        unit = _unit(rhs)
        rhs = _in_units(rhs, unit)
        size = sqrt(_squared(rhs))
        rounding = _epsilon(rhs) ** 0.75 * size
        bound = maximum(tol * size, minimum(atol / unit, rounding))
        return solve_in_units(matvec, rhs, unit, bound)

    if guess is None and isinstance(atol, (int, float)) and not atol:
        solve = solve_derivative  # The same then, and XLA merges two loops on equal vectors.

    def solve_conjugated(_: Operator, rhs: Any) -> Any:
        return tree.tree_map(conjugated, solve_derivative(A, tree.tree_map(conjugated, rhs)))

    # The transpose of a Hermitian operator is its conjugate, so `A` need not be transposable.
    solve_transposed = solve_conjugated if iterate is _cg else solve_derivative
    x = linear_solve(A, b, solve, solve_transposed, tangent_solve=solve_derivative)
    as_given = lambda x, b, image: convert(x, x.dtype, b.weak_type and image.weak_type)
    return tree.tree_map(as_given, x, given, images), None


def _first_guess(name: str, x0: Any, b: Any) -> Any:
    shapes = [[np.shape(leaf) for leaf in tree.leaves(x)] for x in (x0, b)]
    if tree.structure(x0) != tree.structure(b):
        problem = tree.structure_mismatch(tree.structure(b), tree.structure(x0))
        raise ValueError(f"{name}: x0 and b must match in structure: {problem}.")
    if shapes[0] != shapes[1]:
        raise ValueError(f"{name}: x0 and b must match, got shapes {shapes[0]} and {shapes[1]}.")
    return tree.tree_map(lambda x, y: convert(as_array(x), y.dtype), x0, b)


def _warm_start(A: Operator, b: Any, guess: Any, atol: Any) -> tuple[Any, Any]:
    """The point to start from, and its residual.

    That is zero if the guess is so far off that its rounding alone would swamp the solution.
    """
    residual = _plus(b, -1, A(guess))
    peak, eps = _peak(residual), _epsilon(b)
    is_useless = (peak * eps ** (1 / 3) > _peak(b)) & (peak * eps > atol)
    is_useless |= ~isfinite(peak)  # The guess made `A` overflow.
    start = tree.tree_map(lambda x: select(is_useless, 0, x), guess)
    return start, tree.tree_map(functools.partial(select, is_useless), b, residual)


def _epsilon(x: Any) -> float:
    """The precision of the most precise leaf."""
    return min(float(dtypes.finfo(leaf.dtype).eps) for leaf in tree.leaves(x))


def _cg(A: Operator, M: Operator, b: Any, target: Array, limit: Any) -> Any:
    def step(state: Any) -> Any:
        count, r, x, direction, energy = state
        moved = A(direction)
        length = energy / _inner(direction, moved).real
        x, r = _plus(x, length, direction), _plus(r, -length, moved)
        z = M(r)
        new_energy = _inner(r, z).real
        return count + 1, r, x, _plus(z, new_energy / energy, direction), new_energy

    x, z = tree.tree_map(zeros_like, b), M(b)
    return _until_converged(step, (0, b, x, z, _inner(b, z).real), target, limit)


def _until_converged(step: Operator, state: Any, target: Array, limit: Any) -> Any:
    """The state begins with the count of steps, the residual and the solution."""
    return while_loop(lambda s: (s[0] < limit) & (_squared(s[1]) > target), step, state)[2]


def _bicgstab(A: Operator, M: Operator, b: Any, target: Array, limit: Any) -> Any:
    def step(state: Any) -> Any:
        count, r, x, direction, rho = state
        p = M(direction)
        v = A(p)
        alpha = _ratio(rho, _inner(shadow, v))
        x, r = _plus(x, alpha, p), _plus(r, -alpha, v)
        s = M(r)
        t = A(s)
        omega = select(_squared(r) > target, _ratio(_inner(t, r), _inner(t, t)), 0)
        x, r = _plus(x, omega, s), _plus(r, -omega, t)
        new_rho = _inner(shadow, r)
        beta = _ratio(new_rho, rho) * _ratio(alpha, omega)
        count = where((alpha == 0) | (omega == 0), limit, count + 1)  # A breakdown ends it.
        return count, r, x, _plus(r, beta, _plus(direction, -omega, v)), new_rho

    x, shadow = tree.tree_map(zeros_like, b), b
    return _until_converged(step, (0, shadow, x, shadow, _inner(shadow, shadow)), target, limit)


def _gmres(restart: int, A: Operator, M: Operator, b: Any, target: Array, limit: Any) -> Any:
    """Preconditioned from the right, so that it minimizes the true residual."""
    dtype = _inner(b, b).dtype
    size = min(restart, sum(leaf.size for leaf in tree.leaves(b)))
    eps = _epsilon(b)

    def combine(basis: Any, weights: Array) -> Any:
        return tree.tree_map(
            lambda q: tensordot(weights, q, 1, precision="highest").astype(q.dtype), basis
        )

    def extend(state: Any) -> Any:
        """One Arnoldi step. `rotation` accumulates the unitary that makes `r` triangular."""
        k, basis, rotation, r, _ = state
        w = A(M(tree.tree_map(lambda q: q[k], basis)))
        h, before = zeros(size + 1, dtype), sqrt(_squared(w))
        for _ in range(2):  # Gram-Schmidt is accurate only when repeated.
            parts = vmap(_inner, (0, None))(basis, w)
            h, w = h + parts, _plus(w, -1, combine(basis, parts))
        length = sqrt(_squared(w))
        length = select(length > eps * before, length, 0)
        unit = _scaled(w, _ratio(ones_like(length), length))
        basis = tree.tree_map(lambda q, v: q.at[k + 1].set(v), basis, unit)
        h = dot(rotation, h)
        pivot = hypot(abs(h[k]), length)
        cosine, sine = _ratio(h[k], convert(pivot, dtype)), _ratio(length, pivot)
        upper, lower = rotation[k], rotation[k + 1]
        rotation = rotation.at[k].set(conjugated(cosine) * upper + sine * lower)
        rotation = rotation.at[k + 1].set(cosine * lower - sine * upper)
        r = r.at[:, k].set(h.at[k].set(select(pivot == 0, 1, pivot))[:size])
        return k + 1, basis, rotation, r, abs(rotation[k + 1, 0])

    def cycle(state: Any) -> Any:
        count, residual, x = state
        norm = sqrt(_squared(residual))
        first = lambda v: zeros((size + 1, *v.shape), v.dtype).at[0].set(v)
        basis = tree.tree_map(first, _scaled(residual, 1 / norm))
        start = 0, basis, eye(size + 1, dtype=dtype), eye(size, dtype=dtype), ones_like(norm)
        unfinished = lambda s: (s[0] < size) & ((s[4] * norm) ** 2 > target)
        k, basis, rotation, r, _ = while_loop(unfinished, extend, start)
        rhs = select(iota(dtypes.int32, size) < k, rotation[:size, 0], 0)
        weights = triangular_solve(r, rhs, left_side=True)
        x = _plus(x, norm, M(combine(tree.tree_map(lambda q: q[:size], basis), weights)))
        return count + 1, _plus(b, -1, A(x)), x

    x = tree.tree_map(zeros_like, b)
    return _until_converged(cycle, (0, b, x), target, limit) if size else x


class _Solver(Protocol):
    def __call__(
        self,
        A: Any,
        b: Any,
        x0: Any = None,
        *,
        tol: float = 1e-05,
        atol: float = 0.0,
        maxiter: int | None = None,
        M: Any = None,
    ) -> tuple[Any, None]: ...


def _public(name: str, iterate: Iteration, doc: str) -> _Solver:
    def solver(
        A: Any,
        b: Any,
        x0: Any = None,
        *,
        tol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        M: Any = None,
    ) -> tuple[Any, None]:
        return _solve(name, iterate, (A, M), b, x0, (tol, atol), maxiter)

    return named(solver, name, f"{doc} `M` approximates its inverse.")


cg = _public("cg", _cg, "Conjugate gradients, for a Hermitian positive definite `A`.")
bicgstab = _public("bicgstab", _bicgstab, "Stabilized biconjugate gradients, for any regular `A`.")


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: float = 1e-5,
    atol: float = 0.0,
    restart: int = 20,
    maxiter: int | None = None,
    M: Any = None,
    solve_method: str = "batched",
) -> tuple[Any, Array]:
    """Minimal residuals, in at most `maxiter` cycles of `restart` steps.

    The second result is -1 if the solution has NaN, else 0. Both values of `solve_method` update
    the least-squares problem at each step.
    """
    choose("gmres", "solve_method", solve_method, dict.fromkeys(["batched", "incremental"]))
    if restart < 1:
        raise ValueError(f"gmres: restart must be positive, got {restart}.")
    x, _ = _solve("gmres", functools.partial(_gmres, restart), (A, M), b, x0, (tol, atol), maxiter)
    return x, where(isnan(_squared(x)), -1, 0)
