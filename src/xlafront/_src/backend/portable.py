"""Lowering for platforms that need not be here, and for sizes that need not be known."""

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Value
from xlafront._src.backend.emit_control import emit_case
from xlafront._src.backend.emit_symbolic import SymbolicEmitter
from xlafront._src.backend.lower import Interface, Listing, donations, finish, write_body
from xlafront._src.backend.module import Module, Target
from xlafront._src.backend.placement import placements_in
from xlafront._src.backend.request import Request
from xlafront._src.base.source import Source
from xlafront._src.base.strictness import as_rule
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import Closure
from xlafront._src.runtime import xla_artifacts
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values.forms import Form, Placed
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.mesh import AbstractMesh, BaseMesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding, Sharding
from xlafront._src.values.sizes.dims import is_symbolic_dim
from xlafront._src.values.tilings import as_constraint
from xlafront._src.values.types import INDEX, ShapedArray

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")  # As artifacts name them.
CONSTRAINTS = "xlafront.constraints"  # The attribute of a module that lists them, as JSON.
PLATFORM_INDEX = 'jax.global_constant = "_platform_index"'


def portable_name(platform: str) -> str:
    return "cuda" if platform == "gpu" else platform


def default_export_platform() -> str:
    """The platform that `export` is for unless it is told: that of the default device."""
    return portable_name(default_backend())


def as_platforms(given: Sequence[str] | None) -> tuple[str, ...]:
    platforms = (default_export_platform(),) if given is None else tuple(given)
    if not platforms or len(set(platforms) & set(PLATFORMS)) < len(platforms):
        raise ValueError(f"The platforms are a sequence of some of {PLATFORMS}, got {given!r}.")
    return platforms


class Places(NamedTuple):
    """Where a program's inputs and outputs are, on meshes without devices. None leaves it open."""

    mesh: AbstractMesh
    inputs: list[Any]
    outputs: list[Any]


def places_of(jaxpr: Jaxpr, forms: Sequence[Form], request: Request) -> Places:
    def abstract(sharding: Sharding | None, aval: ShapedArray) -> NamedSharding | None:
        if isinstance(sharding, NamedSharding):
            sharding.shard_shape(aval.shape)  # It refuses an axis that does not divide.
            return sharding.update(mesh=sharding.mesh.abstract_mesh)
        if aval.tiling:
            return as_constraint(*aval.tiling).with_memory_kind(aval.memory)
        kind = sharding.memory_kind if sharding else aval.memory
        return (
            None if kind == DEVICE else NamedSharding(_NO_MESH, PartitionSpec(), memory_kind=kind)
        )

    if any((*request.in_layouts, *request.out_layouts)):
        raise NotImplementedError(f"{request.name} asks for layouts, which are not portable.")
    own = [form.sharding if isinstance(form, Placed) and form.committed else None for form in forms]
    asked = dict(enumerate(request.in_shardings)), dict(enumerate(request.out_shardings))
    inputs = [abstract(asked[0].get(i) or own[i], x) for i, x in enumerate(jaxpr.in_avals)]
    outputs = [abstract(asked[1].get(i), x) for i, x in enumerate(jaxpr.out_avals)]
    named = [getattr(place, "mesh", place) for place in (*inputs, *outputs, *placements_in(jaxpr))]
    meshes = [mesh.abstract_mesh for mesh in named if isinstance(mesh, BaseMesh) and mesh.shape]
    if len({mesh.size for mesh in meshes}) > 1:
        raise ValueError(f"{request.name} has meshes of different sizes: {set(meshes)}.")
    return Places(meshes[0] if meshes else _NO_MESH, inputs, outputs)


_NO_MESH = AbstractMesh((), ())


@dataclasses.dataclass
class Portable(Listing):
    """A module for elsewhere.

    Attributes:
        host_call: the location of a call to the host, if it has one.
        arrays: the values of the constants that main begins with, which are zeros in the text.
    """

    host_call: Source | None
    arrays: list[np.ndarray]

    @functools.cached_property
    def module(self) -> Any:
        module = super().module
        xla_artifacts.fill_constants(module, self.arrays)
        return module


def _is_bulky(aval: ShapedArray) -> bool:
    """As text, weights would take twice their size, several times over."""
    return aval.kind in "iuf" and aval.dtype.itemsize > 1 and aval.nbytes >= 1 << 16


@as_rule
def write_portable(
    closure: Closure,
    request: Request,
    places: Places,
    platforms: Sequence[str],
    names: Callable[[], Sequence[str]],
) -> Portable:
    """A module in which the captured arrays are constants. `request` counts no such arrays.

    With several platforms, its first input is the position of the one that it runs on, and each
    has a branch with the whole program.
    """
    (jaxpr, consts), whole = closure, NamedSharding(places.mesh, PartitionSpec())
    own = [{"cuda": "gpu"}.get(platform, platform) for platform in platforms]
    module = Module(Target(own[0], places.mesh.size or 1, is_portable=True), whole, False)
    ctx = SymbolicEmitter(module)
    inputs = list(map(ctx.fresh, closure.in_avals))
    aliases = donations(Jaxpr(jaxpr.invars[len(consts) :], jaxpr.outvars, ()), request)
    interface = Interface(request.name, whole, places.inputs, places.outputs, aliases)
    bulky = {i: x.aval for i, x in enumerate(consts) if _is_bulky(x.aval)}
    zeros = lambda aval: f"dense<{'0.0' if aval.kind == 'f' else 0}> : {aval.mlir}"
    known = {i: ctx.emit(f"stablehlo.constant {zeros(aval)}", aval) for i, aval in bulky.items()}
    ctx.read_variables(inputs, names)
    args = [known.get(i) or ctx.constant(x._peek(), x.aval) for i, x in enumerate(consts)] + inputs

    def branch(platform: str) -> Callable[[], list[Value]]:
        def write() -> list[Value]:
            ctx.platform = platform
            return write_body(ctx, jaxpr, args, interface)

        return write

    leading = [(PLATFORM_INDEX, ctx.fresh(INDEX))] if len(own) > 1 else []
    if leading:
        outputs = emit_case(ctx, leading[0][1], [*map(branch, own)], jaxpr.out_avals, False)
    else:
        outputs = branch(own[0])()
    notes = [f"jax.uses_shape_polymorphism = {json.dumps(bool(ctx.variables or leading))}"]
    sizes = [size for x in inputs for size in x.aval.shape if is_symbolic_dim(size)]
    if sizes and sizes[0].scope._texts:
        notes.append(f"{CONSTRAINTS} = {quoted(json.dumps(sizes[0].scope._texts))}")
    code = finish(ctx, inputs, outputs, interface, leading, notes)
    return Portable(code, module.host_call, [consts[i]._peek() for i in bulky])
