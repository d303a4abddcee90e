"""How masks enter and leave a transposed jaxpr: as one array of booleans for each factor.

Each has the rank of its cotangent, which is zero already where one of them is false.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.transforms.masks.factors import (
    BOOL,
    GAP,
    GATE,
    WHERE,
    Axes,
    Cause,
    Factor,
    Test,
    all_hold,
    axes_of,
    shared_axes,
    strong,
    strongest,
    thin,
    wide_axes,
    within,
)
from xlafront._src.transforms.masks.masked import factors_of, unmasked, with_mask
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray


class Slot(NamedTuple):
    """The type of one factor."""

    axes: Axes
    cause: Cause


Slots = tuple[Slot, ...]


def slot_types(aval: ShapedArray, slots: Slots) -> list[ShapedArray]:
    return [ShapedArray(thin(aval.shape, slot.axes), BOOL).update(vma=aval.vma) for slot in slots]


def strong_slots(ct: Any) -> Slots:
    factors = strong(factors_of(ct))
    found = sorted({axes_of([factor]) for factor in factors})
    return tuple([Slot(axes, strongest(factors)) for axes in found])


def gap_slots(ct: Any) -> Slots:
    gaps = {axes_of([factor]) for factor in factors_of(ct) if factor.cause is GAP}
    return tuple([Slot(axes, GAP) for axes in sorted(gaps)])


def joined_slots(sides: Sequence[Slots]) -> Slots:
    """The slots in which each of several masks has something to say."""
    cause = max((slot.cause for side in sides for slot in side), default=WHERE)
    return tuple([Slot(axes, cause) for axes in shared_axes([[x.axes for x in y] for y in sides])])


def as_one(slots: Slots) -> Slots:
    """One slot that holds what all of these do."""
    axes = tuple(sorted({axis for slot in slots for axis in slot.axes}))
    return (Slot(axes, max(slot.cause for slot in slots)),) if slots else ()


def fill(ct: Any, slots: Slots) -> list[Array]:
    """For each slot, what the factors that fit in it say."""
    factors, shape = [x for x in factors_of(ct) if x.cause is not GATE], unmasked(ct).shape
    tests = [all_hold(within(factors, slot.axes), shape) for slot in slots]
    return [broadcast_to(x, thin(shape, slot.axes)) for x, slot in zip(tests, slots, strict=True)]


def rebuilt(values: Iterator[Array], slots: Slots) -> Any:
    """A cotangent from its value and then its arrays, which may have gained a leading axis."""
    value = next(values)
    tests = [next(values) for _ in slots]
    pairs = zip(tests, slots, strict=True)
    return with_mask(value, tuple(Factor(Test(x), wide_axes(x.shape), s.cause) for x, s in pairs))
