"""Choosing the devices that a program runs on, and where its inputs and outputs live."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend import spmd
from xlafront._src.backend.request import Request
from xlafront._src.base.config import local
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.runtime.devices import backend_of, current_device, platform_named, refuse_waiting
from xlafront._src.values.forms import Form, Placed, home_mesh
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.mesh import BaseMesh, Mesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding, Sharding, SingleDeviceSharding
from xlafront._src.values.tilings import as_constraint, axes_of
from xlafront._src.values.types import ShapedArray


class Placement(NamedTuple):
    """Where a program runs.

    Attributes:
        committed: whether its results are committed to the devices.
        meshes: those that it mentions, with its own devices.
        whole: the whole of an array on each of the devices.
        in_forms: those of the operands that it was placed for.
        in_shardings, out_shardings: None wherever the compiler chooses.
    """

    devices: tuple[Any, ...]
    committed: bool
    meshes: list[Mesh]
    whole: Sharding
    in_forms: Sequence[Form]
    in_shardings: list[Sharding | None]
    out_shardings: list[Sharding | None]

    @property
    def platform(self) -> str:
        return platform_named(backend_of(self.devices[0]))


def place_program(jaxpr: Jaxpr, forms: Sequence[Form], request: Request) -> Placement:
    in_avals, out_avals = jaxpr.in_avals, jaxpr.out_avals
    ins = [form.sharding if isinstance(form, Placed) and form.committed else None for form in forms]
    for position, sharding in enumerate(request.in_shardings):
        ins[position] = sharding or ins[position]
    outs = [*request.out_shardings, *[None] * (len(out_avals) - len(request.out_shardings))]
    devices, committed, meshes = _choose_devices(jaxpr, ins + outs, request.name)
    refuse_waiting(devices[0])
    whole: Sharding = SingleDeviceSharding(devices[0])
    if meshes:
        whole = NamedSharding(meshes[0], PartitionSpec())
        given = [_over(s.mesh, devices) for s in ins if isinstance(s, NamedSharding)]
        mesh = min(given or meshes[:1], key=lambda mesh: len(mesh.explicit_axes))
        typed = functools.cache(lambda aval: _as_typed(aval, mesh))
        ins = [s or typed(aval) for s, aval in zip(ins, in_avals, strict=True)]
        outs = [s or typed(aval) for s, aval in zip(outs, out_avals, strict=True)]
    ins, outs = _settled(ins, in_avals, devices, whole), _settled(outs, out_avals, devices, whole)
    return Placement(devices, committed, meshes, whole, forms, ins, outs)


def _as_typed(aval: ShapedArray, mesh: Mesh) -> Sharding | None:
    """What a type asks for. One without a tiling is whole along the explicit axes of `mesh`."""
    if aval.kind == "r":
        return None
    tiling = aval.tiling if aval.tiling and aval.tiling.mesh.size == mesh.size else None
    if not (tiling or mesh.explicit_axes or aval.memory != DEVICE):
        return None
    sharding = as_constraint(tiling.mesh if tiling else mesh, axes_of(tiling, aval.ndim))
    return sharding.with_memory_kind(aval.memory)


def placements_in(jaxpr: Jaxpr) -> Iterator[Sharding | BaseMesh]:
    if any(primitive.placement for primitive in jaxpr.primitives):
        for eqn in jaxpr.eqns:
            rule = eqn.primitive.placement
            if rule and (place := rule(**eqn.params)) is not None:
                yield place
            for body in eqn.bodies:
                yield from placements_in(body)


def _choose_devices(
    jaxpr: Jaxpr, boundary: Sequence[Sharding | None], name: str
) -> tuple[tuple[Any, ...], bool, list[Mesh]]:
    """A program's devices, whether its results are committed to them, and its meshes."""
    inside = list(dict.fromkeys(placements_in(jaxpr)))
    # One executable cannot hop between single devices, so those inside it are only a wish.
    wishes = [place for place in inside if isinstance(place, SingleDeviceSharding)]
    places: list[Any] = [p for p in dict.fromkeys([*boundary, *inside]) if p is not None]
    places = [place for place in places if place not in wishes or place in boundary]
    meshes = [getattr(p, "mesh", p) for p in places if not isinstance(p, SingleDeviceSharding)]
    pinned = [place._devices for place in places if place._devices]
    is_committed, context = bool(pinned), local.settings.mesh
    if not pinned:
        meshes += [
            x.tiling.mesh for x in jaxpr.out_avals if x.tiling and _fits(x.tiling.mesh, context)
        ]
        fallbacks = [context] if meshes and context else wishes[-1:]
        pinned = [place._devices for place in fallbacks if place._devices]
        is_committed = bool(pinned)
    if (home := home_mesh()) and pinned[:1] in ([], [home._devices]):
        has_own = any(isinstance(place, NamedSharding) for place in boundary)
        pinned, meshes = pinned or [home._devices], meshes if has_own else [home, *meshes]
    devices = pinned[0] if pinned else (current_device(),)
    for others in pinned:
        if others != devices:
            raise ValueError(
                f"{name} received incompatible devices: {list(devices)} and {list(others)}. "
                "Move the arrays together with device_put."
            )
    return devices, is_committed, [_over(mesh, devices) for mesh in dict.fromkeys(meshes)]


def _fits(mesh: BaseMesh, context: BaseMesh | None) -> bool:
    return isinstance(context, Mesh) and context.size == mesh.size


def _over(mesh: BaseMesh, devices: tuple[Any, ...]) -> Mesh:
    if isinstance(mesh, Mesh):
        return mesh
    if mesh.size != len(devices):
        raise ValueError(
            f"{mesh} needs {mesh.size} devices, but the program has {len(devices)}. Pass "
            "operands that are sharded over a Mesh of that shape, or choose one with set_mesh."
        )
    return Mesh(np.reshape(np.array(devices), mesh.axis_sizes), mesh.axis_names, mesh.axis_types)


def _settled(
    shardings: Sequence[Any], avals: Sequence[Any], devices: tuple[Any, ...], whole: Sharding
) -> list[Any]:
    """Check that the arrays divide evenly, and leave the compiler only real choices."""
    if isinstance(whole, SingleDeviceSharding):
        kinds = [
            s.memory_kind if s else aval.memory for s, aval in zip(shardings, avals, strict=True)
        ]
        return [whole if kind == DEVICE else whole.with_memory_kind(kind) for kind in kinds]

    def settle(sharding: Any, aval: Any) -> Any:
        if isinstance(sharding, NamedSharding) and aval.kind != "r":
            sharding.shard_shape(aval.shape)
            return sharding.update(mesh=_over(sharding.mesh, devices))
        if sharding is None and (len(devices) == 1 or not spmd.rank(aval)):
            return whole.with_memory_kind(aval.memory)
        return sharding

    # A model has many arrays of few kinds. Shardings go by identity: equal ones differ in spelling.
    pairs = list(zip(shardings, avals, strict=True))
    distinct = {(id(sharding), aval): (sharding, aval) for sharding, aval in pairs}
    settled = {key: settle(*pair) for key, pair in distinct.items()}
    return [settled[id(sharding), aval] for sharding, aval in pairs]
