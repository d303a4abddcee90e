"""The order of an array's elements in a device's memory."""

import dataclasses
import enum
import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from xlafront._src.runtime import xla
from xlafront._src.values.sharding import Sharding


class AutoLayout(enum.Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "Layout.AUTO"


@dataclasses.dataclass(frozen=True, init=False)
class Layout:
    """How the block of an array on one device is stored. With `Layout.AUTO`, XLA chooses.

    Args:
        major_to_minor: its axes, from the slowest to the fastest. `(1, 0)` is column-major.
        tiling: for a TPU, the shapes of its tiles.
        sub_byte_element_size_in_bits: for a dtype that is packed, the bits of one element.
    """

    AUTO: ClassVar[AutoLayout] = AutoLayout.AUTO
    major_to_minor: tuple[int, ...]
    tiling: tuple[tuple[int, ...], ...] | None
    sub_byte_element_size_in_bits: int

    def __init__(
        self,
        major_to_minor: Sequence[int],
        tiling: Sequence[Sequence[int]] | None = None,
        sub_byte_element_size_in_bits: int = 0,
    ) -> None:
        order = tuple(map(operator.index, major_to_minor))
        if sorted(order) != list(range(len(order))):
            raise ValueError(f"major_to_minor must name each axis once, from zero; got {order}.")
        vars(self).update(
            major_to_minor=order,
            tiling=None if tiling is None else tuple(map(tuple, tiling)),
            sub_byte_element_size_in_bits=sub_byte_element_size_in_bits,
        )

    def update(self, **changes: Any) -> "Layout":
        return dataclasses.replace(self, **changes)

    def check_compatible_aval(self, aval_shape: Sequence[int]) -> None:
        if len(self.major_to_minor) != len(aval_shape):
            raise ValueError(
                f"A layout needs an entry for each axis, but major_to_minor is "
                f"{self.major_to_minor} for an array of shape {tuple(aval_shape)}."
            )


LayoutChoice = Layout | AutoLayout | None


@dataclasses.dataclass(frozen=True)
class Format:
    """A layout and a sharding, for `device_put`, `ShapeDtypeStruct` and the shardings of `jit`.

    Args:
        layout: a `Layout`, `Layout.AUTO` for `jit`, or None to ask for no particular one.
        sharding: required with a `Layout`.
    """

    layout: LayoutChoice = None
    sharding: Sharding | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.layout, Layout | AutoLayout | None):
            raise TypeError(
                f"A Format takes a Layout, Layout.AUTO or None, got {self.layout!r:.60}."
            )
        if not isinstance(self.sharding, Sharding | None):
            raise TypeError(f"A Format takes a Sharding or None, got {self.sharding!r:.60}.")
        if isinstance(self.layout, Layout) and self.sharding is None:
            raise ValueError("A Format with a Layout needs a sharding, such as `x.sharding`.")


def split_format(place: Any) -> tuple[LayoutChoice, Any]:
    """The layout that an argument asks for, and the rest of it."""
    return (place.layout, place.sharding) if type(place) is Format else (None, place)


def as_layout(reported: object) -> Layout:
    return Layout(*xla.layout_fields(reported))


def default_layout(shape: Sequence[int], storage: np.dtype, sharding: Sharding) -> Layout:
    device = (sharding._local_devices or sharding._devices)[0]
    return as_layout(device.client.get_default_layout(storage, sharding.shard_shape(shape), device))
