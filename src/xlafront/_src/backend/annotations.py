"""Shardings as Shardy spells them."""

import functools
from collections.abc import Hashable, Sequence

from xlafront._src.backend.module import Module
from xlafront._src.values.mesh import UNCONSTRAINED, AxisNames, BaseMesh
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.tilings import Tiling, as_constraint


@functools.lru_cache(1024)
def quoted(text: str) -> str:
    """An MLIR string, whose escapes are bytes in hexadecimal."""
    plain = lambda byte: 32 <= byte < 127 and byte not in b'"\\'
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if plain(byte) else f"\\{byte:02X}" for byte in data) + '"'


def mesh_symbol(module: Module, definition: str) -> str:
    if definition not in module.symbols:
        symbol = module.symbols[definition] = f"@mesh{len(module.symbols)}"
        module.declarations.append(f"sdy.mesh {symbol} = {definition}")
    return module.symbols[definition]


def axis_set(axes: Sequence[Hashable], is_open: bool = False) -> str:
    return "{" + ", ".join([quoted(str(name)) for name in axes] + ["?"] * is_open) + "}"


def layout_on(module: Module, mesh: BaseMesh, dimensions: Sequence[str]) -> str:
    axes = ", ".join([f"{quoted(str(name))}={size}" for name, size in mesh.shape_tuple])
    return f"<{mesh_symbol(module, f'<[{axes}]>')}, [{', '.join(dimensions)}]>"


def layout_text(module: Module, sharding: NamedSharding, ndim: int) -> str:
    entries = [*sharding.spec, *[None] * ndim]
    pairs = zip(sharding._axes(ndim), entries, strict=False)
    dimensions = [axis_set(axes, entry is UNCONSTRAINED) for axes, entry in pairs]
    return layout_on(module, sharding.mesh, dimensions)


def automatic_axes(module: Module) -> AxisNames:
    """Inside a manual region, the mesh axes that are still the partitioner's."""
    return tuple(name for name in module.mesh.axis_names if name not in module.manual_axes)


def is_partitioned(module: Module) -> bool:
    return module.partitions_the_rest and bool(automatic_axes(module))


def takes_constraints(module: Module) -> bool:
    return module.target.device_count > 1 and (not module.manual_axes or is_partitioned(module))


def tiling_text(module: Module, tiling: Tiling) -> str | None:
    """None where a type's mesh is not the program's, as after a move to one device."""
    key = tiling, module.mesh, module.manual_axes, module.partitions_the_rest
    if key not in module.symbols:
        mesh, manual = tiling.mesh, module.manual_axes
        fits = mesh.shape_tuple == module.mesh.shape_tuple if manual else True
        if not (fits and takes_constraints(module) and mesh.size == module.target.device_count):
            return None
        axes = [tuple([name for name in names if name not in manual]) for names in tiling.axes]
        module.symbols[key] = layout_text(module, as_constraint(mesh, axes), len(axes))
    return module.symbols[key]
