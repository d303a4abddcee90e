"""BFGS and its limited-memory form, on a real vector."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.library.linalg.matrices import as_column, dot
from xlafront._src.library.linalg.norms import vector_norm
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.creation import ones, zeros
from xlafront._src.library.numpy.diagonals import eye
from xlafront._src.library.numpy.floats import isfinite
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.scipy.line_search import Objective, Search, line_search
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array

RUNNING, CONVERGED = -1, 0
STALLED = 4  # The value fell by less than `ftol`.


class State(NamedTuple):
    x: Array
    value: Array
    gradient: Array
    fall: Array  # Of the value, in the last step.
    model: Any  # What stands for the inverse Hessian.
    steps: Any
    evaluations: Any
    status: Any


def _length(x: Array) -> Array:
    """The Euclidean norm, even where its square is out of range. It is never zero."""
    peak = abs(x).max(initial=float(dtypes.finfo(x.dtype).tiny))
    return peak * maximum(vector_norm(x / peak), 1)


def _start(objective: Objective, x: Array, model: Any) -> State:
    value, gradient = objective(x)
    # With this fall, the first trial of BFGS moves by about 1.
    return State(x, value, gradient, _length(gradient) / 2, model, 0, 1, RUNNING)


def _advanced(s: State, direction: Array, search: Search, update: Callable[..., Any]) -> State:
    """`update(model, step, change of the gradient, their product)` returns the next model."""
    step = where(search.length > 0, search.length * direction, 0)
    change = search.gradient - s.gradient
    model = update(s.model, step, change, dot(step, change))
    counts = s.steps + where(search.length > 0, 1, 0), s.evaluations + search.evaluations
    return State(
        s.x + step, search.value, search.gradient, s.value - search.value, model, *counts, RUNNING
    )


def _judged(s: State, norm: Any, gtol: Any, endings: list[tuple[Any, Any]]) -> State:
    """The state with the status of the first ending that holds. Convergence comes before all."""
    is_flat = (vector_norm(s.gradient, ord=norm) <= gtol) & isfinite(s.value)
    status: Any = RUNNING
    for holds, code in reversed([(is_flat, CONVERGED), *endings]):
        status = where(holds, code, status)
    return s._replace(status=status)


def _inverse_scale(change: Array, curvature: Array) -> Array:
    """The multiple of the identity that best stands for the inverse Hessian, by one step."""
    return curvature / _length(change) / _length(change)


def _update_inverse(
    is_first: Array, h: Array, step: Array, change: Array, curvature: Array
) -> Array:
    # Beside the identity, the inverse Hessian of a very steep function would be rounded away.
    ceiling = _inverse_scale(change, curvature) * float(dtypes.finfo(h.dtype).eps) ** -0.75
    h = h * where(is_first & (curvature > 0), minimum(ceiling, 1), 1)
    scaled, moved = where(curvature > 0, step / curvature, 0), dot(h, change)
    half = (dot(change, moved) + curvature) / 2 * scaled - moved
    return h + (as_column(scaled) * half + as_column(half) * scaled)


def bfgs(
    objective: Objective,
    x: Array,
    *,
    maxiter: Any = None,
    norm: Any = math.inf,
    gtol: Any = 1e-5,
    line_search_maxiter: Any = 10,
) -> State:
    limit = 200 * x.size if maxiter is None else maxiter

    def iterate(s: State) -> State:
        direction = -dot(s.model, s.gradient)
        whole = _length(direction)
        direction = direction / whole
        # The length at which a parabola would fall as far as the last step did.
        length = minimum(2.02 * s.fall / -dot(s.gradient, direction), whole)
        length = where(length > 0, length, whole)
        search = line_search(objective, *s[:3], direction, length, line_search_maxiter)
        s = _advanced(s, direction, search, functools.partial(_update_inverse, s.steps == 0))
        failure = search.length == 0, where(isfinite(search.far.length), 3, 5)
        return _judged(s, norm, gtol, [failure, (s.steps >= limit, 1)])

    start = _start(objective, x, eye(x.size, dtype=x.dtype))
    start = _judged(start, norm, gtol, [(limit <= 0, 1)])
    return while_loop(lambda s: s.status == RUNNING, iterate, start)


class _History(NamedTuple):
    """The last steps, in a ring. A slot that is still empty has zeros, and changes nothing."""

    steps: Array
    changes: Array
    inverse_curvatures: Array
    scale: Array  # Of the identity that the steps correct.
    written: Any


def _remember(h: _History, step: Array, change: Array, curvature: Array) -> _History:
    is_convex, slot = curvature > 0, h.written % len(h.steps)
    return _History(
        h.steps.at[slot].set(step),
        h.changes.at[slot].set(change),
        h.inverse_curvatures.at[slot].set(where(is_convex, 1 / curvature, 0)),
        where(is_convex, _inverse_scale(change, curvature), h.scale),
        h.written + 1,
    )


def _apply_history(h: _History, gradient: Array) -> Array:
    """The inverse Hessian times the gradient, by Nocedal's two loops."""

    def backward(q: Array, slot: Array) -> tuple[Array, Array]:
        weight = h.inverse_curvatures[slot] * dot(h.steps[slot], q)
        return q - weight * h.changes[slot], weight

    def forward(q: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        slot, weight = row
        return q + (weight - h.inverse_curvatures[slot] * dot(h.changes[slot], q)) * h.steps[
            slot
        ], None

    oldest_first = (h.written + arange(len(h.steps))) % len(h.steps)
    q, weights = scan(backward, gradient, oldest_first, reverse=True)
    return scan(forward, h.scale * q, (oldest_first, weights))[0]


def lbfgs(
    objective: Objective,
    x: Array,
    *,
    maxiter: Any = None,
    norm: Any = math.inf,
    maxcor: int = 10,
    ftol: Any = 2.220446049250313e-09,
    gtol: Any = 1e-5,
    maxfun: Any = None,
    maxgrad: Any = None,
    maxls: Any = 20,
) -> State:
    if maxcor < 1:
        raise ValueError(f"minimize: maxcor must be positive, got {maxcor}.")
    if maxiter is None and maxfun is None and maxgrad is None:
        maxiter = 200 * x.size

    def spent(s: State) -> list[tuple[Any, int]]:
        limits = [(s.steps, maxiter, 1), (s.evaluations, maxfun, 2), (s.evaluations, maxgrad, 3)]
        return [(count >= limit, code) for count, limit, code in limits if limit is not None]

    def iterate(old: State) -> State:
        direction = -_apply_history(old.model, old.gradient)
        whole = _length(direction)
        direction, length = direction / whole, where(old.steps == 0, 1, whole)
        search = line_search(objective, *old[:3], direction, length, maxls)
        s = _advanced(old, direction, search, _remember)
        stalls = s.fall <= ftol * maximum(maximum(abs(old.value), abs(s.value)), 1)
        return _judged(s, norm, gtol, [(search.length == 0, 5), (stalls, STALLED), *spent(s)])

    rows = zeros((maxcor, x.size), x.dtype)
    start = _start(objective, x, _History(rows, rows, zeros(maxcor, x.dtype), ones((), x.dtype), 0))
    start = _judged(start, norm, gtol, spent(start))
    return while_loop(lambda s: s.status == RUNNING, iterate, start)._replace(model=None)
