"""From a jaxpr and the placement of its operands to a StableHLO module."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import RUN_ID, TOKEN, Emitter, Module, needs_host
from xlafront._src.backend.host import HostCall
from xlafront._src.base import xla
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.values.devices import current_device
from xlafront._src.values.sharding import Form, Placed, Sharding, SingleDeviceSharding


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
    """A lowered program. Its last input is the id of the run, if it has `callbacks`."""

    jaxpr: Jaxpr
    request: Request
    text: str
    callbacks: list[HostCall] | None
    devices: tuple[Any, ...]
    committed: bool
    in_forms: Sequence[Form]
    in_shardings: list[Sharding]
    donated: list[int]

    @functools.cached_property
    def module(self) -> Any:
        return xla.parse_module(self.text)


def _choose_devices(forms: Sequence[Form], request: Request) -> tuple[tuple[Any, ...], bool]:
    pinned = [form.sharding for form in forms if isinstance(form, Placed) and form.committed]
    pinned += [s for s in (*request.in_shardings, *request.out_shardings) if s is not None]
    if not pinned:
        return (current_device(),), False
    for sharding in pinned:
        if sharding._devices != pinned[0]._devices:
            raise ValueError(
                f"{request.name} received incompatible devices: {list(pinned[0]._devices)} and "
                f"{list(sharding._devices)}. Move the arrays together with device_put."
            )
    return pinned[0]._devices, True


def _aliases(jaxpr: Jaxpr, donated: Sequence[int]) -> dict[int, int]:
    """Pair donated inputs, in order, with outputs of the same shape and dtype."""
    outputs = collections.defaultdict(collections.deque)  # type: ignore[var-annotated]
    for position, aval in enumerate(jaxpr.out_avals):
        outputs[aval.mlir].append(position)
    candidates = ((i, outputs[jaxpr.invars[i].aval.mlir]) for i in donated)
    return {i: free.popleft() for i, free in candidates if free}


def lower_program(jaxpr: Jaxpr, forms: Sequence[Form], request: Request) -> Program:
    devices, committed = _choose_devices(forms, request)
    module = Module(devices[0].platform, devices)
    ctx = Emitter(module)
    inputs = [ctx.fresh(aval) for aval in jaxpr.in_avals]
    aliases = _aliases(jaxpr, request.donated)
    attributes = [
        f"tf.aliasing_output = {aliases[i]} : i32" if i in aliases else ""
        for i in range(len(inputs))
    ]
    hidden = []
    if needs_host(jaxpr):
        ctx.run_id = ctx.fresh(RUN_ID)
        hidden.append(ctx.run_id)
    if jaxpr.effects:
        ctx.token = ctx.op("stablehlo.after_all", [], TOKEN)
    outputs = ctx.inline(jaxpr, inputs)
    main = ctx.function("public @main", inputs + hidden, outputs, attributes + [""] * len(hidden))
    name = re.sub(r"\W", "_", request.name, flags=re.ASCII)
    return Program(
        jaxpr=jaxpr,
        request=request,
        text="\n".join([f"module @jit_{name} {{", main, *module.declarations, "}"]),
        callbacks=module.callbacks if hidden else None,
        devices=devices,
        committed=committed,
        in_forms=forms,
        in_shardings=[SingleDeviceSharding(devices[0])] * len(inputs),
        donated=list(aliases),
    )
