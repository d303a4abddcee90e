"""Calls that mean something to XLA's passes: composites, and calls with frontend attributes."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_call
from xlafront._src.base.xla_metadata import Attributes
from xlafront._src.control.call import bind_call, call, call_primitive, jit_p, split_call
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, batch_jaxpr
from xlafront._src.transforms.replay import Policy
from xlafront._src.transforms.split import Router

_plain_call: Any = jit_p  # For its rules, none of which is None.


def _lower_composite(
    ctx: Emitter, outs: Any, *args: Value, jaxpr: Jaxpr, name: str, version: int, attributes: str
) -> list[Value]:
    def spell(symbol: str) -> tuple[str, str]:
        text = f"name = {quoted(name)}, decomposition = @{symbol}, version = {version} : i32"
        return "stablehlo.composite", f"{text}, composite_attributes = {attributes}"

    # Refining a module for the shapes of a call does not reach into a composite.
    is_symbolic = any(aval.is_symbolic for aval in (*jaxpr.in_avals, *jaxpr.out_avals))
    return emit_call(ctx, jaxpr, args, name, spell=None if is_symbolic else spell)


def _batch_composite(
    axis: Axis, args: Sequence[Any], dims: Dims, *, jaxpr: Jaxpr, name: str, **_: object
) -> Any:
    body, out_dims = batch_jaxpr(jaxpr, axis, dims, None)
    return call(body, args, name), out_dims


def _replay_composite(args: Sequence[Any], params: Params, policy: Policy) -> Any:
    jaxpr = params["jaxpr"]
    if jaxpr.effects:
        return _plain_call.replay(args, {"jaxpr": jaxpr, "name": params["name"]}, policy)
    again = lambda operands, _: bind_call(composite_p, Closure(jaxpr), operands, params)
    return again(args, ()), [], again


# A compiler may put its own kernel in place of a composite that it knows by name. So a body that a
# transformation has changed goes into a plain call, and unused operands and results stay.
composite_p: Primitive = call_primitive(
    "composite",
    lower=_lower_composite,
    jvp=lambda xs, ts, *, jaxpr, name, **_: _plain_call.jvp(xs, ts, jaxpr=jaxpr, name=name),
    transpose=lambda cts, *xs, jaxpr, name, **_: _plain_call.transpose(
        cts, *xs, jaxpr=jaxpr, name=name
    ),
    on_batch=axis_aware(lambda: composite_p, _batch_composite),
    guard=lambda mask, xs, params: _plain_call.guard(
        mask, xs, {"jaxpr": params["jaxpr"], "name": params["name"]}
    ),
    replay=_replay_composite,
    dce=None,
)


def _lower_metadata_call(
    ctx: Emitter,
    outs: Any,
    *args: Value,
    jaxpr: Jaxpr,
    name: str,
    metadata: Attributes,
    **_: object,
) -> list[Value]:
    entries = ", ".join(f"{quoted(key)} = {quoted(value)}" for key, value in metadata)
    attributes = f", mhlo.frontend_attributes = {{{entries}}}" if entries else ""
    spell = lambda symbol: ("func.call", f"callee = @{symbol}{attributes}")
    # Refining a module for the shapes of a call does not reach into a composite.
    is_symbolic = any(aval.is_symbolic for aval in (*jaxpr.in_avals, *jaxpr.out_avals))
    return emit_call(ctx, jaxpr, args, name, spell=None if is_symbolic else spell)


def _split_metadata_call(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    """Unless it is being hoisted out of a loop, the late half is the derivative."""
    late_params = params if router.hoisting else params | {"metadata": params["ad_metadata"]}
    return split_call(metadata_call_p, router, args, params, late_params)


metadata_call_p: Primitive = call_primitive(
    "xla_metadata_call", lower=_lower_metadata_call, split=_split_metadata_call, takes_masks=True
)
