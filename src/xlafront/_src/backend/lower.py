"""From a jaxpr to a StableHLO module for a target."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from xlafront._src.backend import spmd
from xlafront._src.backend.annotations import layout_text
from xlafront._src.backend.emit import TOKEN, Emitter, Value
from xlafront._src.backend.host import HostCall
from xlafront._src.backend.layouts import Layouts, asked_layouts, with_layouts
from xlafront._src.backend.module import Module, Target
from xlafront._src.backend.placement import Placement
from xlafront._src.backend.request import Overrides, Request
from xlafront._src.base.source import Source, warn
from xlafront._src.base.strictness import as_rule
from xlafront._src.core.effects import HOST
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Primitive
from xlafront._src.runtime import xla
from xlafront._src.runtime.xla_artifacts import Loader
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import INDEX, ShapedArray


class Interface(NamedTuple):
    """How a module's main function is called.

    Attributes:
        whole: the sharding of a value that is not split.
        in_shardings, out_shardings: None wherever the compiler chooses.
        aliases: for each donated input, the output that may take its memory.
    """

    name: str
    whole: Sharding
    in_shardings: Sequence[Sharding | None]
    out_shardings: Sequence[Sharding | None]
    aliases: dict[int, int]
    layouts: Layouts | None = None


class Code(NamedTuple):
    """A module's text, and what `Module` recorded about it.

    Its last input is the id of the run, unless `callbacks` is None.
    """

    text: str
    callbacks: list[HostCall] | None
    sources: list[tuple[int, Primitive | None, Source | None]]
    operations: collections.Counter[str]
    kernels: set[str]
    kept_calls: set[str]
    largest: ShapedArray
    has_grouped_convolution: bool
    imports: dict[str, Loader]


@dataclasses.dataclass
class Listing:
    """A module's text, which is parsed when it is first needed."""

    code: Code

    @functools.cached_property
    def module(self) -> Any:
        return xla.parse_module(self.code.text)


@dataclasses.dataclass
class Program(Listing):
    """A lowered program, and where it is to run.

    Attributes:
        tuning: the compiler's options that suit it. Those of the request win.
    """

    jaxpr: Jaxpr
    request: Request
    placement: Placement
    donated: list[int]
    tuning: Overrides = ()
    has_layouts: bool = False


def lower_program(jaxpr: Jaxpr, request: Request, placement: Placement, target: Target) -> Program:
    aliases = donations(jaxpr, request)
    shardings = placement.whole, placement.in_shardings, placement.out_shardings
    layouts = asked_layouts(request, placement.in_forms)
    code = write_module(jaxpr, target, Interface(request.name, *shardings, aliases, layouts))
    return Program(code, jaxpr, request, placement, list(aliases), has_layouts=bool(layouts))


@as_rule
def write_module(jaxpr: Jaxpr, target: Target, interface: Interface) -> Code:
    module = Module(target, interface.whole, flattens_calls=False)
    code = _write(module, jaxpr, interface)
    if module.kept_calls and module.has_other_layouts:
        return _write(Module(target, interface.whole, flattens_calls=True), jaxpr, interface)
    return code


def _write(module: Module, jaxpr: Jaxpr, interface: Interface) -> Code:
    ctx = Emitter(module)
    inputs = [ctx.fresh(aval) for aval in jaxpr.in_avals]
    ctx.arguments = frozenset(inputs)
    return finish(ctx, inputs, write_body(ctx, jaxpr, inputs, interface), interface)


def write_body(
    ctx: Emitter, jaxpr: Jaxpr, inputs: Sequence[Value], interface: Interface
) -> list[Value]:
    if HOST in jaxpr.effects:
        ctx.run_id()  # So that a call returns only once its effects have happened.
    if jaxpr.effects:
        ctx.token = ctx.op("stablehlo.after_all", [], TOKEN)
    outputs = ctx.inline(jaxpr, inputs)
    for i, (sharding, aval) in enumerate(
        zip(interface.out_shardings, jaxpr.out_avals, strict=True)
    ):
        if sharding is not None and sharding.memory_kind != aval.memory:
            outputs[i] = ctx.in_memory(outputs[i], sharding.memory_kind)
    return outputs


def finish(
    ctx: Emitter,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    interface: Interface,
    leading: Sequence[tuple[str, Value]] = (),
    notes: Sequence[str] = (),
) -> Code:
    """Close the main function and the module.

    Args:
        leading: inputs before those of the interface, each with its attribute.
        notes: attributes of the module.
    """
    module, in_avals, out_avals = ctx.module, [x.aval for x in inputs], [x.aval for x in outputs]
    attributes = _annotations(module, interface.in_shardings, in_avals)
    for i, output in interface.aliases.items():
        if ctx.device_count == 1 and not interface.layouts:
            gift = f"tf.aliasing_output = {output} : i32"
        else:  # Only XLA knows which blocks have equal shapes and layouts.
            gift = "jax.buffer_donor = true"
        attributes[i] = ", ".join(filter(None, [attributes[i], gift]))
    if hidden := ctx.hidden_inputs():
        attributes += _annotations(module, [interface.whole], [INDEX])
    results = _annotations(module, interface.out_shardings, out_avals)
    if layouts := interface.layouts:
        module.has_other_layouts = True
        attributes = with_layouts(attributes, layouts.inputs, in_avals, ctx.platform)
        results = with_layouts(results, layouts.outputs, out_avals, ctx.platform)
    inputs, attributes = [*[x for _, x in leading], *inputs, *hidden], [*dict(leading), *attributes]
    main = ctx.function("public @main", inputs, outputs, attributes, results)
    head = "module @jit_" + re.sub(r"\W", "_", interface.name, flags=re.ASCII)
    if ctx.device_count > 1:
        notes = [*notes, f"mhlo.num_partitions = {ctx.device_count} : i32"]
    if notes:
        head += f" attributes {{{', '.join(notes)}}}"
    return Code(
        text="\n".join([head + " {", main, *module.declarations, "}"]),
        callbacks=module.callbacks if hidden else None,
        sources=module.sources,
        operations=module.operations,
        kernels=module.kernels,
        kept_calls=module.kept_calls,
        largest=module.largest,
        has_grouped_convolution=module.has_grouped_convolution,
        imports=module.imports,
    )


def _annotations(module: Module, shardings: Sequence[Any], avals: Sequence[Any]) -> list[str]:
    @functools.cache
    def attributes(sharding: Any, rank: int) -> str:
        if sharding is None:
            return ""
        found = [f'mhlo.memory_kind = "{sharding.memory_kind}"'] * (sharding.memory_kind != DEVICE)
        if module.target.device_count > 1:
            found.append(f"sdy.sharding = #sdy.sharding{layout_text(module, sharding, rank)}")
        return ", ".join(found)

    return list(map(attributes, shardings, map(spmd.rank, avals)))


def donations(jaxpr: Jaxpr, request: Request) -> dict[int, int]:
    """Pair donated inputs, in order, with outputs of the same shape, dtype and memory."""
    outputs = collections.defaultdict(collections.deque)  # type: ignore[var-annotated]
    asked = dict(enumerate(request.out_shardings))
    for position, aval in enumerate(jaxpr.out_avals):
        memory = getattr(asked.get(position), "memory_kind", aval.memory)
        outputs[aval.mlir, aval.is_symbolic and aval.shape, memory].append(position)
    donors = [(i, jaxpr.invars[i].aval) for i in request.donated]
    candidates = ((i, outputs[a.mlir, a.is_symbolic and a.shape, a.memory]) for i, a in donors)
    aliases = {i: free.popleft() for i, free in candidates if free}
    left = [jaxpr.invars[i].aval for i in request.donated if i not in aliases]
    if unused := [str(aval) for aval in left if aval.kind != "r"]:
        warn(  # Libraries filter this warning by its first six words.
            f"Some donated buffers were not usable: {', '.join(unused[:5])}"
            f"{', ...' * (len(unused) > 5)}. {request.name} has no result of that shape and dtype "
            "left to take their memory, so they stay alive."
        )
    return aliases
