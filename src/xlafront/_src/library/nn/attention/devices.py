"""Dividing attention among the devices of a mesh, by batch and by heads.

An array's *lanes* are its batch axes and its axis of heads, which is second from the end in one
like the query, and third from the end in one like the bias.
"""

import functools
from collections.abc import Callable, Hashable, Sequence

from xlafront._src.backend import spmd
from xlafront._src.backend.annotations import (
    automatic_axes,
    axis_set,
    layout_on,
    takes_constraints,
)
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.library.nn.attention.scores import PER_SCORE
from xlafront._src.ops.shape.broadcasting import unbroadcast
from xlafront._src.values.array import Array
from xlafront._src.values.mesh import AxisNames
from xlafront._src.values.tilings import axes_of
from xlafront._src.values.types import ShapedArray


def lanes_of(name: str, ndim: int) -> list[int]:
    return [*range(ndim - 3), ndim - 3 if name in PER_SCORE else ndim - 2]


def _left_to_xla(ctx: Emitter) -> list[Hashable]:
    mesh = ctx.module.mesh
    return [n for n in automatic_axes(ctx.module) if n in mesh.auto_axes and mesh._count([n]) > 1]


def most_shares(ctx: Emitter, out: ShapedArray) -> int:
    """Among how many devices the scores are split, if the automatic mesh axes all split them."""
    if not takes_constraints(ctx.module):
        return 1
    explicit = out.tiling.mesh._count(sum(out.tiling.axes, ())) if out.tiling else 1
    return explicit * ctx.module.mesh._count(_left_to_xla(ctx))


def split_by_lanes_only(ctx: Emitter, x: Value, name: str) -> Value:
    """Otherwise XLA would gather a split sequence anew at each step of a loop over its blocks."""
    if not takes_constraints(ctx.module):
        return x
    lanes = lanes_of(name, x.aval.ndim)
    axes = [axis_set((), is_open=axis in lanes) for axis in range(x.aval.ndim)]
    return ctx.constrained(x, layout_on(ctx.module, ctx.module.mesh, axes))


def _splits(ctx: Emitter, out: ShapedArray, key: ShapedArray) -> list[AxisNames]:
    """The mesh axes for each of the lanes.

    Only XLA knows what an automatic axis splits, so we go by custom: the last of several splits the
    heads, and the others the batch. A wrong guess costs an exchange of the operands and results.
    """
    mesh, free = ctx.module.mesh, automatic_axes(ctx.module)
    lanes = lanes_of("key", key.ndim)
    splits: list[AxisNames] = [() for _ in lanes]

    def place(name: Hashable, candidates: Sequence[int]) -> None:
        for i in candidates:
            if key.shape[lanes[i]] % mesh._count([*splits[i], name]) == 0:
                splits[i] += (name,)
                return

    for i, axis in enumerate(lanes):
        for name in axes_of(out.tiling, out.ndim)[axis]:
            if name in free and name not in mesh.auto_axes:
                place(name, [i])
    automatic, order = _left_to_xla(ctx), range(len(lanes))
    for name in automatic:
        is_for_heads = name == automatic[-1] and len(mesh.axis_names) > 1
        place(name, order[::-1] if is_for_heads else order)
    return splits


def on_each_device(
    ctx: Emitter,
    fun: Callable[..., list[Array]],
    out: ShapedArray,
    args: Sequence[tuple[str, Value]],
    results: Sequence[tuple[str, ShapedArray]],
) -> list[Value]:
    """Lower `fun` for each device's share of the lanes, since XLA cannot partition a kernel.

    Args:
        out: the type of attention's result.
        args, results: each with the name of the operand that it is like. The key comes second.
    """
    if not takes_constraints(ctx.module):
        return list(ctx.call(fun, *[x for _, x in args]))
    mesh, splits = ctx.module.mesh, _splits(ctx, out, args[1][1].aval)

    def by_axis(name: str) -> list[AxisNames]:
        found = dict(zip(lanes_of(name, out.ndim), splits, strict=True))
        return [found.get(axis, ()) for axis in range(out.ndim)]

    def operand(name: str, x: Value) -> tuple[Value, list[AxisNames], ShapedArray]:
        sizes = x.aval.shape
        axes = [names if size > 1 else () for names, size in zip(by_axis(name), sizes, strict=True)]
        share = [size // mesh._count(names) for names, size in zip(axes, sizes, strict=True)]
        return x, axes, ShapedArray(tuple(share), x.aval.dtype)

    def result(name: str, aval: ShapedArray) -> tuple[ShapedArray, list[AxisNames]]:
        """Each device has a term of the cotangent of a bias that they share. Those are stacked."""
        sizes = map(max, aval.shape, map(mesh._count, by_axis(name)))
        return ShapedArray(tuple(sizes), aval.dtype), by_axis(name)

    stacked = spmd.manual_region(
        ctx,
        mesh,
        automatic_axes(ctx.module),
        [operand(*pair) for pair in args],
        [result(*pair) for pair in results],
        functools.partial(ctx.call, fun),
        ordered=False,
    )
    pairs = zip(stacked, results, strict=True)
    return [ctx.call(unbroadcast, x, shape=aval.shape) for x, (_, aval) in pairs]
