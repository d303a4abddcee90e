"""Devices for eager derivatives. Types name none, so one that is made from nothing needs these."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from xlafront._src.backend.placement import placements_in
from xlafront._src.base.config import local, override
from xlafront._src.core.stage import Closure
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.values.array import Array, ConcreteArray
from xlafront._src.values.mesh import Mesh
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray

Home = Sharding | None


def homes_of(values: Iterable[object]) -> list[Home]:
    """The sharding of each concrete array that is committed to its devices."""
    return [x.sharding if type(x) is ConcreteArray and x.committed else None for x in values]


def brought_home(tangent: Array, aval: ShapedArray, home: Home) -> Array:
    """Split a derivative as its primal is, on that one's devices unless it has its own."""
    if tangent.aval.tiling == aval.tiling:
        return tangent
    with override(mesh=getattr(home, "mesh", local.settings.mesh)):
        return retype(tangent, aval.tiling)


def lending_devices(linear: Closure, homes: Sequence[Home]) -> AbstractContextManager[None]:
    """Offer the primals' mesh to a backward pass.

    If it spans several sets of devices, as a pipeline does, none is offered, not even the current
    one. What it makes is then not committed, and follows the arrays that it meets.
    """
    current = local.settings.mesh
    meshes: Iterable[Any] = (getattr(home, "mesh", None) for home in homes)
    mesh = current or next((mesh for mesh in meshes if mesh and mesh.explicit_axes), None)
    if not isinstance(mesh, Mesh) or mesh.manual_axes:
        return nullcontext()
    places = itertools.chain(homes, homes_of(linear.consts), placements_in(linear.jaxpr))
    if any(p is not None and p._devices and p._devices != mesh._devices for p in places):
        return override(mesh=current and current.abstract_mesh)
    return override(mesh=mesh)
