"""Cotangents that have passed through a `select`.

Transposing a select zeroes the cotangent of the side that was not chosen, and a later product
with an infinite or NaN derivative would undo that. So the zeroing waits: the mask rides along
through elementwise equations, and is applied at the first one that mixes elements.
"""

from collections.abc import Callable
from typing import Any

from xlafront._src.ops.pointwise.elementwise import add_p, select
from xlafront._src.ops.pointwise.logic import and_p, not_p, or_p
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import unbroadcast
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape


class Masked:
    """`value` where `pred == sense`, and zero elsewhere. If `applied`, it is zero there already.

    `pred` may be given as a function, which is called only if the mask turns out to matter.
    """

    __slots__ = ("_applied", "_pred", "sense", "value")

    def __init__(self, pred: Any, sense: bool, value: Array, applied: bool = False) -> None:
        self._pred, self.sense, self.value = pred, sense, value
        self._applied: Any = value if applied else None

    @property
    def pred(self) -> Array:
        if not isinstance(self._pred, Array):
            self._pred = self._pred()
        return self._pred

    @property
    def vma(self) -> frozenset[Any]:
        """A mask that is deferred has been applied once, so the value varies as it does."""
        return (self._pred if isinstance(self._pred, Array) else self.value).aval.vma

    def mask(self) -> Array:
        return self.pred if self.sense else not_p.bind(self.pred)

    def with_value(self, value: Array) -> "Masked":
        return self if value is self.value else Masked(self._pred, self.sense, value)

    def scaled(self, scale: Callable[[Array], Array]) -> "Masked":
        """For a `scale` that keeps zeros. If the mask is applied next, it goes first, as without
        masks: XLA would give a reduction's kernel the factor as a whole array.
        """
        result = self.with_value(scale(self.value))
        if not callable(self._applied):
            result._applied = lambda: scale(self.apply())
        return result

    def apply(self) -> Array:
        if self._applied is None:
            sides: Any = (self.value, 0) if self.sense else (0, self.value)
            self._applied = select(self.pred, *sides)
        elif callable(self._applied):
            self._applied = self._applied()
        return self._applied


def unmasked(ct: Any) -> Any:
    return ct.apply() if type(ct) is Masked else ct


def same_mask(a: Any, b: Any) -> bool:
    return type(a) is type(b) is Masked and a._pred is b._pred and a.sense == b.sense


def restrict(ct: Any, pred: Array, sense: bool) -> Masked:
    """The cotangent of one side of a select."""
    if type(ct) is not Masked:
        return Masked(pred, sense, ct)
    if ct._pred is pred and ct.sense == sense:
        return ct
    return Masked(and_p.bind(ct.mask(), pred if sense else not_p.bind(pred)), True, ct.value)


def add_masked(a: Any, b: Any) -> Any:
    """The sum of two cotangents, of which at least one is masked."""
    if type(a) is not Masked or type(b) is not Masked:
        return add_p.bind(unmasked(a), unmasked(b))
    if a._pred is not b._pred:
        total = add_p.bind(a.apply(), b.apply())
        return Masked(or_p.bind(a.mask(), b.mask()), True, total, applied=True)
    if a.sense == b.sense:
        return a.with_value(add_p.bind(a.value, b.value))
    return select(a.pred, *((a.value, b.value) if a.sense else (b.value, a.value)))


def unbroadcast_masked(ct: Masked, shape: Shape) -> Masked:
    """An element that was broadcast is selected if any of its copies is."""

    def selected() -> Array:
        mask = ct.mask()
        extra = mask.ndim - len(shape)
        target = (1,) * extra + shape if extra > 0 else shape[-extra:]
        axes = [axis for axis in range(mask.ndim) if target[axis] == 1 != mask.shape[axis]]
        kept = [1 if axis in axes else size for axis, size in enumerate(mask.shape)]
        return reshape(reduce_or(mask, axes), kept[max(extra, 0) :])

    total = unbroadcast(ct.apply(), shape)
    return Masked(selected, True, total, applied=True)
