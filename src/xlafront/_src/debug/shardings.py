"""Showing where arrays live."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.effects import Effect
from xlafront._src.core.primitive import Primitive
from xlafront._src.runtime import xla
from xlafront._src.values import tree
from xlafront._src.values.convert import as_array
from xlafront._src.values.mesh import PartitionSpec
from xlafront._src.values.sharding import (
    NamedSharding,
    Sharding,
    sharding_with,
)

_INSPECT = frozenset([Effect("Inspect")])


class _Report:
    """A user's callback. XLA keeps only a pointer to each relay, so they live here."""

    def __init__(self, callback: Callable[[Sharding], Any]) -> None:
        self.callback = callback
        self.relays: list[Any] = []


def _report_now(x: Any, *, report: _Report) -> list[Any]:
    report.callback(x.sharding)
    return []


def _lower(ctx: Emitter, outs: Any, x: Value, *, report: _Report) -> list[Value]:
    mesh = ctx.module.mesh
    if mesh is None:
        report.callback(ctx.module.whole)
    elif ctx.device_count == 1 or ctx.module.manual_axes.issuperset(mesh.axis_names):
        report.callback(NamedSharding(mesh, PartitionSpec()))
    elif ctx.platform != "cpu" or ctx.module.manual_axes:
        raise NotImplementedError(
            f"inspect_array_sharding has no lowering for several {ctx.platform} devices here. "
            "Return the value, and read the compiled function's output_shardings."
        )
    else:

        def relay(chosen: Any) -> None:
            blocks = xla.blocks_of(chosen.to_proto(), x.aval.ndim, ctx.device_count)
            report.callback(sharding_with(blocks, [mesh]))

        report.relays.append(relay)
        pointer = "".join(f"\\{b:02X}" for b in xla.sharding_inspector(relay))
        target = f"call_target_name = {quoted('InspectSharding')}, has_side_effect = true"
        ctx.op("stablehlo.custom_call", [x], [x.aval], f'{target}, backend_config = "{pointer}"')
    return []


inspect_sharding_p: Primitive = Primitive(
    "inspect_sharding",
    infer=lambda x, *, report: [],
    multiple_results=True,
    opaque=True,
    impl=_report_now,
    lower=_lower,
    jvp=lambda xs, _, *, report: (inspect_sharding_p.bind(*xs, report=report), []),
    batch=lambda xs, _, *, report: (inspect_sharding_p.bind(*xs, report=report), []),
    effects=lambda **_: _INSPECT,
)


def inspect_array_sharding(value: Any, *, callback: Callable[[Sharding], Any]) -> None:
    """Report how arrays are laid out, even inside `jit`, where it happens on compiling.

    Args:
        value: a pytree of arrays, which may be traced.
        callback: called with the `Sharding` of each.
    """
    for leaf in tree.leaves(value):
        inspect_sharding_p.bind(as_array(leaf), report=_Report(callback))


def visualize_sharding(
    shape: Sequence[int],
    sharding: Sharding,
    *,
    use_color: bool = True,
    scale: float = 1.0,
    min_width: int = 9,
    max_width: int = 80,
    color_map: Callable[[float], Sequence[float]] | None = None,
) -> None:
    """Print a grid of the devices that hold each block of a vector or a matrix.

    Args:
        shape: of the array, with one axis or two.
        sharding: its layout.
        use_color, color_map: the grid is plain text, unless `use_color` is true and `color_map`
            maps [0, 1] to RGB triples.
        scale, min_width: a cell is `scale * min_width` characters wide.
        max_width: cells shrink to keep the grid within this width, but never below their labels.
    """
    if len(shape) not in (1, 2):
        raise ValueError(f"Only vectors and matrices can be drawn, not the shape {tuple(shape)}.")
    holders = collections.defaultdict(list)
    for device, block in zip(sharding._devices, sharding._blocks(len(shape)), strict=True):
        holders[(0, *block)[-2:]].append(device.id)
    platform = sharding._devices[0].platform.upper()
    labels = {at: f"{platform} {','.join(map(str, sorted(ids)))}" for at, ids in holders.items()}
    rows, columns = (last + 1 for last in max(labels))
    width = min(round(min_width * scale), max_width // columns - 1)
    width = max(width, max(map(len, labels.values())) + 2)

    def cell(row: int, column: int) -> str:
        text = labels[row, column].center(width)
        if not (use_color and color_map):
            return text
        color = color_map((row * columns + column) / len(labels))[:3]
        return f"\x1b[48;2;{';'.join(str(round(255 * part)) for part in color)}m{text}\x1b[0m"

    rule = "+" + ("-" * width + "+") * columns
    lines = ["|" + "".join(cell(i, j) + "|" for j in range(columns)) for i in range(rows)]
    print(rule, *[f"{line}\n{rule}" for line in lines], sep="\n")


def visualize_array_sharding(arr: Any, **kwargs: Any) -> None:
    """Print a grid of the devices that hold each block of an array.

    Args:
        arr: a vector or a matrix, which may be traced.
        **kwargs: the options of `visualize_sharding`.

    Example:
        >>> rows = xf.NamedSharding(xf.make_mesh((2,), ("x",)), xf.P("x"))  # With two CPU devices.
        >>> xf.debug.visualize_array_sharding(xf.device_put(xnp.ones((4, 4)), rows))
        +---------+
        |  CPU 0  |
        +---------+
        |  CPU 1  |
        +---------+
    """
    show = lambda sharding: visualize_sharding(arr.shape, sharding, **kwargs)
    inspect_array_sharding(arr, callback=show)
