"""The layouts of a program's parameters and results: asking XLA, and reading its answer."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from xlafront._src.backend.request import Request
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.forms import Form, layout_of
from xlafront._src.values.layouts import Layout, LayoutChoice, as_layout, default_layout
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray


class Layouts(NamedTuple):
    """None, or a missing entry, stands for the default."""

    inputs: Sequence[LayoutChoice]
    outputs: Sequence[LayoutChoice]


def asked_layouts(request: Request, forms: Sequence[Form]) -> Layouts | None:
    """A parameter about which nothing is said takes its operand as it is. None if none has one."""
    own = list(map(layout_of, forms))
    if not (request.in_layouts or request.out_layouts or any(own)):
        return None
    pairs = itertools.zip_longest(request.in_layouts, own)
    return Layouts([asked or found for asked, found in pairs], request.out_layouts)


def check_layout(layout: Layout, aval: ShapedArray, platform: str) -> None:
    layout.check_compatible_aval(aval.shape)
    if layout.tiling and platform != "tpu":
        raise NotImplementedError(
            f"Only a TPU stores arrays in tiles; got {layout} for {platform}."
        )


def with_layouts(
    attributes: Sequence[str],
    layouts: Sequence[LayoutChoice],
    avals: Sequence[ShapedArray],
    platform: str,
) -> list[str]:
    """The attributes of parameters or results, with their layouts added."""

    def mode(layout: LayoutChoice, aval: ShapedArray) -> str:
        if not isinstance(layout, Layout):
            return "auto"
        check_layout(layout, aval, platform)
        bits = layout.sub_byte_element_size_in_bits
        if not bits and layout.tiling and aval.dtype in dtypes.NARROW_INTS:
            bits = dtypes.bit_width(aval.dtype)
        return xla.layout_text(layout.major_to_minor, layout.tiling or (), bits)

    found = list(attributes)
    for i, (layout, aval) in enumerate(zip(layouts, avals, strict=False)):
        if layout is not None and aval.kind != "r":
            added = f'mhlo.layout_mode = "{mode(layout, aval)}"'
            found[i] = f"{found[i]}, {added}" if found[i] else added
    return found


def unusual_layouts(
    reported: Sequence[object], avals: Sequence[ShapedArray], shardings: Sequence[Sharding]
) -> list[Layout | None]:
    """The layouts that XLA reports, as forms hold them."""
    found: list[Layout | None] = []
    for layout, aval, sharding in zip(map(as_layout, reported), avals, shardings, strict=False):
        is_usual = aval.kind == "r" or layout == default_layout(aval.shape, aval.storage, sharding)
        found.append(None if is_usual else layout)
    return found
