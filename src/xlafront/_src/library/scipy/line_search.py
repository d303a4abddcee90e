"""A step along a direction that meets the strong Wolfe conditions.

Nocedal and Wright, "Numerical Optimization", chapter 3. One loop both brackets and narrows, so the
objective is compiled only once.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.library.linalg.matrices import dot
from xlafront._src.library.numpy.creation import zeros, zeros_like
from xlafront._src.library.numpy.floats import isfinite
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.numpy.transcendental import sqrt
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array

Objective = Callable[[Array], tuple[Array, Array]]  # It returns the value and the gradient.

_DECREASE = 1e-4  # The value must fall by this part of what the first slope promises.
_FLATTENING = 0.9  # The slope must shrink to this part of the first.
_GROWTH = 4
_MARGIN = 0.05  # A trial keeps this part of the bracket away from either end.


class _Trial(NamedTuple):
    length: Array
    value: Array
    slope: Array


class Search(NamedTuple):
    """The state of a search. With none that meets the conditions, the step is the lowest seen."""

    length: Array  # Zero if no trial was any lower.
    value: Array
    gradient: Array
    evaluations: Any
    is_done: Any
    next_length: Array
    near: _Trial  # The value has fallen enough here, and still falls steeply.
    far: _Trial  # It has not, or it rises. The length is infinite until there is such a trial.


def _between(near: _Trial, far: _Trial) -> Array:
    """The minimum of the cubic through both trials."""
    width = far.length - near.length
    bend = near.slope + far.slope - 3 * (far.value - near.value) / width
    unit = abs(bend) + abs(near.slope) + abs(far.slope)  # Their squares may be out of range.
    root = unit * sqrt((bend / unit) ** 2 - (near.slope / unit) * (far.slope / unit))
    part = 1 - (far.slope + root - bend) / (far.slope - near.slope + 2 * root)
    return near.length + width * where(isfinite(part), part, 0.1).clip(_MARGIN, 1 - _MARGIN)


def line_search(
    objective: Objective,
    x: Array,
    value: Array,
    gradient: Array,
    direction: Array,
    first_length: Array,
    most_evaluations: Any,
) -> Search:
    slope = dot(gradient, direction)
    rounding = 8 * float(dtypes.finfo(value.dtype).eps) * abs(value)
    either = lambda flag, a, b: tree.tree_map(lambda a, b: where(flag, a, b), a, b)

    def attempt(s: Search) -> Search:
        new_value, new_gradient = objective(x + s.next_length * direction)
        trial = _Trial(s.next_length, new_value, dot(new_gradient, direction))
        is_finite = isfinite(trial.value) & isfinite(trial.slope)
        # Near the minimum, rounding hides the decrease but not the slope (Hager and Zhang, 2005).
        is_level = abs(trial.value - value) <= rounding
        is_lower = trial.value <= value + _DECREASE * trial.length * slope
        is_allowed = is_finite & (is_lower | is_level)
        is_done = is_allowed & (abs(trial.slope) <= -_FLATTENING * slope)
        is_best = is_done | (is_finite & (trial.value < s.value - rounding))
        best = either(is_best, (trial.length, new_value, new_gradient), s[:3])
        near, far = either(is_allowed & (trial.slope < 0), (trial, s.far), (s.near, trial))
        length = where(isfinite(far.length), _between(near, far), _GROWTH * trial.length)
        return Search._make([*best, s.evaluations + 1, is_done, length, near, far])

    origin = _Trial(zeros_like(slope), value, slope)
    beyond = origin._replace(length=origin.length + math.inf)
    start = Search(origin.length, value, gradient, 0, zeros((), bool), first_length, origin, beyond)
    return while_loop(lambda s: ~s.is_done & (s.evaluations < most_evaluations), attempt, start)
