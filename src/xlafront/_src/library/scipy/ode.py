"""`odeint`: the Dormand-Prince method of order 5, with gradients by the adjoint equation.

The constants, the first step and the interpolation are those of Hairer, Nørsett and Wanner,
Solving Ordinary Differential Equations I, sections II.4 to II.6.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from xlafront._src.api.derivatives.autodiff import vjp
from xlafront._src.api.derivatives.closures import closure_convert
from xlafront._src.api.derivatives.custom_vjp import custom_vjp
from xlafront._src.api.flow.scan import scan
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.vmap import vmap
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import zeros, zeros_like
from xlafront._src.library.numpy.joining import concatenate, stack
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.ravel_tree import ravel_pytree
from xlafront._src.library.numpy.selection import where
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import is_array_like

T = TypeVar("T")
Field = Callable[[Array, Array], Array]

# For each stage after the first, when it is in the step and how it weighs the earlier slopes. The
# last stage is at the step's result.
_STAGES = (
    (1 / 5, (1 / 5,)),
    (3 / 10, (3 / 40, 9 / 40)),
    (4 / 5, (44 / 45, -56 / 15, 32 / 9)),
    (8 / 9, (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729)),
    (1.0, (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656)),
    (1.0, (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_QUARTIC = (
    *(-12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072),
    *(701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423),
)


class _Limits(NamedTuple):
    rtol: ArrayLike
    atol: ArrayLike
    mxstep: ArrayLike
    hmax: ArrayLike


class _State(NamedTuple):
    """After a step from `start` to `time`, which `curve` interpolates. `size` is for the next."""

    start: Array
    time: Array
    size: Array
    y: Array
    slope: Array
    curve: tuple[Array, ...]


def _weighted(weights: Sequence[float], slopes: Sequence[Array]) -> Array:
    return functools.reduce(
        operator.add, [w * k for w, k in zip(weights, slopes, strict=True) if w]
    )


def _rms(x: Array) -> Array:
    return (abs(x) ** 2).mean() ** 0.5


def _first_size(field: Field, time: Array, y: Array, slope: Array, limits: _Limits) -> Array:
    scale = limits.atol + limits.rtol * abs(y)
    length, speed = _rms(y / scale), _rms(slope / scale)
    trial = where(minimum(length, speed) < 1e-5, 1e-6, 0.01 * length / speed)
    later = field(y + trial * slope, time + trial.astype(time.dtype))
    rate = maximum(speed, _rms((later - slope) / scale) / trial)
    size = minimum(100 * trial, (0.01 / maximum(rate, 1e-15)) ** 0.2)
    return where(size > 0, size, 1e-6).astype(time.dtype)


def _attempt(field: Field, now: _State, end: Array, limits: _Limits) -> _State:
    """One step if its error allows. Either way, the next size suits that error."""
    time = minimum(now.time + minimum(now.size, limits.hmax).astype(end.dtype), end)
    size = time - now.time
    h, slopes = size.astype(now.y.dtype), [now.slope]
    for fraction, weights in _STAGES:
        y = now.y + h * _weighted(weights, slopes)
        slopes.append(field(y, now.time + fraction * size))
    scale = limits.atol + limits.rtol * maximum(abs(now.y), abs(y))
    error = _rms(h * _weighted(_ERROR, slopes) / scale)
    factor = where(error == error, (0.9 * error**-0.2).clip(0.2, 10), 0.2).astype(size.dtype)
    # A size that the time is too coarse for may round up, and must still shrink when rejected.
    next_size = where(error <= 1, now.size, minimum(now.size, size)).clip(max=10 * size) * factor
    change = y - now.y
    bend = h * now.slope - change
    curve = now.y, change, bend, change - h * slopes[-1] - bend, h * _weighted(_QUARTIC, slopes)
    taken = _State(now.time, time, size, y, slopes[-1], curve)
    return tree.tree_map(lambda a, b: where(error <= 1, a, b), taken, now)._replace(size=next_size)


def _interpolated(now: _State, time: Array) -> Array:
    """NaN if the last step does not cover `time`."""
    length = now.time - now.start
    s = ((time - now.start) / where(length > 0, length, 1)).astype(now.y.dtype)
    a, b, c, d, e = now.curve
    y = where(time == now.time, now.y, a + s * (b + (1 - s) * (c + s * (d + (1 - s) * e))))
    return where((now.start <= time) & (time <= now.time), y, np.nan)


def _integrate(field: Field, y0: Array, times: Array, limits: _Limits) -> Array:
    """`y` at each time. Times that descend are negated, so that steps are always positive."""
    sign = where(times[-1] < times[0], -1, 1).astype(times.dtype)
    times = sign * times
    forward = lambda y, time: sign.astype(y.dtype) * field(y, sign * time)

    def advance(now: _State, target: Array) -> tuple[_State, Array]:
        def is_under_way(carry: tuple[Array, _State]) -> Array:
            count, now = carry
            return (now.time < target) & (count < limits.mxstep) & (now.time + now.size > now.time)

        step = lambda carry: (carry[0] + 1, _attempt(forward, carry[1], times.max(), limits))
        _, now = while_loop(is_under_way, step, (0, now))
        return now, _interpolated(now, target)

    first, slope = times[0], forward(y0, times[0])
    size = _first_size(forward, first, y0, slope, limits)
    size = maximum(size, 4 * np.finfo(times.dtype).eps * abs(first))
    _, ys = scan(advance, _State(first, first, size, y0, slope, (y0,) * 5), times[1:])
    return concatenate([y0[None], ys])


def _solution(fun: Callable[..., Any], y0: T, times: Array, args: Any, limits: _Limits) -> T:
    """`y0` at each of the `times`, for a pytree whose leaves have inexact dtypes."""
    flat, unravel = ravel_pytree(y0)

    def field(y: Array, time: Array) -> Array:
        slopes = fun(unravel(y), time, *args)
        return ravel_pytree(tree.tree_map(_as_slope, y0, slopes))[0].astype(y.dtype)

    return vmap(unravel)(_with_adjoint(field, flat, times, limits))


def _as_slope(y: Array, slope: ArrayLike) -> Array:
    slope = asarray(slope)
    if slope.size != y.size or (slope.aval.kind == "c" and y.aval.kind != "c"):
        raise TypeError(f"odeint: func returns {slope.aval} as the derivative of {y.aval}.")
    return slope.astype(y.dtype)


def _with_adjoint(field: Field, y0: Array, times: Array, limits: _Limits) -> Array:
    closed, parameters = closure_convert(field, y0, times[0])

    def integrate(y0: Array, times: Array, parameters: list[Array], limits: _Limits) -> Array:
        return _integrate(lambda y, time: closed(y, time, *parameters), y0, times, limits)

    def forward(*args: Any) -> tuple[Array, Any]:
        ys = solve(*args)
        return ys, (ys, *args[1:])

    solve = custom_vjp(integrate)
    solve.defvjp(forward, functools.partial(_backward, closed))
    return solve(y0, times, parameters, limits)


def _backward(closed: Callable[..., Array], saved: Any, cotangents: Array) -> Any:
    """From each time to the one before, solve for `y`, its cotangent and those of the parameters.

    `y` starts again from its saved value each time, since running it backwards may be unstable.
    """
    ys, times, parameters, limits = saved

    def adjoint_field(state: Any, time: Array) -> Any:
        y, y_ct, _ = state
        slope, pull_back = vjp(lambda y, ps: closed(y, time, *ps), y, parameters)
        return slope, *pull_back(-y_ct)

    def rate(y: Array, time: Array, y_ct: Array) -> Array:
        return (closed(y, time, *parameters) * y_ct).sum().real.astype(times.dtype)

    def back(carry: Any, row: Any) -> tuple[Any, Array]:
        (y_ct, parameter_cts), (y, ct, span) = carry, row
        _, *paths = _solution(adjoint_field, (y, y_ct + ct, parameter_cts), span, (), limits)
        return tuple(tree.tree_map(lambda path: path[1], paths)), rate(y, span[0], ct)

    start = zeros_like(ys[0]), [zeros(p.shape, p.dtype) for p in parameters]
    rows = ys[1:], cotangents[1:], stack([times[1:], times[:-1]], 1)
    (y_ct, parameter_cts), time_cts = scan(back, start, rows, reverse=True)
    first_ct = -rate(ys[0], times[0], y_ct)
    return y_ct + cotangents[0], concatenate([first_ct[None], time_cts]), parameter_cts, None


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: ArrayLike,
    *args: Any,
    rtol: ArrayLike = 1.4e-8,
    atol: ArrayLike = 1.4e-8,
    mxstep: ArrayLike = math.inf,
    hmax: ArrayLike = math.inf,
) -> Any:
    """Solve `dy/dt = func(y, t, *args)` with adaptive Runge-Kutta steps, if it is not stiff.

    Reverse mode solves the adjoint equation to the same tolerances. It reaches `y0`, `t`, `args`
    and what `func` closes over. Forward mode is not supported.

    Args:
        func: returns a pytree like `y`.
        y0: a pytree of arrays, the value at `t[0]`.
        t: a vector of times that ascend, or that descend.
        *args: passed to `func`.
        rtol, atol: the error allowed in a step is `atol + rtol * abs(y)`.
        mxstep: the most steps to try between two times.
        hmax: the longest step.

    Returns:
        A pytree like `y0` whose leaves lead with an axis of times. It has NaN for a time that could
        not be reached.

    Example:
        >>> from xlafront.experimental.ode import odeint
        >>> print(odeint(lambda y, t: -y, 1.0, xnp.arange(3.0)).round(3))
        [1.    0.368 0.135]
    """
    (times,) = promote_inexact("odeint", asarray(t))
    if times.ndim != 1 or not times.size or times.aval.kind != "f":
        raise ValueError(
            f"odeint needs a vector of real times that is not empty, got {times.aval}."
        )
    if (known := times._known()) is not None:
        gaps = np.diff(known)
        if not ((gaps >= 0).all() or (gaps <= 0).all()):
            raise ValueError("odeint needs times that all ascend, or all descend.")
    for leaf in tree.leaves(y0):
        if not is_array_like(leaf):
            raise TypeError(f"odeint: y0 must be a pytree of arrays, but has {leaf!r:.60}.")
    start = tree.tree_map(lambda x: promote_inexact("odeint", x)[0], y0)
    limits = _Limits(rtol, atol, mxstep, hmax)
    return _solution(func, start, times.astype(times.dtype), args, limits)
