"""The StableHLO modules with which `moving.py` cuts, joins and reorders the blocks of an array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import i64_array
from xlafront._src.values.types import Shape, ShapedArray


def _module(name: str, inputs: Sequence[str], body: Sequence[str], outputs: dict[str, str]) -> str:
    """`inputs` are the types of %x0, %x1 and so on. `outputs` has each result's name and type."""
    parameters = ", ".join(f"%x{i}: {kind}" for i, kind in enumerate(inputs))
    kinds = ", ".join(outputs.values())
    header = f"module @{name} {{ func.func public @main({parameters}) -> ({kinds}) {{"
    return "\n".join([header, *body, f"return {', '.join(outputs)} : {kinds}", "}}"])


def cutting(block: ShapedArray, tile: ShapedArray, places: Sequence[tuple[int, ...]]) -> str:
    """From a block to its tiles at these places."""
    body = []
    for number, place in enumerate(places):
        starts = np.multiply(place, tile.shape)
        body.append(
            f'%t{number} = "stablehlo.slice"(%x0) {{start_indices = {i64_array(starts.tolist())}, '
            f"limit_indices = {i64_array((starts + tile.shape).tolist())}, "
            f"strides = {i64_array([1] * tile.ndim)}}} : ({block.mlir}) -> {tile.mlir}"
        )
    return _module("cut", [block.mlir], body, {f"%t{i}": tile.mlir for i in range(len(places))})


def joining(tile: ShapedArray, counts: Shape) -> str:
    """From a grid of tiles, in row-major order, to the block that they make."""
    parts, part = [f"%x{i}" for i in range(math.prod(counts))], tile
    body: list[str] = []
    for axis, count in reversed(list(enumerate(counts))):
        if count == 1:
            continue
        longer = part.update(tuple(n * count if i == axis else n for i, n in enumerate(part.shape)))
        rows = [parts[start : start + count] for start in range(0, len(parts), count)]
        parts = [f"%j{len(body) + i}" for i in range(len(rows))]
        body += [
            f"{name} = stablehlo.concatenate {', '.join(row)}, dim = {axis} : "
            f"({', '.join([part.mlir] * count)}) -> {longer.mlir}"
            for name, row in zip(parts, rows, strict=True)
        ]
        part = longer
    return _module("join", [tile.mlir] * math.prod(counts), body, {parts[0]: part.mlir})


def _layout(sharding: Any, ndim: int, symbol: str, devices: Sequence[Any]) -> tuple[str, str]:
    """The declaration of a sharding's mesh in a program on `devices`, and the sharding in it."""
    quoted = {name: f'"a{axis}"' for axis, name in enumerate(sharding.mesh.axis_names)}
    axes = ", ".join(f"{quoted[name]}={size}" for name, size in sharding.mesh.shape_tuple)
    position = {device: i for i, device in enumerate(devices)}
    ids = [position[device] for device in sharding._devices]
    order = f", device_ids={ids}" if ids != sorted(ids) else ""
    splits = ["{" + ", ".join(quoted[name] for name in g) + "}" for g in sharding._axes(ndim)]
    attribute = f"{{sdy.sharding = #sdy.sharding<{symbol}, [{', '.join(splits)}]>}}"
    return f"sdy.mesh {symbol} = <[{axes}]{order}>", attribute


def reordering(aval: ShapedArray, source: Any, target: Any) -> str:
    """From one `NamedSharding` to another with the same devices, in whose order it runs."""
    old_mesh, old = _layout(source, aval.ndim, "@old", target._devices)
    new_mesh, new = _layout(target, aval.ndim, "@new", target._devices)
    return f"""module @reorder attributes {{mhlo.num_partitions = {target.num_devices} : i32}} {{
      {old_mesh}
      {new_mesh}
      func.func public @main(%x: {aval.mlir} {old}) -> ({aval.mlir} {new}) {{
        return %x : {aval.mlir}
    }}}}"""
