"""The form of a merged value: what is the same on all paths, and where the traced parts go.

Two layouts are equal if code that was traced for one serves the other.
"""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from xlafront._src.plain.state.reading import Maybe
from xlafront._src.plain.state.session import Unbound, current, new
from xlafront._src.plain.state.values import (
    Bounds,
    Cell,
    Conflict,
    Mutable,
    Wide,
    memory_of,
    wrap,
)
from xlafront._src.values.array import Array


class Filling:
    """Makes values from layouts. `values` has an `Array`, or a finished value, for each slot."""

    def __init__(self, objects: Sequence["Object"], values: list[Any]) -> None:
        self.objects, self.values = objects, values
        self.made: dict[int, Any] = {}

    def object(self, number: int) -> Any:
        if number not in self.made:
            self.made[number] = self.objects[number].layout.fill(self)
        return self.made[number]

    def link(self) -> None:
        """Record what the objects may be. Call it once they are all made."""
        session = current()
        for number, x in self.made.items():
            found = self.objects[number]
            peers = [memory_of(self.made[peer]) for peer in found.peers if peer in self.made]
            for other in [*found.older.values(), *peers]:
                session.link(memory_of(x), other)


@dataclasses.dataclass
class Fixed:
    key: Hashable
    value: Any = dataclasses.field(compare=False)

    def fill(self, _: Filling) -> Any:
        return self.value


@dataclasses.dataclass
class Leaf:
    """A traced value: "raw" for an immutable `Array`, or "python", "numpy" or "array".

    The float of a `Wide` integer is in the next slot.
    """

    slot: int
    kind: str
    bounds: Bounds | None = None
    is_wide: bool = False
    is_in_order: bool = True
    is_widened: bool = False

    def fill(self, filling: Filling) -> Any:
        x = filling.values[self.slot]
        if self.kind == "raw" or not isinstance(x, Array):
            return x
        if self.is_wide:
            return Wide(x, filling.values[self.slot + 1])
        if self.kind == "array":
            cell = Cell(x, None, self.is_in_order)
            cell.is_widened = self.is_widened
            return Mutable(cell)
        return wrap(x, self.kind == "python", self.bounds)


@dataclasses.dataclass
class Parts:
    form: Any
    children: list["Layout"]
    make: Callable[[list[Any]], Any] = dataclasses.field(compare=False)

    def fill(self, filling: Filling) -> Any:
        return new(self.make([child.fill(filling) for child in self.children]))


@dataclasses.dataclass
class Reference:
    """An array or a container, to which several places may refer."""

    number: int

    def fill(self, filling: Filling) -> Any:
        return filling.object(self.number)


@dataclasses.dataclass
class Partial:
    """A value that only some paths have."""

    is_set: "Layout"
    value: "Layout"
    is_unbound: bool
    otherwise: Unbound | Conflict = dataclasses.field(compare=False)

    def fill(self, filling: Filling) -> Any:
        is_set, value = self.is_set.fill(filling), self.value.fill(filling)
        if isinstance(is_set, bool):
            return value if is_set else self.otherwise
        return Maybe(is_set, value, self.otherwise)


Layout = Fixed | Leaf | Parts | Reference | Partial


@dataclasses.dataclass
class Object:
    """A new array or container, which on each path is another.

    Attributes:
        sources: the memory of that other, path by path.
        older: what it may be among the objects from before the branch or loop, by id.
        peers: the numbers of the new objects that it may be.
    """

    layout: Layout
    sources: list[object] = dataclasses.field(compare=False)
    older: dict[int, object] = dataclasses.field(compare=False)
    older_ids: frozenset[int]
    peers: set[int]
