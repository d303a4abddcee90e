"""JAX's pairs of a memory layout and a sharding. Here the layout is always the device's own."""

import dataclasses
import functools
from typing import Any

import xlafront
from xlafront._src.values import tree
from xlafront._src.values.sharding import Sharding


@dataclasses.dataclass(frozen=True)
class Format:
    """A sharding for `device_put`. The `layout` must be None, which stands for the default."""

    layout: None = None
    sharding: Sharding | None = None

    def __post_init__(self) -> None:
        if self.layout is not None:
            raise TypeError(f"xlafront has only the default layout, None; got {self.layout!r:.60}.")
        if not isinstance(self.sharding, Sharding | None):
            raise TypeError(f"A Format takes a Sharding or None, got {self.sharding!r:.60}.")


@functools.wraps(xlafront.device_put)
def device_put(x: Any, device: Any = None, **options: Any) -> Any:
    leaves, treedef = tree.flatten(device)
    if any(isinstance(leaf, Format) for leaf in leaves):
        device = treedef.unflatten([f.sharding if isinstance(f, Format) else f for f in leaves])
    return xlafront.device_put(x, device, **options)
