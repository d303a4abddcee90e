"""From a jaxpr and the placement of its operands to a StableHLO module."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import TOKEN, Emitter, Module, needs_host
from xlafront._src.backend.host import HostCall
from xlafront._src.base import xla
from xlafront._src.base.config import local
from xlafront._src.base.source import Source, warn
from xlafront._src.base.strictness import as_rule
from xlafront._src.core.jaxpr import Jaxpr, jaxprs_in
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.values.devices import current_device, platform_named, refuse_waiting
from xlafront._src.values.mesh import BaseMesh, Mesh, PartitionSpec
from xlafront._src.values.sharding import (
    Form,
    NamedSharding,
    Placed,
    Sharding,
    SingleDeviceSharding,
)
from xlafront._src.values.types import INDEX

# The primitives that say where a program runs: from their parameters, a sharding or a mesh.
PLACING: dict[Primitive, Callable[[Params], Any]] = {}


@dataclasses.dataclass(frozen=True)
class Request:
    """How the user asked for a program to be compiled. Empty tuples leave everything open.

    Attributes:
        donated: the positions of the inputs whose buffers may be reused.
        in_shardings, out_shardings: a sharding or None per input and output.
        options: XLA's compiler options, as (name, value) pairs.
    """

    name: str
    donated: tuple[int, ...] = ()
    in_shardings: tuple[Any, ...] = ()
    out_shardings: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()


@dataclasses.dataclass
class Program:
    """A lowered program. Its last input is the id of the run, if it has `callbacks`.

    Attributes:
        meshes: those that it mentions, with its own devices.
        in_shardings, out_shardings: None wherever the compiler chooses.
        sources: as `Module` records them.
    """

    jaxpr: Jaxpr
    request: Request
    text: str
    callbacks: list[HostCall] | None
    devices: tuple[Any, ...]
    committed: bool
    in_forms: Sequence[Form]
    meshes: list[Mesh]
    in_shardings: list[Sharding | None]
    out_shardings: list[Sharding | None]
    donated: list[int]
    sources: list[tuple[int, Primitive | None, Source | None]]

    @functools.cached_property
    def module(self) -> Any:
        return xla.parse_module(self.text)


def _placements_in(jaxpr: Jaxpr) -> Iterator[Sharding | BaseMesh]:
    if not jaxpr.primitives.isdisjoint(PLACING):
        for eqn in jaxpr.eqns:
            if eqn.primitive in PLACING:
                yield PLACING[eqn.primitive](eqn.params)
            if eqn.primitive.higher_order:
                for inner in jaxprs_in(eqn.params):
                    yield from _placements_in(inner)


def _choose_devices(
    jaxpr: Jaxpr, boundary: Sequence[Sharding | None], name: str
) -> tuple[tuple[Any, ...], bool, list[Mesh]]:
    """A program's devices, whether its results are committed to them, and its meshes."""
    inside = list(dict.fromkeys(_placements_in(jaxpr)))
    # One executable cannot hop between single devices, so those inside it are only a wish.
    wishes = [place for place in inside if isinstance(place, SingleDeviceSharding)]
    places: list[Any] = [p for p in dict.fromkeys([*boundary, *inside]) if p is not None]
    places = [place for place in places if place not in wishes or place in boundary]
    meshes = [getattr(p, "mesh", p) for p in places if not isinstance(p, SingleDeviceSharding)]
    pinned = [place._devices for place in places if place._devices]
    if not pinned:
        fallbacks = [local.settings.mesh] if meshes and local.settings.mesh else wishes[-1:]
        pinned = [place._devices for place in fallbacks if place._devices]
    devices = pinned[0] if pinned else (current_device(),)
    for others in pinned:
        if others != devices:
            raise ValueError(
                f"{name} received incompatible devices: {list(devices)} and {list(others)}. "
                "Move the arrays together with device_put."
            )
    return devices, bool(pinned), [_over(mesh, devices) for mesh in dict.fromkeys(meshes)]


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
        return [whole] * len(avals)
    settled = []
    for sharding, aval in zip(shardings, avals, strict=True):
        if isinstance(sharding, NamedSharding) and aval.kind != "r":
            sharding.shard_shape(aval.shape)
            sharding = sharding.update(mesh=_over(sharding.mesh, devices))
        elif sharding is None and (len(devices) == 1 or not spmd.rank(aval)):
            sharding = whole
        settled.append(sharding)
    return settled


def _annotations(module: Module, shardings: Sequence[Any], avals: Sequence[Any]) -> list[str]:
    if len(module.devices) == 1:
        return [""] * len(avals)
    layout = functools.cache(functools.partial(spmd.layout_text, module))
    return [
        f"sdy.sharding = #sdy.sharding{layout(sharding, spmd.rank(aval))}" if sharding else ""
        for sharding, aval in zip(shardings, avals, strict=True)
    ]


def _aliases(jaxpr: Jaxpr, request: Request) -> dict[int, int]:
    """Pair donated inputs, in order, with outputs of the same shape and dtype."""
    outputs = collections.defaultdict(collections.deque)  # type: ignore[var-annotated]
    for position, aval in enumerate(jaxpr.out_avals):
        outputs[aval.mlir].append(position)
    candidates = ((i, outputs[jaxpr.invars[i].aval.mlir]) for i in request.donated)
    aliases = {i: free.popleft() for i, free in candidates if free}
    left = [jaxpr.invars[i].aval for i in request.donated if i not in aliases]
    if unused := [str(aval) for aval in left if aval.kind != "r"]:
        warn(  # Libraries filter this warning by its first six words.
            f"Some donated buffers were not usable: {', '.join(unused[:5])}"
            f"{', ...' * (len(unused) > 5)}. {request.name} has no result of that shape and dtype "
            "left to take their memory, so they stay alive."
        )
    return aliases


@as_rule
def lower_program(
    jaxpr: Jaxpr,
    forms: Sequence[Form],
    request: Request,
    for_cpu: Callable[[Jaxpr], Jaxpr] | None = None,
) -> Program:
    """`for_cpu` rewrites the jaxpr if the program turns out to run on a single CPU device."""
    in_avals, out_avals = jaxpr.in_avals, jaxpr.out_avals
    ins = [form.sharding if isinstance(form, Placed) and form.committed else None for form in forms]
    for position, sharding in enumerate(request.in_shardings):
        ins[position] = sharding or ins[position]
    outs = [*request.out_shardings, *[None] * (len(out_avals) - len(request.out_shardings))]
    devices, committed, meshes = _choose_devices(jaxpr, ins + outs, request.name)
    refuse_waiting(devices[0])
    whole = replicated(devices, meshes)
    ins, outs = _settled(ins, in_avals, devices, whole), _settled(outs, out_avals, devices, whole)

    platform, aliases = platform_named(devices[0].platform), _aliases(jaxpr, request)
    rewritten = for_cpu(jaxpr) if for_cpu and platform == "cpu" and len(devices) == 1 else jaxpr

    def write(flattens_calls: bool) -> tuple[Module, str]:
        module = Module(platform, devices, flattens_calls)
        module.mesh = meshes[0] if meshes else None
        ctx = Emitter(module)
        inputs = [ctx.fresh(aval) for aval in in_avals]
        attributes = _annotations(module, ins, in_avals)
        for i, output in aliases.items():
            if len(devices) == 1:
                attributes[i] = f"tf.aliasing_output = {output} : i32"
            else:  # Only XLA knows which blocks have equal shapes.
                attributes[i] = ", ".join(filter(None, [attributes[i], "jax.buffer_donor = true"]))
        hidden = []
        if needs_host(jaxpr):
            ctx.run_id = ctx.fresh(INDEX)
            hidden.append(ctx.run_id)
            attributes += _annotations(module, [whole], [INDEX])
        if jaxpr.effects:
            ctx.token = ctx.op("stablehlo.after_all", [], TOKEN)
        outputs = ctx.inline(rewritten, inputs)
        results = _annotations(module, outs, out_avals)
        return module, ctx.function("public @main", inputs + hidden, outputs, attributes, results)

    module, main = write(flattens_calls=False)
    if module.keeps_calls and module.has_other_layouts:
        module, main = write(flattens_calls=True)
    head = "module @jit_" + re.sub(r"\W", "_", request.name, flags=re.ASCII)
    if len(devices) > 1:
        head += f" attributes {{mhlo.num_partitions = {len(devices)} : i32}}"
    return Program(
        jaxpr=jaxpr,
        request=request,
        text="\n".join([head + " {", main, *module.declarations, "}"]),
        callbacks=module.callbacks if needs_host(jaxpr) else None,
        devices=devices,
        committed=committed,
        in_forms=forms,
        meshes=meshes,
        in_shardings=ins,
        out_shardings=outs,
        donated=list(aliases),
        sources=module.sources,
    )


def replicated(devices: Sequence[Any], meshes: Sequence[Mesh]) -> Sharding:
    """The whole array on each of a program's devices."""
    return NamedSharding(meshes[0], PartitionSpec()) if meshes else SingleDeviceSharding(devices[0])
