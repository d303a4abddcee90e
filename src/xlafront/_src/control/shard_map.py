"""The primitive behind `shard_map`: a jaxpr that each device runs on its own blocks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.host import emit_barrier
from xlafront._src.base.config import local, override
from xlafront._src.base.lists import Mask, cut, drop, keep, merge, spread
from xlafront._src.core.check import check_operands
from xlafront._src.core.effects import HOST
from xlafront._src.core.jaxpr import Eqn, Jaxpr, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.ops.parallel.collective_functions import psum
from xlafront._src.ops.shape.shapes import move_axis, past
from xlafront._src.ops.shape.slicing import inserted
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, batch_jaxpr
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.discharge import bind_stateless, ref_use
from xlafront._src.transforms.guard import guard_jaxpr
from xlafront._src.transforms.jvp import jvp_jaxpr, nonzero, unpack_jvp
from xlafront._src.transforms.masks.crossing import Slot, Slots, fill, strong_slots
from xlafront._src.transforms.masks.masked import unmasked
from xlafront._src.transforms.replay import Policy, replay_jaxpr
from xlafront._src.transforms.split import Router, split_jaxpr
from xlafront._src.transforms.transpose import linear_mask
from xlafront._src.transforms.transpose_bodies import (
    Given,
    transpose_jaxpr,
    unflattened,
    wanted_masks,
    with_slots,
)
from xlafront._src.transforms.wide import type_of
from xlafront._src.values.mesh import AxisNames, AxisType, BaseMesh, Mesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.tilings import axes_of, tiling_for
from xlafront._src.values.types import ShapedArray, with_tiling, without_axis


class Layout(NamedTuple):
    """How the devices' blocks make up a whole array.

    Attributes:
        splits: per axis of a block, the mesh axes along which blocks are joined.
        stacked: the mesh axes along which they are stacked, on a new leading axis.
    """

    splits: tuple[AxisNames, ...]
    stacked: AxisNames = ()

    @property
    def dimensions(self) -> tuple[AxisNames, ...]:
        """The mesh axes that split each axis of the whole array."""
        return (self.stacked, *self.splits) if self.stacked else self.splits

    @property
    def names(self) -> AxisNames:
        return sum(self.splits, self.stacked)

    def __repr__(self) -> str:
        return repr(self.dimensions)


def unsplit(aval: ShapedArray) -> Layout:
    return Layout(((),) * aval.ndim)


class Region(NamedTuple):
    """The mesh axes that one `shard_map` handles by hand. If `checked`, types track variance."""

    mesh: BaseMesh
    axes: AxisNames
    checked: bool

    def scope(self) -> Any:
        """Context manager that binds the axis names. Custom rules are traced late, and may use
        collectives, so every transformation of the body runs inside it.
        """
        settings = local.settings
        outer = settings.mesh if settings.mesh and settings.mesh.manual_axes else self.mesh
        others = [pair for pair in settings.axis_sizes if pair[0] not in self.axes]
        return override(
            mesh=outer.update_axis_types(dict.fromkeys(self.axes, AxisType.Manual)),
            axis_sizes=(*others, *[(name, self.mesh._count([name])) for name in self.axes]),
            checked_axes=settings.checked_axes.union(self.axes if self.checked else ()),
        )

    def block_type(self, whole: ShapedArray, layout: Layout) -> ShapedArray:
        sizes = zip(whole.shape[bool(layout.stacked) :], layout.splits, strict=True)
        shape = tuple([size // self.mesh._count(names) for size, names in sizes])
        block = whole.update(shape, vma=whole.vma.union(layout.names if self.checked else ()))
        if whole.tiling is None:
            return block
        mesh = whole.tiling.mesh.update_axis_types(dict.fromkeys(self.axes, AxisType.Manual))
        return with_tiling(
            block, tiling_for(mesh, whole.tiling.axes[bool(layout.stacked) :], shape)
        )

    def whole_type(self, block: ShapedArray, layout: Layout) -> ShapedArray:
        sizes = zip(_padded(block, layout).shape, layout.dimensions, strict=True)
        shape = tuple([size * self.mesh._count(names) for size, names in sizes])
        whole = block.update(shape, vma=block.vma.difference(self.axes))
        inner = [()] * bool(layout.stacked) + list(axes_of(block.tiling, block.ndim))
        axes = [
            (*outer, *[n for n in names if n not in self.axes])
            for outer, names in zip(layout.dimensions, inner, strict=True)
        ]
        return with_tiling(whole, tiling_for(self.mesh, axes, shape))

    def stacking(self, block: ShapedArray) -> Layout:
        """The layout that keeps every device's value, whatever it is."""
        names = [name for name in self.axes if name in block.vma or not self.checked]
        return Layout(((),) * block.ndim, tuple(names))

    def copied_along(self, layout: Layout) -> AxisNames:
        return tuple([name for name in self.axes if name not in layout.names])


def _padded(block: ShapedArray, layout: Layout) -> ShapedArray:
    return block.update((1, *block.shape)) if layout.stacked else block


def bind_manual(
    region: Region, body: Closure, args: Sequence[Any], ins: Sequence[Any], outs: Sequence[Any]
) -> list[Any]:
    """Apply `body` to the blocks of `args`. Every device gets the whole of what it captured."""
    ins = (*[unsplit(x.aval) for x in body.consts], *ins)

    def bind(jaxprs: Sequence[Jaxpr], operands: list[Any]) -> list[Any]:
        (jaxpr,), read, written = jaxprs, [], []
        if jaxpr is not body.jaxpr:  # The contents of refs follow the operands and the results.
            read, written = (keep(ins, mask) for mask in ref_use(body.jaxpr))
        layouts = {"in_layouts": (*ins, *read), "out_layouts": (*outs, *written)}
        return shard_map_p.bind(*operands, jaxpr=jaxpr, region=region, **layouts)

    return bind_stateless(bind, [body.jaxpr], [*body.consts, *args])


def _infer(
    *avals: ShapedArray, jaxpr: Jaxpr, region: Region, in_layouts: Any, out_layouts: Any
) -> list[ShapedArray]:
    check_operands("shard_map", jaxpr.in_avals, list(map(region.block_type, avals, in_layouts)))
    return list(map(region.whole_type, jaxpr.out_avals, out_layouts))


def result_shardings(params: Params) -> tuple[NamedSharding | None, ...]:
    """What to ask of XLA for the results of a `shard_map` that is compiled on its own."""
    mesh, axes, _ = params["region"]

    def spelt_out(layout: Layout) -> NamedSharding | None:
        """What XLA reports of a result's sharding leaves out the mesh axes of size one."""
        if all(mesh._count([name]) > 1 for name in layout.names):
            return None
        last = max(i for i, names in enumerate(layout.dimensions) if names)
        return NamedSharding(mesh, PartitionSpec(*layout.dimensions[: last + 1]))

    # Along an axis that is not manual, XLA chooses.
    is_settled = isinstance(mesh, Mesh) and len(axes) == len(mesh.auto_axes) == len(mesh.axis_names)
    return tuple(map(spelt_out, params["out_layouts"])) if is_settled else ()


def _lower(
    ctx: Emitter,
    outs: Sequence[ShapedArray],
    *args: Value,
    jaxpr: Jaxpr,
    region: Region,
    in_layouts: Sequence[Layout],
    out_layouts: Sequence[Layout],
) -> list[Value]:
    def reshaped(x: Value, aval: ShapedArray) -> Value:
        return x if x.aval.mlir == aval.mlir else ctx.reshape(x, aval)

    def body(*blocks: Value) -> list[Value]:
        if HOST in jaxpr.effects:
            emit_barrier(ctx, region.axes)
        results = ctx.inline(jaxpr, list(map(reshaped, blocks, jaxpr.in_avals)))
        if HOST in jaxpr.effects:
            emit_barrier(ctx, region.axes)
        return list(map(reshaped, results, map(_padded, jaxpr.out_avals, out_layouts)))

    operands = [
        (x, layout.dimensions if aval.kind != "r" else (), _padded(aval, layout))
        for x, layout, aval in zip(args, in_layouts, jaxpr.in_avals, strict=True)
    ]
    results = [(aval, layout.dimensions) for aval, layout in zip(outs, out_layouts, strict=True)]
    ordered = bool(jaxpr.effects)
    return spmd.manual_region(ctx, region.mesh, region.axes, operands, results, body, ordered)


def _unpacked(params: Params) -> tuple[Jaxpr, Region, list[Layout], list[Layout]]:
    return params["jaxpr"], params["region"], [*params["in_layouts"]], [*params["out_layouts"]]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    (jaxpr, region, ins, outs), mask = _unpacked(params), nonzero(tangents)
    with region.scope():
        body, nonzero_out = jvp_jaxpr(jaxpr, mask, None)
    ins, outs = ins + keep(ins, mask), outs + keep(outs, nonzero_out)
    results = bind_manual(region, body, [*primals, *keep(tangents, mask)], ins, outs)
    return unpack_jvp(results, nonzero_out)


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    (jaxpr, region, ins, outs), late_in = _unpacked(params), router.late(args)
    with region.scope():
        halves = split_jaxpr(jaxpr, late_in, None, router.hoisting)
    early, early_args, early_ins = halves.early, drop(args, late_in), drop(ins, late_in)
    layouts = drop(outs, halves.late_out)
    layouts += map(region.stacking, early.out_avals[len(layouts) :])
    results = []
    if layouts or early.jaxpr.effects:
        results = bind_manual(region, early, early_args, early_ins, layouts)
    early_outs, residuals = halves.unpack(early_args, results)
    late_params = params | {
        "jaxpr": halves.late,
        "in_layouts": (*halves.unpack(early_ins, layouts)[1], *keep(ins, late_in)),
        "out_layouts": tuple(keep(outs, halves.late_out)),
    }
    late_outs = router.append(shard_map_p, [*residuals, *keep(args, late_in)], late_params)
    return merge(halves.late_out, late_outs, early_outs)


@memoized
def _with_sums(jaxpr: Jaxpr, axes: tuple[AxisNames, ...]) -> Jaxpr:
    """Each output summed over its entry of `axes`. A mask holds where that of any device does."""
    total = lambda x, names: psum(x, names) > 0 if x.aval.kind == "b" else psum(x, names)
    return stage(lambda *xs: list(map(total, Closure(jaxpr)(*xs), axes)), jaxpr.in_avals).jaxpr


def _with_splits(slots: Iterable[Slot], layout: Layout) -> Slots:
    """A mask is laid out as its cotangent is, so it has the whole length of each split axis."""
    split = {axis for axis, names in enumerate(layout.splits) if names}
    return tuple(sorted({Slot(tuple(sorted(split.union(axes))), cause) for axes, cause in slots}))


def _block_slots(ct: Any, layout: Layout) -> Slots:
    extra = bool(layout.stacked)
    in_block = lambda axes: tuple([axis - extra for axis in axes if axis >= extra])
    return _with_splits([Slot(in_block(axes), cause) for axes, cause in strong_slots(ct)], layout)


def _whole_slots(slots: Slots, layout: Layout) -> Slots:
    if not layout.stacked:
        return slots
    return tuple([Slot((0, *past(axes, 0)), cause) for axes, cause in slots])


def _repeated(layouts: Sequence[Layout], slots: Sequence[Slots]) -> list[Layout]:
    """Each cotangent's layout, and the same again for each array of its mask."""
    return [x for x, own in zip(layouts, slots, strict=True) for _ in range(1 + len(own))]


def _transpose(cts: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
    (jaxpr, region, ins, outs), linear, given = _unpacked(params), linear_mask(args), nonzero(cts)
    cts, outs = keep(cts, given), keep(outs, given)
    types = list(map(region.block_type, map(type_of, cts), outs))
    entering = list(map(_block_slots, cts, outs))
    # Without types to say where copies are made, each copy of an output takes a share of its
    # cotangent, and the copies of an input add theirs up at the end.
    copied = lambda layout: () if region.checked else region.copied_along(layout)
    with region.scope():
        cotangents = tuple(spread(given, map(Given, types, entering)))
        transposed = transpose_jaxpr(jaxpr, linear, cotangents, None, wanted_masks(args))
        wanted = keep(ins, transposed.nonzero)
        leaving = tuple(map(_with_splits, transposed.slots, wanted))
        body, wanted = with_slots(transposed, leaving), _repeated(wanted, leaving)
        if not region.checked:
            body = Closure(_with_sums(body.jaxpr, tuple(map(copied, wanted))), body.consts)
    operands = drop(args, linear)
    for ct, layout, slots in zip(cts, outs, entering, strict=True):
        value, count = unmasked(ct), region.mesh._count(copied(layout))
        operands += [value / count if count > 1 else value, *fill(ct, _whole_slots(slots, layout))]
    layouts = drop(ins, linear) + _repeated(outs, entering)
    results = bind_manual(region, body, operands, layouts, wanted)
    return spread(transposed.nonzero, unflattened(results, leaving))


def _batch(axis: Axis, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
    jaxpr, region, ins, outs = _unpacked(params)

    def widened(layout: Layout, dim: int | None) -> Layout:
        return layout if dim is None else layout._replace(splits=inserted(layout.splits, dim, ()))

    def with_lanes_split(x: Any, dim: int | None) -> Any:
        """Split the lanes again as they came, unless `out_specs` has a use for those mesh axes."""
        if dim is None or axis.tiling is None:
            return x
        lane = without_axis(x.aval, dim)
        taken = set().union(*axes_of(lane.tiling, lane.ndim))
        return axis.tiled(x, dim, lane) if taken.isdisjoint(*axis.tiling.axes) else x

    args, block_dims = list(args), list(dims)
    for i, (dim, layout) in enumerate(zip(dims, ins, strict=True)):
        if dim is not None and layout.stacked:  # The stacking axis stays in front.
            args[i], block_dims[i] = move_axis(args[i], dim, dim or 1), max(dim - 1, 0)
    if axis.name in region.axes:
        # In the body, the mesh axis hides the `vmap` axis of the same name.
        axis = axis._replace(name=None)
    with region.scope():
        body, out_dims = batch_jaxpr(jaxpr, axis, tuple(block_dims), None)
    ins, outs = list(map(widened, ins, block_dims)), list(map(widened, outs, out_dims))
    pairs = zip(out_dims, outs, strict=True)
    out_dims = tuple([dim if dim is None else dim + bool(out.stacked) for dim, out in pairs])
    results = bind_manual(region, body, args, ins, outs)
    return list(map(with_lanes_split, results, out_dims)), out_dims


def _dce(eqn: Eqn, used_out: Mask) -> Eqn:
    before, _, ins, outs = _unpacked(eqn.params)
    jaxpr, used_in = dce(before, used_out)
    if jaxpr is before:
        return eqn
    layouts = {"in_layouts": tuple(keep(ins, used_in)), "out_layouts": tuple(keep(outs, used_out))}
    invars, outvars = keep(eqn.invars, used_in), keep(eqn.outvars, used_out)
    return Eqn(shard_map_p, invars, outvars, eqn.params | layouts | {"jaxpr": jaxpr}, eqn.source)


def _guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
    jaxpr, region, ins, outs = _unpacked(params)
    with region.scope():
        body = guard_jaxpr(jaxpr, mask.aval.vma)
    return bind_manual(region, body, [mask, *args], [unsplit(mask.aval), *ins], outs)


def _replay(args: Sequence[Any], params: Params, policy: Policy) -> tuple[Any, Any, Callable]:
    jaxpr, region, ins, outs = _unpacked(params)
    with region.scope():
        record, again = map(Closure, replay_jaxpr(jaxpr, policy))
    kept = list(map(region.stacking, record.out_avals[len(outs) :]))
    results, saved = cut(bind_manual(region, record, args, ins, outs + kept), len(outs))
    return results, saved, lambda xs, ys: bind_manual(region, again, [*xs, *ys], ins + kept, outs)


shard_map_p: Primitive = Primitive(
    "shard_map",
    infer=_infer,
    multiple_results=True,
    holds=Holds.REGION,
    lower=_lower,
    jvp=_jvp,
    split=_split,
    transpose=_transpose,
    takes_masks=True,
    on_batch=axis_aware(lambda: shard_map_p, _batch),
    dce=_dce,
    guard=_guard,
    passes_guard_on=True,
    replay=_replay,
    effects=inner_effects,
    placement=lambda *, region, **_: region.mesh,
)
