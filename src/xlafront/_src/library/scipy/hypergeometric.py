"""The hypergeometric functions of real arguments.

Each is summed as a power series where that converges and does not cancel. From there its
differential equation carries it on in Taylor steps, which need no formulas for the cases where
parameters differ by whole numbers. A result that cancellation has spoilt is NaN.
"""

import functools
import math
from typing import NamedTuple

from xlafront._src.library.numpy.promotion import real_operands
from xlafront._src.library.scipy.formulas import Formula, by_formula, converged, derivative
from xlafront._src.library.scipy.gamma_functions import gammasgn, is_pole, signed_log_rising
from xlafront._src.ops.pointwise.arithmetic import max, min
from xlafront._src.ops.pointwise.elementwise import select, stop_gradient_p
from xlafront._src.ops.pointwise.series import State, matters
from xlafront._src.ops.pointwise.special import lgamma
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, rsqrt
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like

_MOST_TERMS, _MOST_STEPS = 20_000, 2_000
_SHRINK = 2.0**-64  # Sums that grow past its reciprocal are scaled by it.
_SERIES_UP_TO = 0.9


class _Sum(NamedTuple):
    """A function, and `x` times its derivative. Both are yet to be multiplied by `exp(scale)`."""

    value: Array
    stretch: Array
    scale: Array


def _series(above: list[Array], below: list[Array], x: Array, thorough: bool) -> _Sum:
    """The series with these parameters.

    A whole parameter may end it early, but not its derivative in that parameter. With `thorough`
    it goes on while `bound` matters, which is the term without that zero.
    """

    def add(n: Array, state: State, *_: Array) -> tuple[Array, State]:
        term, bound, peak, total, stretch, scale = state
        ratio = x / n
        for b in below:
            ratio = ratio / select(b + (n - 1) == 0, select(term == 0, 1, 0 * b), b + (n - 1))
        growth = abs(ratio)
        for a in above:
            factor = a + (n - 1)
            ratio, growth = (
                ratio * factor,
                growth * (max(abs(factor), 1) if thorough else abs(factor)),
            )
        term, bound = term * ratio, bound * growth
        total, stretch, peak = total + term, stretch + n * term, max(peak, abs(term))
        # The terms may shrink and then grow again, most of all as `n` passes a negative `b`.
        going = matters(bound * n, total) | ((bound > 0) & (growth > 1))
        for b in below:
            going = going | ((bound > 0) & (b + n < 1))
        is_huge = peak > 1 / _SHRINK
        shrunk = [select(is_huge, y * _SHRINK, y) for y in (term, bound, peak, total, stretch)]
        return going & (peak < math.inf), (*shrunk, select(is_huge, scale + 1, scale))

    one, zero = scalar_like(x, 1), scalar_like(x, 0)
    first = one, one, one, one, zero, zero
    _, _, peak, total, stretch, scale = converged(first, add, *above, *below, x, limit=_MOST_TERMS)
    is_spoilt = (peak > 1e9 * abs(total)) & ((peak > 1e6) | (scale > 0))
    return _Sum(total * select(is_spoilt, math.nan, one), stretch, scale * -math.log(_SHRINK))


class _Equation(NamedTuple):
    """`x * y * f'' + (left * y + right * x) * f' = force * f`, where `y` is `1 - bend * x`."""

    bend: int
    left: Array
    right: Array
    force: Array


def _continued(equation: _Equation, start: _Sum, x: Array, end: Array, end_y: Array) -> _Sum:
    """Carry a solution from `x` to `end`, where `y` is `end_y`.

    A step is a fraction of `x * y`, so it stays within reach of the singular points. Within the
    loop, `stretch` is that product times the derivative.
    """
    bend, left, right, force = equation
    drift = bend * left - right

    def step(_: Array, state: State, *args: Array) -> tuple[Array, State]:
        x, y, value, stretch, scale = state
        span, friction = x * y, left * y + right * x
        reach = min(min(0.5, 1.5 * rsqrt((abs(force) + abs(drift)) * span)), 8 / abs(friction))
        rest = (select(x < 0.5, end - x, y - end_y) if bend else end - x) / span
        is_last = ~(rest > reach)
        fraction = select(is_last, rest, stop_gradient_p.bind(reach))

        def add(n: Array, sums: State) -> tuple[Array, State]:
            # `earlier` is the term of order `n - 1`, and `later` the next one over `fraction`.
            earlier, later, value, slope = sums
            k = n - 1
            pull = (bend * k * (k - 1) + drift * k + force) * span * earlier
            push = n * ((y - bend * x) * k + friction) * later
            following = fraction * (pull - push) / (n * (n + 1))
            going = matters(n * (abs(later) + abs(following)), abs(value) + abs(slope)) | (n < 3)
            value, slope = value + fraction * following, slope + (n + 1) * following
            return going, (fraction * later, following, value, slope)

        first = value, stretch, value + fraction * stretch, stretch
        _, _, value, slope = converged(first, add, limit=_MOST_TERMS)
        stretch = slope * (1 + fraction * y) * (1 - bend * fraction * x)
        size = stop_gradient_p.bind(abs(value) + abs(stretch))
        size = select((size > 1 / _SHRINK) | ((size < _SHRINK) & (size > 0)), size, 1)
        point = x + fraction * span, y - bend * fraction * span
        return ~is_last & (value == value), (
            *point,
            value / size,
            stretch / size,
            scale + log(size),
        )

    first = x, 1 - bend * x, start.value, start.stretch * (1 - bend * x), start.scale
    return _Sum(*converged(first, step, end, end_y, left, right, force, limit=_MOST_STEPS)[2:])


def _scaled(value: Array, scale: Array) -> Array:
    root = exp(scale / 2)
    return select(value == 0, value, value * root * root)


def _kummer_formula(a: Array, b: Array, x: Array, thorough: bool = False) -> Array:
    ends = is_pole(a) & (not thorough or x > -1)
    is_mild = (abs(x) < b / 2) & (abs(a * x) < 2 * b)
    # Kummer's transformation makes `x` positive, so that the terms do not alternate.
    flips = (x < 0) & ~ends & ~is_mild & ~is_pole(b)
    top, rest, size = select(flips, b - a, a), select(flips, a, b - a), select(flips, -x, x)
    is_far = (size > 200 + (abs(1 - top) + 1) * (abs(rest) + 1)) & ~is_pole(top)
    # With a negative `top` they alternate anyway: the function oscillates up to a turning point.
    safe = 8 * max(abs(b), 1) / abs(top)
    oscillates = (top < -2) & (size > safe) & ~is_far & (b > 0)
    oscillates = oscillates & ~(is_pole(top) & (size > 2 * b - 4 * top))
    start = select(oscillates, stop_gradient_p.bind(safe), select(is_far, 0, size))
    near = _series([top], [b], start, thorough)
    path = [select(oscillates, point, 1) for point in (start, size)]
    one = scalar_like(x, 1)
    moved = _continued(_Equation(0, b, -one, top), near, path[0], path[1], one)
    value, scale = (select(oscillates, moved[i], near[i]) for i in (0, 2))
    result = _scaled(value, scale + select(flips, x, 0))

    def add(n: Array, state: State) -> tuple[Array, State]:
        term = state[0] * ((rest + (n - 1)) / size * ((n - top) / n))
        return is_far & (n < 40), (term, state[1] + term)

    far = converged([0 * top + 0 * size + 1] * 2, add)[1] * gammasgn(b) * gammasgn(top)
    ratio = select(flips, -signed_log_rising(b, -a)[1], lgamma(b) - lgamma(a))
    far = _scaled(far, ratio - rest * log(size) + select(flips, 0, x))
    result = select((x == 0) | ((a == 0) & (not thorough)), 1, select(is_far, far, result))
    return select(is_pole(b) & ~(is_pole(a) & (a >= b)), math.inf, result)


def _gauss_formula(a: Array, b: Array, c: Array, x: Array, thorough: bool = False) -> Array:
    is_finite_sum = (is_pole(a) | is_pole(b)) & (not thorough or is_pole(c))
    is_singular = is_pole(c) & ~(is_pole(a) & (a >= c)) & ~(is_pole(b) & (b >= c))
    low, high = select(a < b, a, b), select(a < b, b, a)
    # Pfaff's transformation takes a negative `x` between zero and one. Either parameter may stay.
    is_mild = abs(x) * (abs(a) + 1) * (abs(b) + 1) < c
    flips = (x < 0) & ~is_finite_sum & ~(is_mild & (x > -0.5))
    keeps_high = (c < high) & (c >= low) & (high > 0)
    kept, other = select(keeps_high, high, low), select(keeps_high, low, high)
    scale = select(flips, -kept * log1p(-x), 0)
    a, b = select(flips, kept, a), select(flips, c - other, b)
    y, z = select(flips, 1 / (1 - x), 1 - x), select(flips, x / (x - 1), x)
    excess = select(flips, other - kept, c - a - b)
    # Euler's transformation, where it gives a polynomial that the equation would lose track of.
    turns = (is_pole(c - a) | is_pole(c - b)) & ~is_pole(a) & ~is_pole(b) & (z > 0)
    turns = turns & (not thorough)
    scale = scale + select(turns, excess * log(y), 0)
    a, b = select(turns, c - a, a), select(turns, c - b, b)
    ends = is_finite_sum | ((is_pole(a) | is_pole(b)) & (not thorough))
    safe = stop_gradient_p.bind(min(4 * max(c, 1) / abs(a * b), _SERIES_UP_TO))
    # Near one, the equation loses a polynomial to the other solution if that grows.
    oscillates = (min(a, b) < -2) & (a * b < 0) & (c > 0) & (~ends | (excess >= 0) | (z < 0.5))
    start = select(oscillates, safe, _SERIES_UP_TO)
    goes_on = (z > start) & (y > 0) & (oscillates | (~ends & (excess < 12)))
    skipped = ~ends & (y <= 0)
    near = _series([a, b], [c], select(goes_on, start, select(skipped, 0, z)), thorough)
    path = [select(goes_on, point, 0.5) for point in (start, z, y)]
    moved = _continued(_Equation(1, c, excess - 1, a * b), near, *path)
    value, gained = (select(goes_on, moved[i], near[i]) for i in (0, 2))
    signs = gammasgn(c) * gammasgn(excess) * gammasgn(c - a) * gammasgn(c - b)
    at_one = signs * exp(signed_log_rising(c - a, a)[1] - signed_log_rising(excess, a)[1])
    at_one = select(is_pole(c - a) | is_pole(c - b), 0, at_one)
    diverges = (skipped & ((y < 0) | (excess <= 0))) | is_singular
    result = select(skipped, at_one, _scaled(value, scale + gained))
    beyond = (a + b + c) * math.nan if thorough else math.inf  # Such a value has no derivative.
    return select(x == 0, 1, select(diverges, beyond, result))


def _hypergeometric(name: str, formula: Formula, count: int) -> Formula:
    """A function of `count` parameters, of which the last is the one below, and then of `x`."""

    def in_x(*args: Array) -> Array:
        *above, below, x = args
        product = functools.reduce(lambda p, q: p * q, above)
        shifted = bind(*[p + 1 for p in args[:-1]], x)
        return select(product == 0, 0, product / below * shifted)

    thorough = functools.partial(formula, thorough=True)
    slopes = {position: derivative(thorough, position) for position in range(count)}
    bind: Formula = by_formula(name, formula, {**slopes, count: in_x})
    return bind


_hyp1f1 = _hypergeometric("hyp1f1", _kummer_formula, 2)
_hyp2f1 = _hypergeometric("hyp2f1", _gauss_formula, 3)


def hyp1f1(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """Kummer's confluent hypergeometric function."""
    return _hyp1f1(*real_operands("hyp1f1", a, b, x))


def hyp2f1(a: ArrayLike, b: ArrayLike, c: ArrayLike, x: ArrayLike) -> Array:
    """Gauss's hypergeometric function. Beyond `x = 1` it is infinite, unless a polynomial."""
    return _hyp2f1(*real_operands("hyp2f1", a, b, c, x))
