"""Shardy's annotations, which tell XLA's partitioner where values live."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.annotations import (
    automatic_axes,
    axis_set,
    is_partitioned,
    layout_on,
    layout_text,
    mesh_symbol,
    takes_constraints,
)
from xlafront._src.backend.emit import TOKEN, Emitter, Value, names, types
from xlafront._src.backend.module import Module
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.mesh import AxisNames, BaseMesh
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.types import INDEX, ShapedArray

# A channel is what makes a collective span partitions. Collectives may all share one.
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"


def rank(aval: Any) -> int:
    """The number of axes in StableHLO, where tokens and refs have none."""
    return 0 if aval is TOKEN or aval.kind == "r" else aval.ndim


def on_first_device(module: Module, result_count: int) -> str:
    """The attribute that makes an operation run once, on whole values."""
    entry = f"<{mesh_symbol(module, '<[], device_ids=[0]>')}, []>"
    return f"sdy.sharding = #sdy.sharding_per_value<[{', '.join([entry] * (result_count or 1))}]>"


def constrain(ctx: Emitter, x: Value, sharding: NamedSharding) -> Value:
    if not takes_constraints(ctx.module):
        return x
    return ctx.constrained(x, layout_text(ctx.module, sharding, x.aval.ndim))


def manual_region(
    ctx: Emitter,
    mesh: BaseMesh,
    axes: AxisNames,
    operands: Sequence[tuple[Value, Sequence[AxisNames], Any]],
    results: Sequence[tuple[Any, Sequence[AxisNames]]],
    body: Callable[..., Sequence[Value]],
    ordered: bool,
) -> list[Value]:
    """Emit `body` as the program of each device along `axes`.

    Args:
        operands: each value, the mesh axes that split each of its axes, and its block's type.
        results: the type of each whole result, and the mesh axes that split each of its axes.
        ordered: the body has effects, so the token passes through it.
    """
    module = ctx.module
    if not module.partitions_the_rest:
        raise NotImplementedError("Nested shard_maps with effects need jaxlib 0.11 or later.")
    if ordered:
        operands, results = [*operands, (ctx.token, (), TOKEN)], [*results, (TOKEN, ())]

    def per_device(*blocks: Value) -> list[Value]:
        if not ordered:
            return list(body(*blocks))
        ctx.token = blocks[-1]
        return [*body(*blocks[:-1]), ctx.token]

    outer = module.mesh, module.manual_axes
    module.mesh, module.manual_axes = mesh, module.manual_axes.union(axes)
    is_partial = ctx.device_count > 1 and automatic_axes(module)
    if ordered and is_partial and not xla.TOKENS_CROSS_PARTLY_MANUAL_REGIONS:
        axes, module.partitions_the_rest = (*axes, *automatic_axes(module)), False
    is_open = is_partitioned(module)
    if ctx.device_count == 1:
        values = per_device(*[x for x, _, _ in operands])
    else:
        blocks = [block for _, _, block in operands]
        region, hidden = ctx.isolated_region(blocks, per_device, "sdy.return")
        operands = [*operands, *[(x, (), x.aval) for x in hidden]]

        def layouts(splits: Sequence[Sequence[AxisNames]]) -> str:
            texts = [layout_on(module, mesh, [axis_set(a, is_open) for a in s]) for s in splits]
            return f"#sdy.sharding_per_value<[{', '.join(texts)}]>"

        manual = axis_set([name for name in mesh.axis_names if name in axes])
        inputs, outputs = [x for x, _, _ in operands], [aval for aval, _ in results]
        values = ctx.emit_many(
            f'"sdy.manual_computation"({names(inputs)}) <{{'
            f"in_shardings = {layouts([split for _, split, _ in operands])}, "
            f"out_shardings = {layouts([split for _, split in results])}, "
            f"manual_axes = #sdy<manual_axes{manual}>}}> ({region}) : "
            f"({types(inputs)}) -> ({types(outputs)})",
            outputs,
        )
    module.mesh, module.manual_axes = outer
    module.partitions_the_rest = True
    if ordered:
        ctx.token = values.pop()
    return values


def fully_manual(
    ctx: Emitter,
    operands: Sequence[Value],
    results: Sequence[Any],
    body: Callable[..., Sequence[Value]],
    ordered: bool = False,
) -> list[Value]:
    """Inside a manual region, emit `body` out of the partitioner's reach, on whole blocks."""
    if not is_partitioned(ctx.module):
        return list(body(*operands))
    rest = automatic_axes(ctx.module)
    whole = lambda aval: [()] * rank(aval)
    inputs = [(x, whole(x.aval), x.aval) for x in operands]
    outputs = [(aval, whole(aval)) for aval in results]
    return manual_region(ctx, ctx.module.mesh, rest, inputs, outputs, body, ordered)


def split_by_batch(ctx: Emitter, operands: Sequence[Any], results: Sequence[Any], rank: int) -> str:
    """The attributes that let a custom call be partitioned along its first `rank` axes."""
    if ctx.device_count == 1 or not rank:
        return ""
    sizes = list(operands[0].shape[:rank])
    factor = lambda n: "ijklmnopqrstuvwxyz"[n] if n < 18 else f"z_{n - 17}"

    def factors(aval: ShapedArray) -> str:
        own = range(len(sizes), len(sizes) + aval.ndim - rank)
        sizes.extend(aval.shape[rank:])
        return f"[{', '.join(map(factor, [*range(rank), *own]))}]"

    rule = "->".join([f"({', '.join(map(factors, avals))})" for avals in (operands, results)])
    table = ", ".join([f"{factor(n)}={size}" for n, size in enumerate(sizes)])
    return (
        f'mhlo.frontend_attributes = {{num_batch_dims = "{rank}"}}, '
        f"sdy.sharding_rule = #sdy.op_sharding_rule<{rule} {{{table}}}, custom>"
    )


def table_attribute(name: str, table: np.ndarray) -> str:
    rows, columns = table.shape
    contents = json.dumps(table.tolist()) if table.size else ""
    return f"{name} = dense<{contents}> : tensor<{rows}x{columns}xi64>"


def replica_groups(groups: np.ndarray, global_ids: bool = True) -> str:
    """The attributes of a collective among each row of device positions."""
    text = f"{CHANNEL}, {table_attribute('replica_groups', groups)}"
    return f"{text}, use_global_device_ids" if global_ids else text


def all_reduce(ctx: Emitter, x: Value, groups: np.ndarray, combiner: str) -> Value:
    if groups.shape[1] == 1:
        return x
    region = combining_region(ctx, x.aval, combiner)
    return ctx.op("stablehlo.all_reduce", [x], x.aval, replica_groups(groups), [region])


def combining_region(ctx: Emitter, aval: ShapedArray, combiner: str) -> str:
    scalar = aval.update(())
    return ctx.region([scalar] * 2, lambda *xs: [ctx.op(f"stablehlo.{combiner}", xs, scalar)])


def device_index(ctx: Emitter, axes: AxisNames) -> Value:
    """This device's position along some manual axes."""
    mesh = ctx.module.mesh
    if mesh._count(axes) == 1:
        return ctx.constant(0, INDEX)

    def body() -> list[Value]:
        partition = ctx.op("stablehlo.partition_id", [], INDEX.update(dtype=dtypes.uint32))
        position = ctx.convert(partition, INDEX.dtype)
        apply = lambda op, x, n: ctx.op(f"stablehlo.{op}", [x, ctx.constant(n, INDEX)], INDEX)
        index = ctx.constant(0, INDEX)
        for name in axes:
            stride = mesh._count(mesh.axis_names[mesh.axis_names.index(name) + 1 :])
            size = mesh._count([name])
            along = apply("remainder", apply("divide", position, stride), size)
            index = ctx.op("stablehlo.add", [apply("multiply", index, size), along], INDEX)
        return [index]

    return fully_manual(ctx, [], [INDEX], body)[0]
