"""A cotangent with its mask. Through elementwise equations, the zeroing waits."""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.core.primitive import LINEAR, Primitive
from xlafront._src.ops.pointwise.elementwise import add_p, neg_p, select, sub_p
from xlafront._src.ops.pointwise.gate import gate
from xlafront._src.ops.pointwise.logic import not_p
from xlafront._src.ops.shape.broadcasting import unbroadcast
from xlafront._src.transforms.masks.factors import (
    PATTERN,
    Cause,
    Factor,
    Factors,
    compacted,
    either,
    factor_for,
    summed,
)
from xlafront._src.values.array import Array, Literal
from xlafront._src.values.types import Shape


def is_additive(primitive: Primitive) -> bool:
    """Whether it is linear in all its operands together, so that it has no slope to be NaN."""
    if primitive.linear or primitive in (add_p, sub_p, neg_p):
        return True
    return primitive.partials is not None and list(primitive.partials) == [LINEAR]


def is_plain_factor(x: Any) -> bool:
    """Whether a product with it keeps zeros."""
    return type(x) is Literal and 0 < abs(x.val) < math.inf


def zeroed(value: Array, factors: Factors) -> Array:
    """One select for each factor, so that a second derivative finds the same ones."""
    for factor in factors:
        test = factor.placed(value.shape)
        if factor.cause >= PATTERN:
            value = select(test, value, 0) if factor.sense else select(test, 0, value)
        else:
            value = gate(test if factor.sense else not_p.bind(test), value)
    return value


class Masked:
    """`value` where all `factors` hold, and zero elsewhere. The `pending` ones are not applied."""

    __slots__ = ("_applied", "factors", "pending", "value")

    def __init__(self, value: Array, factors: Factors, pending: Factors = ()) -> None:
        self.value, self.factors, self.pending = value, factors, pending
        self._applied: Any = None if pending else value

    def with_value(self, value: Array) -> "Masked":
        """For a `value` that has zeros wherever the present one does."""
        return self if value is self.value else Masked(value, self.factors, self.pending)

    def scaled(self, scale: Callable[[Array], Array]) -> "Masked":
        """For a `scale` that keeps zeros. If the mask is applied next, it goes first, as without
        masks: XLA would give a reduction's kernel the factor as a whole array.
        """
        result = self.with_value(scale(self.value))
        if self.pending and not callable(self._applied):
            result._applied = lambda: scale(self.apply())
        return result

    def apply(self) -> Array:
        if self._applied is None:
            self._applied = zeroed(self.value, self.pending)
        elif callable(self._applied):
            self._applied = self._applied()
        return self._applied


def with_mask(value: Array, factors: Factors) -> Any:
    """For a `value` that is zero already where the factors fail."""
    return Masked(value, compacted(factors, value.shape)) if factors and value.size != 0 else value


def unmasked(ct: Any) -> Any:
    return ct.apply() if type(ct) is Masked else ct


def factors_of(ct: Any) -> Factors:
    return ct.factors if type(ct) is Masked else ()


def restrict(ct: Any, pred: Array, sense: bool, cause: Cause) -> Any:
    """The cotangent of one side of a select."""
    old = ct if type(ct) is Masked else Masked(ct, ())
    value = old.value
    factor = factor_for(pred, value.ndim, cause, sense)
    if factor in old.factors or value.size == 0:
        return ct
    factors = compacted((*old.factors, factor), value.shape)
    return Masked(
        value, factors, tuple([x for x in factors if x in old.pending or x not in old.factors])
    )


def _opposite(a: Masked, b: Masked) -> Factor | None:
    """The factor of `a` whose negation stands in `b`, if they differ in nothing else."""
    own = [factor for factor in a.factors if factor not in b.factors]
    others = [factor for factor in b.factors if factor not in a.factors]
    if len(own) == 1 and others == [own[0]._replace(sense=not own[0].sense)]:
        return own[0]
    return None


def add_masked(a: Any, b: Any) -> Any:
    """The sum of two cotangents, of which at least one is masked."""
    if type(a) is not Masked or type(b) is not Masked:
        return add_p.bind(unmasked(a), unmasked(b))
    common = tuple([factor for factor in a.factors if factor in b.factors])
    if len(common) == len(a.factors) == len(b.factors):
        total = add_p.bind(a.value, b.value)
    elif choice := _opposite(a, b):
        sides = (a.value, b.value) if choice.sense else (b.value, a.value)
        total = select(choice.placed(a.value.shape), *sides)
    else:
        total = add_p.bind(a.apply(), b.apply())
        return with_mask(total, either(a.factors, b.factors, total.shape))
    pending = tuple([factor for factor in common if factor in a.pending or factor in b.pending])
    return Masked(total, common, pending) if common else total


def unbroadcast_masked(ct: Masked, shape: Shape) -> Any:
    full = ct.value.shape
    extra = len(full) - len(shape)
    targets = {axis + extra: axis for axis, size in enumerate(shape) if size != 1}
    return with_mask(unbroadcast(ct.apply(), shape), summed(ct.factors, full, targets))
