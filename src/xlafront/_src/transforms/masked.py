"""Cotangents that have passed through a `select`.

Transposing a select zeroes the cotangent of the side that was not chosen, and a later product
with an infinite or NaN derivative would undo that. So the zeroing waits: the mask rides along
through elementwise equations, and is applied at the first one that mixes elements.
"""

from typing import Any

from xlafront._src.ops.elementwise import add_p, select
from xlafront._src.ops.logic import and_p, not_p, or_p
from xlafront._src.values.array import Array


class Masked:
    """`value` where `pred == sense`, and zero elsewhere."""

    __slots__ = ("_applied", "pred", "sense", "value")

    def __init__(self, pred: Array, sense: bool, value: Array) -> None:
        self.pred, self.sense, self.value = pred, sense, value
        self._applied: Array | None = None

    def mask(self) -> Array:
        return self.pred if self.sense else not_p.bind(self.pred)

    def with_value(self, value: Array) -> "Masked":
        return self if value is self.value else Masked(self.pred, self.sense, value)

    def apply(self) -> Array:
        if self._applied is None:
            sides: Any = (self.value, 0) if self.sense else (0, self.value)
            self._applied = select(self.pred, *sides)
        return self._applied


def unmasked(ct: Any) -> Any:
    return ct.apply() if type(ct) is Masked else ct


def restrict(ct: Any, pred: Array, sense: bool) -> Masked:
    """The cotangent of one side of a select."""
    if type(ct) is not Masked:
        return Masked(pred, sense, ct)
    if ct.pred is pred and ct.sense == sense:
        return ct
    return Masked(and_p.bind(ct.mask(), pred if sense else not_p.bind(pred)), True, ct.value)


def add_masked(a: Any, b: Any) -> Any:
    """The sum of two cotangents, of which at least one is masked."""
    if type(a) is not Masked or type(b) is not Masked:
        return add_p.bind(unmasked(a), unmasked(b))
    if a.pred is not b.pred:
        return Masked(or_p.bind(a.mask(), b.mask()), True, add_p.bind(a.apply(), b.apply()))
    if a.sense == b.sense:
        return a.with_value(add_p.bind(a.value, b.value))
    return select(a.pred, *((a.value, b.value) if a.sense else (b.value, a.value)))
