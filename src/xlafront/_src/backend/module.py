"""What a StableHLO module is written for, and what its functions share while it is written."""

import collections
import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

from xlafront._src.base.source import Source
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.runtime.xla_artifacts import Loader
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import INDEX, ShapedArray


@dataclasses.dataclass(frozen=True)
class Target:
    """What a program is lowered for. It names no device.

    Attributes:
        lowerings: tried before a primitive's own rule. One that returns None declines.
        spare_bytes, spare_seconds: the memory and the compile time that `lowerings` may add.
        is_portable: another XLA will compile it, so nothing may make up for this one's faults.
    """

    platform: str
    device_count: int
    lowerings: Mapping[Primitive, Rule] = dataclasses.field(default_factory=dict)
    spare_bytes: int = 0
    spare_seconds: float = 0
    is_portable: bool = False


class Module:
    """What the functions of one StableHLO module share.

    Attributes:
        whole: the sharding of a value that is not split.
        flattens_calls: arrays cross the calls that XLA keeps as vectors. XLA ends the process if
            such a call and its function choose different layouts, as they do near a kernel's
            column-major array.
        sources: after each equation, the number of values so far, its primitive and its location.
            An entry without a primitive covers what an equation emitted before its body.
        host_call: the location of an operation that calls the host.
        mesh, manual_axes: the mesh in use, and its axes that enclosing `shard_map`s have taken.
        partitions_the_rest: if not, values are whole along the other axes.
        inlined: the bodies of checkpoints that have been written in place.
        operations: how often each operation was emitted in generic syntax.
        kernels: the targets of its custom calls.
        imports: the functions that it only declares, each with a way to load it.
        kept_calls: the attributes of the calls that XLA may not inline.
        largest: the type of its value with the most elements.
    """

    def __init__(self, target: Target, whole: Sharding, flattens_calls: bool) -> None:
        self.target, self.whole, self.flattens_calls = target, whole, flattens_calls
        self.spare_bytes, self.spare_seconds = target.spare_bytes, target.spare_seconds
        self.declarations: list[str] = []
        self.symbols: dict[Hashable, Any] = {}
        self.staged: dict[Hashable, Any] = {}
        self.inlined: set[Hashable] = set()
        self.callbacks: list[Any] = []
        self.host_call: Source | None = None
        self.count = 0
        self.sources: list[tuple[int, Primitive | None, Source | None]] = []
        self.mesh: Any = getattr(whole, "mesh", None)
        self.manual_axes: frozenset[Hashable] = frozenset()
        self.partitions_the_rest = True
        self.operations: collections.Counter[str] = collections.Counter()
        self.kernels: set[str] = set()
        self.imports: dict[str, Loader] = {}
        self.kept_calls: set[str] = set()
        self.has_other_layouts = self.has_grouped_convolution = False
        self.largest: ShapedArray = INDEX
