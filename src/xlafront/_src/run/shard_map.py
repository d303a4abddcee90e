"""`shard_map` outside `jit`: each operation runs at once, as a `shard_map` of its own."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.control.shard_map import Layout, Region, bind_manual, unsplit
from xlafront._src.core.effects import STATE
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, stage, stage_equation
from xlafront._src.core.trace import Origin, Trace, Tracer, under
from xlafront._src.ops.effects.refs import new_ref_p, unshared_write
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.mesh import PartitionSpec
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import ShapedArray

_bodies: Cache[Any, Closure] = Cache(1024)


class ShardTracer(Tracer):
    """One device's block of `whole`. A value that all devices share is not wrapped."""

    __slots__ = ("layout", "whole")

    def __init__(self, trace: "ShardTrace", aval: ShapedArray, whole: Any, layout: Layout) -> None:
        self.aval, self._trace, self.whole, self.layout = aval, trace, whole, layout

    def _history(self) -> str:
        return " It differs from device to device; reduce it with a collective such as lax.psum."

    def _contents(self) -> np.ndarray | None:
        whole = self.whole
        remote = isinstance(whole, ConcreteArray) and not whole.sharding.is_fully_addressable
        return None if remote or self.aval.kind in "rk" else whole._known()

    def __repr__(self) -> str:
        contents, (mesh, axes, _) = self._contents(), self._trace.region
        if contents is None:
            return f"Traced<{self.aval}> as a block of {self.whole!r}"
        blocks = NamedSharding(mesh, PartitionSpec(*self.layout.dimensions))._blocks(contents.ndim)
        sizes = (1,) * bool(self.layout.stacked) + self.shape
        places = itertools.product(*[range(mesh._count([name])) for name in axes])
        lines = [f"{self.aval} on each device:"]
        for place, position in zip(places, mesh._groups(axes)[0], strict=True):
            index = [
                slice(i * n, (i + 1) * n) for i, n in zip(blocks[position], sizes, strict=True)
            ]
            label = ", ".join(f"{name}={i}" for name, i in zip(axes, place, strict=True)) + ": "
            block = contents[tuple(index)].reshape(self.shape)
            lines.append(label + np.array2string(block, prefix=label))
        return "\n".join(lines)


class ShardTrace(Trace):
    def __init__(self, region: Region, origin: Origin) -> None:
        super().__init__(origin)
        self.region = region

    def join(self, whole: Any, layout: Layout) -> Any:
        if not layout.names:
            return whole
        return ShardTracer(self, self.region.block_type(whole.aval, layout), whole, layout)

    def apply(self, body: Closure, args: Sequence[Any], outs: Sequence[Layout]) -> list[Any]:
        wholes = [x.whole if self.owns(x) else x for x in args]
        ins = [x.layout if self.owns(x) else unsplit(x.aval) for x in args]
        with under(self.parent):
            return bind_manual(self.region, body, wholes, ins, outs)

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        effects = primitive.effects(**params) if primitive.effects else frozenset()
        axes = primitive.named_axes(**params) if primitive.named_axes else frozenset()
        per_device = primitive.holds or effects - STATE or axes & set(self.region.axes)
        if not per_device and not any(map(self.owns, args)):
            return self.parent.process(primitive, args, params)
        avals = [x.aval for x in args]
        if primitive is new_ref_p:  # A `CellTrace` holds the contents; this is only its name.
            with under(self.parent):
                name = new_ref_p.bind(filled(avals[0], 0))
            return ShardTracer(self, primitive.result_type(avals, {}), name, unsplit(name.aval))
        if effects & STATE:
            raise unshared_write(args[-1].layout.names)
        body = _one_equation(primitive, avals, params)
        outs = list(map(self.region.stacking, body.out_avals))
        results = list(map(self.join, self.apply(body, args, outs), outs))
        return primitive.packed(results)


def _one_equation(primitive: Primitive, avals: Sequence[ShapedArray], params: Params) -> Closure:
    if primitive.opaque:
        return stage_equation(primitive, avals, params)
    key = (primitive, local.settings, *avals, *params.items())
    return _bodies.get(key) or _bodies.put(key, stage_equation(primitive, avals, params))


def run_eagerly(
    region: Region,
    fun: Callable[..., Sequence[Any]],
    args: Sequence[Any],
    ins: Sequence[Layout],
    out_layouts: Callable[[Sequence[ShapedArray]], Sequence[Layout]],
    origin: Origin,
) -> list[Any]:
    with region.scope(), ShardTrace(region, origin) as trace:
        blocks, _ = with_cells(lambda: fun(*map(trace.join, args, ins)), [], [])
    avals = [x.aval for x in blocks]
    return trace.apply(stage(lambda *xs: xs, avals), blocks, out_layouts(avals))
