"""The `checkpoint` primitive: a call whose residuals are recomputed in the backward pass."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import NEVER_INLINE, emit_call
from xlafront._src.base.lists import cut, drop, keep, merge
from xlafront._src.control.call import call, call_primitive, lower_call
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, evaluates_eagerly
from xlafront._src.runtime import xla
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.recompute import recompute
from xlafront._src.transforms.split import Router

FORWARD_HALF = "checkpoint.forward"  # The name of such a call.
_MIN_CALLED = 32  # Equations.


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    if router.hoisting:
        return router.append(checkpoint_p, args, params)
    late_in = router.late(args)
    plan = recompute(params["jaxpr"], late_in, None, params["policy"])
    late, used = dce(plan.joint.jaxpr, plan.late_out)
    operands = [*plan.joint.consts, *args]
    used_operands, saved = cut(used, len(operands))
    results = _run_forward(router, plan.recording(tuple(saved)), drop(args, late_in))
    early_outs, residuals = cut(results, plan.late_out.count(False))
    late_params = params | {"jaxpr": late, "differentiated": True}
    late_outs = router.append(checkpoint_p, keep(operands, used_operands) + residuals, late_params)
    return merge(plan.late_out, late_outs, early_outs)


def _run_forward(router: Router, half: Closure, args: Sequence[Any]) -> list[Any]:
    """In place the first time. A long half that recurs is staged as one call, and lowered once."""
    recurs = half.jaxpr in router.bodies
    router.bodies[half.jaxpr] = half.jaxpr
    if recurs and len(half.jaxpr.eqns) >= _MIN_CALLED and not evaluates_eagerly():
        return call(half, args, FORWARD_HALF)
    return half(*args)


def _lower(
    ctx: Emitter,
    outs: Any,
    *args: Value,
    jaxpr: Jaxpr,
    differentiated: bool,
    prevent_cse: bool,
    **_: Any,
) -> list[Value]:
    if not (differentiated and prevent_cse and args):
        return _lower_body(ctx, outs, jaxpr, args)
    if ctx.platform == "cpu" and not (xla.CPU_KEEPS_BARRIERS or ctx.module.target.is_portable):
        return emit_call(ctx, jaxpr, args, "checkpoint", NEVER_INLINE)
    # Covering the cotangents too keeps XLA from merging the recomputation with the original, and
    # from running it before the backward pass needs it.
    held = ctx.op("stablehlo.optimization_barrier", args, [x.aval for x in args])
    return _lower_body(ctx, outs, jaxpr, held)


def _lower_body(ctx: Emitter, outs: Any, jaxpr: Jaxpr, args: Sequence[Value]) -> list[Value]:
    """In place the first time. A body that recurs becomes a function, which XLA inlines."""
    if jaxpr in ctx.module.inlined:
        return lower_call(ctx, outs, *args, jaxpr=jaxpr, name="checkpoint")
    ctx.module.inlined.add(jaxpr)
    return ctx.inline(jaxpr, args)


checkpoint_p: Primitive = call_primitive(
    "checkpoint",
    lower=_lower,
    split=_split,
    takes_masks=True,
)

# Marks a value for the policies that save by name. Its tangent is not marked.
name_p: Primitive = Primitive(
    "name",
    infer=lambda x, *, name: x,
    numpy=lambda x, *, name: x,
    lower=lambda ctx, out, x, *, name: x,
    partials=[lambda t, out, x, *, name: t],
    transpose=lambda ct, x, *, name: [ct],
    elementwise=True,
)
