"""The ranges in which traced integers lie. They spare indices their checks, and sums their floats.

Bounds come from loops' ranges, pass through arithmetic, and are narrowed by the tests that hold.
"""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.plain.state.values import Bounds, Fact, Scalar, bounds_of, fitting, kind_of
from xlafront._src.values import dtypes

_SMALL_STEP = 1024  # A count that moves by no more than this is taken not to overflow.
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def widest() -> Bounds:
    limits = dtypes.iinfo(dtypes.default_int())
    return int(limits.min), int(limits.max)


def hull(ranges: Sequence[Bounds]) -> Bounds:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def is_small_step(x: Any) -> bool:
    bounds = bounds_of(x)
    return bounds is not None and max(map(abs, bounds)) <= _SMALL_STEP


def of_operation(name: str, a: Any, b: Any) -> Bounds | None:
    """None if they are not known, or if the result may not fit."""
    left, right = bounds_of(a), bounds_of(b)
    if name == "mod" and right and right[0] > 0 and kind_of(a) in "iu":
        return 0, min(left[1], right[1] - 1) if left and left[0] >= 0 else right[1] - 1
    if not left or not right:
        return None
    is_monotone = name in ("add", "sub", "mul") or (name == "floordiv" and right[0] > 0)
    if name in ("pow", "lshift", "rshift") and right[0] >= 0 and right[1] < 64:
        is_monotone = left[0] >= (name == "pow" and right[0] < right[1])
    if name == "pow" and left == (-1, -1) and right[0] >= 0:
        return -1, 1
    if name == "pow" and left[0] < 0 and right[0] == right[1] and 0 <= right[0] < 64:
        most = max(-left[0], left[1]) ** right[0]
        return fitting(-most, most)
    if not is_monotone:
        return None
    corners = [getattr(operator, name)(x, y) for x in left for y in right]
    if name in ("add", "sub") and (is_small_step(a) or is_small_step(b)):
        return max(min(corners), widest()[0]), min(max(corners), widest()[1])
    return fitting(min(corners), max(corners))


def _facts(name: str, x: Any, other: Any) -> list[Fact]:
    is_default = type(x) is Scalar and x.value.dtype == dtypes.default_int()
    if not is_default or name == "ne" or (bounds := bounds_of(other)) is None:
        return []
    low = bounds[0] + (name == "gt") if name in ("gt", "ge", "eq") else widest()[0]
    high = bounds[1] - (name == "lt") if name in ("lt", "le", "eq") else widest()[1]
    return [(x, (low, high))]


def with_facts(test: Any, name: str, a: Any, b: Any) -> Any:
    """The result of an operator. If that is a comparison, it notes what each outcome implies."""
    if name in REFLECTED and type(test) is Scalar:
        implied = lambda name: (*_facts(name, a, b), *_facts(REFLECTED[name], b, a))
        test.implies = implied(_OPPOSITE[name]), implied(name)
    return test


def narrowed(x: Any, facts: Sequence[Fact]) -> Bounds:
    low, high = bounds_of(x) or widest()
    for subject, bounds in facts:
        if subject is x and max(low, bounds[0]) <= min(high, bounds[1]):
            low, high = max(low, bounds[0]), min(high, bounds[1])
    return low, high


@contextlib.contextmanager
def assuming(facts: Sequence[Fact]) -> Iterator[None]:
    before = [(x, x.bounds) for x, _ in facts]
    for x, _ in facts:
        x.bounds = narrowed(x, facts)
    try:
        yield
    finally:
        for x, bounds in before:
            x.bounds = bounds
