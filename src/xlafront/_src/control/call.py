"""Calls: the primitive behind `jit`, and the rules that `checkpoint` shares with it."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_call
from xlafront._src.backend.request import Overrides
from xlafront._src.base.lists import Mask, cut, drop, keep, merge
from xlafront._src.core.check import check_operands
from xlafront._src.core.jaxpr import Eqn, Jaxpr, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.ops.effects.callbacks import check_p
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, batch_jaxpr
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.discharge import bind_stateless
from xlafront._src.transforms.guard import guard_jaxpr
from xlafront._src.transforms.jvp import jvp_jaxpr, nonzero, unpack_jvp
from xlafront._src.transforms.replay import Policy, replay_jaxpr
from xlafront._src.transforms.split import Router, split_jaxpr
from xlafront._src.transforms.transpose_bodies import transpose_call
from xlafront._src.values.types import ShapedArray


def bind_call(
    primitive: Primitive, body: Closure, args: Sequence[Any], params: Params
) -> list[Any]:
    """Apply a call-like primitive, with `body` in place of `params["jaxpr"]`."""
    return bind_stateless(
        lambda jaxprs, operands: primitive.bind(*operands, **params | {"jaxpr": jaxprs[0]}),
        [body.jaxpr],
        [*body.consts, *args],
    )


def call_primitive(label: str, **own_rules: Any) -> Primitive:
    """A primitive that means its `jaxpr` parameter. Each rule transforms that and calls it."""

    def infer(*avals: ShapedArray, jaxpr: Jaxpr, **_: Any) -> list[ShapedArray]:
        check_operands(label, jaxpr.in_avals, avals)
        return jaxpr.out_avals

    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
        mask = nonzero(tangents)
        body, nonzero_out = jvp_jaxpr(params["jaxpr"], mask, None)
        results = bind_call(primitive, body, [*primals, *keep(tangents, mask)], params)
        return unpack_jvp(results, nonzero_out)

    def transpose(cts: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
        bind = lambda body, operands: bind_call(primitive, body, operands, params)
        return transpose_call(bind, params["jaxpr"], cts, args)

    def batch(axis: Axis, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
        body, out_dims = batch_jaxpr(params["jaxpr"], axis, dims, None)
        return bind_call(primitive, body, args, params), out_dims

    def prune(eqn: Eqn, used_out: Mask) -> Eqn:
        jaxpr, used_in = dce(eqn.params["jaxpr"], used_out)
        if jaxpr is eqn.params["jaxpr"]:
            return eqn
        invars, outvars = keep(eqn.invars, used_in), keep(eqn.outvars, used_out)
        return Eqn(primitive, invars, outvars, eqn.params | {"jaxpr": jaxpr}, eqn.source)

    def guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
        body = guard_jaxpr(params["jaxpr"], mask.aval.vma)
        return bind_call(primitive, body, [mask, *args], params)

    def replay(args: Sequence[Any], params: Params, policy: Policy) -> Any:
        record, again = map(Closure, replay_jaxpr(params["jaxpr"], policy))
        results, saved = cut(bind_call(primitive, record, args, params), len(again.out_avals))
        return results, saved, lambda xs, kept: bind_call(primitive, again, [*xs, *kept], params)

    shared_rules: dict[str, Any] = {
        "infer": infer,
        "jvp": jvp,
        "transpose": transpose,
        "on_batch": axis_aware(lambda: primitive, batch),
        "dce": prune,
        "guard": guard,
        "passes_guard_on": True,
        "replay": replay,
        "effects": inner_effects,
    }
    primitive = Primitive(
        label, multiple_results=True, holds=Holds.CALL, **shared_rules | own_rules
    )
    return primitive


def split_call(
    primitive: Primitive, router: Router, args: Sequence[Any], params: Params, late_params: Params
) -> list[Any]:
    """Split a call into two, of which the late one takes `late_params`."""
    late_in = router.late(args)
    halves = split_jaxpr(params["jaxpr"], late_in, None, router.hoisting)
    if halves.is_all_late:
        return router.append(primitive, args, late_params)
    early_args = drop(args, late_in)
    if halves.early.jaxpr.eqns:
        results = bind_call(primitive, halves.early, early_args, params)
    else:
        results = halves.early(*early_args)
    early_outs, residuals = halves.unpack(early_args, results)
    late_outs = router.append(
        primitive, [*residuals, *keep(args, late_in)], late_params | {"jaxpr": halves.late}
    )
    return merge(halves.late_out, late_outs, early_outs)


def lower_call(
    ctx: Emitter, outs: Any, *args: Value, jaxpr: Jaxpr, name: str, **_: Any
) -> list[Value]:
    if ctx.loops and check_p in jaxpr.primitives:  # A check reads the iterations of its loops.
        return ctx.inline(jaxpr, args)
    return emit_call(ctx, jaxpr, args, name)


jit_p: Primitive = call_primitive(
    "jit",
    lower=lower_call,
    split=lambda router, args, params: split_call(jit_p, router, args, params, params),
    takes_masks=True,
)


def call(body: Closure, args: Sequence[Any], name: str, options: Overrides = ()) -> list[Any]:
    """XLA's `options` apply to each program derived from `body` that is compiled on its own."""
    params = {"name": name, "options": options} if options else {"name": name}
    return bind_call(jit_p, body, args, params)
