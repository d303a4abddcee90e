"""An exported program over flat lists of arrays, and the primitive that calls one."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import Emitter, Value, types
from xlafront._src.backend.lower import Interface, finish
from xlafront._src.backend.module import Module, Target
from xlafront._src.backend.portable import portable_name
from xlafront._src.backend.request import Request
from xlafront._src.base.lists import cut, keep, spread
from xlafront._src.control.custom_rule import custom_lin_p
from xlafront._src.control.each_lane import each_lane
from xlafront._src.core.primitive import Primitive, Zero, is_undefined_primal
from xlafront._src.core.stage import stage, stage_equation
from xlafront._src.core.tiling_rules import claims
from xlafront._src.export.safety import DisabledSafetyCheck
from xlafront._src.library.random.keys import key_data, wrap_key_data
from xlafront._src.ops.shape.broadcasting import filled, instantiate
from xlafront._src.run.programs import run_compiled
from xlafront._src.runtime import xla, xla_artifacts
from xlafront._src.transforms.jvp import nonzero
from xlafront._src.values.array import Array
from xlafront._src.values.mesh import AbstractMesh, PartitionSpec
from xlafront._src.values.sharding import NamedSharding
from xlafront._src.values.sizes.dims import evaluate
from xlafront._src.values.sizes.solving import Plan, plan_for, solve
from xlafront._src.values.tilings import tiling_for
from xlafront._src.values.types import INDEX, ShapedArray, tangent_type, with_tiling


def as_stored(x: Array) -> Array:
    """A key crosses the boundary of an artifact as its words."""
    return key_data(x) if x.aval.kind == "k" else x


def from_stored(x: Array, aval: ShapedArray) -> Array:
    return wrap_key_data(x, dtype=aval.dtype) if aval.kind == "k" else x


def stored_type(aval: ShapedArray) -> ShapedArray:
    return stage(lambda x: [key_data(x)], [aval]).out_avals[0] if aval.kind == "k" else aval


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Artifact:
    """A portable module, and how to call it.

    Attributes:
        kept: the positions of the inputs that the module takes.
        kernels: the targets of its custom calls.
        needs_refining: it has symbolic sizes or several platforms, or calls a module that has.
        make_vjp: gives the artifact from the inputs and the results' cotangents to the inputs'.
            It gives the same one each time.
    """

    name: str
    module: bytes
    in_avals: tuple[ShapedArray, ...]
    out_avals: tuple[ShapedArray, ...]
    in_shardings: tuple[NamedSharding | None, ...]
    out_shardings: tuple[NamedSharding | None, ...]
    device_count: int
    platforms: tuple[str, ...]
    disabled: tuple[DisabledSafetyCheck, ...]
    kept: tuple[int, ...]
    kernels: frozenset[str]
    needs_refining: bool
    convention: int
    make_vjp: Callable[[], "Artifact"] | None

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.module).hexdigest()[:32]

    @functools.cached_property
    def plan(self) -> Plan:
        return plan_for([aval.shape for aval in self.in_avals])

    @property
    def vjp(self) -> "Artifact":
        if self.make_vjp is None:
            raise ValueError(
                f"No VJP is available for the exported {self.name}. To differentiate it, store it "
                "with a higher vjp_order."
            )
        return self.make_vjp()

    @functools.cached_property
    def mesh(self) -> AbstractMesh:
        shardings = filter(None, (*self.in_shardings, *self.out_shardings))
        meshes = [s.mesh for s in shardings if s.mesh.size == self.device_count]
        return meshes[0] if meshes else AbstractMesh((self.device_count,), ("devices",))

    def results_for(
        self, avals: Sequence[ShapedArray], names: Callable[[], Sequence[str]] | None = None
    ) -> list[ShapedArray]:
        """The types of the results. It refuses operands that do not fit."""
        label = names or (lambda: [f"args[{i}]" for i in range(len(avals))])
        for i, (given, wanted) in enumerate(zip(avals, self.in_avals, strict=True)):
            pairs = zip(given.shape, wanted.shape, strict=False)
            faults = {
                "Rank": given.ndim != wanted.ndim,
                "Dtype": given.dtype != wanted.dtype or given.kind == "r",
                "Shape": any(type(size) is int and size != n for n, size in pairs),
            }
            if fault := next(filter(faults.get, faults), None):
                raise ValueError(
                    f"{fault} mismatch for {label()[i]} of the exported {self.name}: expected "
                    f"{wanted}, but called with {given}."
                )
        values = solve(self.plan, [aval.shape for aval in avals], label)

        def result(aval: ShapedArray) -> ShapedArray:
            sized = aval.update(tuple(evaluate(size, values) for size in aval.shape))
            return with_tiling(sized, aval.tiling and tiling_for(*aval.tiling, sized.shape))

        return list(map(result, self.out_avals))

    def __repr__(self) -> str:
        return self.name


def _platform_position(artifact: Artifact, platform: str) -> int:
    if (name := portable_name(platform)) in artifact.platforms:
        return artifact.platforms.index(name)
    if DisabledSafetyCheck.platform() not in artifact.disabled:
        raise ValueError(
            f"Function '{artifact.name}' was exported for platforms '{artifact.platforms}' but it "
            f"is used on '{name}'. Export it with that among its platforms."
        )
    return 0


def call_import(
    ctx: Emitter,
    stem: str,
    load: xla_artifacts.Loader,
    args: Sequence[Value],
    outs: Sequence[ShapedArray],
    sizes: object = None,
) -> list[Value]:
    """Call another module's main function. Refinement needs a copy for each set of `sizes`."""
    module = ctx.module
    key = stem, sizes, *[x.aval for x in args]
    if key not in module.symbols:
        symbol = module.symbols[key] = f"{stem}_{len(module.symbols)}"
        module.declarations.append(f"func.func private @{symbol}({types(args)}) -> ({types(outs)})")
        module.imports[symbol] = load
    return ctx.op("func.call", args, list(outs), f"callee = @{module.symbols[key]}")


def _call_unrefined(
    ctx: Emitter, artifact: Artifact, position: int, args: Sequence[Value], outs: Sequence[Any]
) -> list[Value]:
    def cast(x: Value, aval: ShapedArray) -> Value:
        return x if x.aval.mlir == aval.mlir else ctx.op("stablehlo.convert", [x], aval)

    wanted = [stored_type(artifact.in_avals[i]) for i in artifact.kept]
    operands = list(map(cast, args, wanted))
    if len(artifact.platforms) > 1:
        operands.insert(0, ctx.constant(position, INDEX))
    load = functools.partial(xla_artifacts.deserialize, artifact.module)
    made = list(map(stored_type, artifact.out_avals))
    sizes = position, *[x.aval.shape for x in args]
    results = call_import(ctx, f"exported_{artifact.digest}", load, operands, made, sizes)
    return list(map(cast, results, outs))


def _refined(
    artifact: Artifact, position: int, avals: Sequence[Any], outs: Sequence[Any], context: Any
) -> xla_artifacts.MlirModule:
    """The artifact for one platform and for operands of these types."""
    whole = NamedSharding(artifact.mesh, PartitionSpec())
    ctx = Emitter(Module(Target(artifact.platforms[position], 1), whole, False))
    inputs = list(map(ctx.fresh, avals))
    results = _call_unrefined(ctx, artifact, position, inputs, outs)
    interface = Interface("refined", whole, [None] * len(avals), [None] * len(outs), {})
    code = finish(ctx, inputs, results, interface)
    module = xla.parse_module(code.text, context)
    xla_artifacts.link(module, code.imports)
    return xla_artifacts.refined(module)


def _lower(ctx: Emitter, outs: Sequence[ShapedArray], *args: Value, artifact: Artifact) -> Any:
    position = _platform_position(artifact, ctx.platform)
    ctx.module.kernels |= artifact.kernels
    ctx.module.has_other_layouts |= bool(artifact.kernels)

    def placed(values: Sequence[Value], shardings: Sequence[Any]) -> list[Value]:
        pairs = zip(values, shardings, strict=True)
        return [spmd.constrain(ctx, x, s) if s and s.mesh.size > 1 else x for x, s in pairs]

    operands = placed(args, artifact.in_shardings)
    operands = [operands[i] for i in artifact.kept]
    operands = [ctx.call(key_data, x) if x.aval.kind == "k" else x for x in operands]
    made = list(map(stored_type, outs))
    if artifact.needs_refining and not any(x.aval.is_symbolic for x in args):
        load = functools.partial(_refined, artifact, position, [x.aval for x in operands], made)
        results = call_import(ctx, f"refined_{artifact.digest}_{position}", load, operands, made)
    else:
        results = _call_unrefined(ctx, artifact, position, operands, made)
    results = [
        ctx.call(from_stored, x, aval=out) if out.kind == "k" else x
        for x, out in zip(results, outs, strict=True)
    ]
    return placed(results, artifact.out_shardings)


def _run(*args: Array, artifact: Artifact) -> list[Array]:
    jaxpr = stage_equation(call_exported_p, [x.aval for x in args], {"artifact": artifact}).jaxpr
    return run_compiled(jaxpr, args, Request(artifact.name))


def _pull(artifact: Artifact, primals: Sequence[Array], cts: Sequence[Any]) -> list[Array]:
    return call_exported_p.bind(*primals, *map(instantiate, cts), artifact=artifact.vjp)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, artifact: Artifact) -> Any:
    outs, count = call_exported_p.bind(*primals, artifact=artifact), len(primals)
    moving, inexact = nonzero(tangents), tuple(out.aval.kind in "fc" for out in outs)
    zeros = [Zero(tangent_type(out.aval)) for out in outs]
    filled_in = lambda found: [
        z if x is None else x for x, z in zip(spread(inexact, found), zeros, strict=True)
    ]

    def backward(cts: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        return [None] * count + keep(_pull(artifact, cut(args, count)[0], filled_in(cts)), moving)

    if not any(inexact):
        return outs, zeros
    found = custom_lin_p.bind(
        *primals,
        *keep(tangents, moving),
        backward=backward,
        tangents=sum(moving),
        results=tuple(out.aval for out in keep(outs, inexact)),
        name=artifact.name,
    )
    return outs, filled_in(found)


def _transpose(cts: Sequence[Any], *args: Any, artifact: Artifact) -> list[Any]:
    """A function's derivative in the operands in which it is linear is the same everywhere."""
    linear = list(map(is_undefined_primal, args))
    primals = [filled(x.aval, 0) if bit else x for x, bit in zip(args, linear, strict=True)]
    pairs = zip(_pull(artifact, primals, cts), linear, strict=True)
    return [ct if bit else None for ct, bit in pairs]


call_exported_p: Primitive = Primitive(
    "call_exported",
    multiple_results=True,
    opaque=True,
    infer=lambda *avals, artifact: artifact.results_for(avals),
    tiling=lambda out, *_, **__: claims(out, range(out.ndim)),
    placement=lambda *, artifact: artifact.mesh if artifact.device_count > 1 else None,
    impl=_run,
    lower=_lower,
    jvp=_jvp,
    transpose=_transpose,
    batch=lambda args, dims, *, artifact: each_lane(
        functools.partial(call_exported_p.bind, artifact=artifact), args, dims
    ),
)
