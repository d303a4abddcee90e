"""How masks enter and leave a transposed jaxpr: as one array of booleans for each factor.

Each has the rank of its cotangent, which is zero already where one of them is false.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.transforms.masks.factors import (
    BOOL,
    Axes,
    Factor,
    Test,
    all_hold,
    axes_of,
    shared_axes,
    strong,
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
    is_strong: bool = True


Slots = tuple[Slot, ...]


def slot_types(aval: ShapedArray, slots: Slots) -> list[ShapedArray]:
    return [ShapedArray(thin(aval.shape, slot.axes), BOOL).update(vma=aval.vma) for slot in slots]


def strong_slots(ct: Any) -> Slots:
    return tuple(map(Slot, sorted({axes_of([factor]) for factor in strong(factors_of(ct))})))


def joined_slots(sides: Sequence[Slots]) -> Slots:
    """The slots in which each of several masks has something to say."""
    return tuple(map(Slot, shared_axes([[slot.axes for slot in side] for side in sides])))


def fill(ct: Any, slots: Slots) -> list[Array]:
    """For each slot, what the strong factors that fit in it say."""
    factors, shape = strong(factors_of(ct)), unmasked(ct).shape
    tests = [all_hold(within(factors, slot.axes), shape) for slot in slots]
    return [broadcast_to(x, thin(shape, slot.axes)) for x, slot in zip(tests, slots, strict=True)]


def rebuilt(values: Iterator[Array], slots: Slots) -> Any:
    """A cotangent from its value and then its arrays, which may have gained a leading axis."""
    value = next(values)
    tests = [next(values) for _ in slots]
    pairs = zip(tests, slots, strict=True)
    return with_mask(
        value, tuple(Factor(Test(x), wide_axes(x.shape), s.is_strong) for x, s in pairs)
    )
