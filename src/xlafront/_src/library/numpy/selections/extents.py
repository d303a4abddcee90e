"""Which positions along one axis a traced mask or a traced slice selects."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from xlafront._src.base.errors import NonConcreteBooleanIndexError
from xlafront._src.base.source import Source, describe, user_source
from xlafront._src.core.trace import Tracer
from xlafront._src.library.numpy.selections.origins import are_same, difference
from xlafront._src.ops.effects.callbacks import raise_when
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import reduce_sum
from xlafront._src.ops.shape.creation import iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

# `require(failed, make_error, *operands)`: raise at run time, as `raise_when` does.
Require = Callable[..., None]


class Inside(NamedTuple):
    """An index: a slice of known length at a traced start, which is known to lie in its axis."""

    start: Array
    length: int


@dataclasses.dataclass(eq=False)
class Extent:
    """The selected positions along one axis.

    Attributes:
        keys: the mask, or the bounds of the slice.
        first: where the selected positions begin, if they are consecutive.
        is_window: normally all positions are selected, so it may serve as an ordinary axis.
    """

    keys: tuple[Any, ...]
    mask: Array
    count: Array
    require: Require = raise_when
    first: Array | None = None
    is_window: bool = False
    source: Source = dataclasses.field(default_factory=user_source)

    def __len__(self) -> int:
        return len(self.mask)

    def matches(self, other: "Extent") -> bool:
        if self is other:
            return True
        is_alike = len(self) == len(other) and len(self.keys) == len(other.keys)
        return is_alike and all(map(_are_equal, self.keys, other.keys))

    def reversed(self) -> "Extent":
        first = None if self.first is None else len(self) - self.first - self.count
        return dataclasses.replace(
            self, keys=(*self.keys, "reversed"), mask=self.mask[::-1], first=first
        )

    def check_count(self, expected: Any) -> None:
        place = describe(self.source)
        message = "The slice at {} has {} elements, but is used where {} are needed."
        error = lambda *counts: ValueError(message.format(place, *counts))
        self.require(self.count != expected, error, self.count, as_array(expected))

    def complaint(self) -> IndexError:
        """The error for a use that needs the size."""
        traced = next((x for x in self.keys if isinstance(x, Tracer)), None)
        where = f"At {describe(self.source)}, {traced._status() if traced is not None else ''}"
        allowed = (
            "Such a selection can be reduced, combined with others like it, or written back, but "
            f"at {describe(user_source())} it needs a size."
        )
        if isinstance(self.keys[0], Array) and self.keys[0].aval.kind == "b":
            return NonConcreteBooleanIndexError(
                f"Array boolean indices must be concrete, since they decide the result's shape. "
                f"{where}\n{allowed} Use xlafront.numpy.where(mask, x, y), or nonzero with size=."
            )
        return IndexError(
            f"Array slice indices must have static start/stop/step. {where}\n{allowed} Use "
            "lax.dynamic_slice for a window of fixed size, or nonzero with size=."
        )


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return difference(a, b) == 0 if a.aval.kind in "iu" else are_same(a, b)
    return not isinstance(a, Array) and not isinstance(b, Array) and a == b


def of_mask(mask: Array, require: Require) -> Extent:
    flat = mask.ravel()
    return Extent((mask,), flat, reduce_sum(convert(flat, dtypes.default_int()), [0]), require)


def _bound(given: Any, default: int, size: int) -> Array:
    """Python's rule for a bound of a slice that goes forwards."""
    if not isinstance(given, Array):
        return as_array(default if given is None else slice(given, None).indices(size)[0])
    if given.ndim or given.aval.kind not in "iu":
        raise TypeError(f"slice indices must be integers or None, got {given.aval}.")
    given = convert(given, dtypes.default_int())
    return arithmetic.clamp(0, select(given < 0, given + size, given), size)


def of_slice(item: slice, size: int, require: Require) -> tuple[Extent, Array | None]:
    """For a positive step. Also gives where its positions begin, if they are not the whole axis."""
    start, stop = _bound(item.start, 0, size), _bound(item.stop, size, size)
    count, step = arithmetic.max(stop - start, 0), 1 if item.step is None else item.step
    keys = (0 if item.start is None else item.start, item.stop, step, size)
    length = None
    if isinstance(item.start, Array) and isinstance(item.stop, Array):
        length = difference(item.stop, item.start)
    is_window = length is not None and 0 <= length <= size
    offset = None
    if is_window and length is not None:
        offset = arithmetic.min(start, size - length)
        start, stop, size = start - offset, stop - offset, length
    index = iota(dtypes.default_int(), size)
    mask = index < stop if item.start is None else index >= start
    if item.start is not None and item.stop is not None:
        mask &= index < stop
    if isinstance(step, Array):
        place = describe(user_source())
        error = lambda step: ValueError(
            f"A traced step must be positive, but is {step} at {place}."
        )
        require(step <= 0, error, step)
    elif step == 1:
        return Extent(keys, mask, count, require, start, is_window), offset
    count = convert((count + step - 1) // step, dtypes.default_int())
    return Extent(keys, mask & ((index - start) % step == 0), count, require), offset
