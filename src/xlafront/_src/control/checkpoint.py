"""The `checkpoint` primitive: a call whose residuals are recomputed in the backward pass."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import NEVER_INLINE, emit_call
from xlafront._src.base.lists import cut, drop, keep, merge
from xlafront._src.control.call import call_primitive
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.runtime import xla
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.recompute import recompute
from xlafront._src.transforms.split import Router


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    if router.hoisting:
        return router.append(checkpoint_p, args, params)
    late_in = router.late(args)
    plan = recompute(params["jaxpr"], late_in, None, params["policy"])
    late, used = dce(plan.joint.jaxpr, plan.late_out)
    operands = [*plan.joint.consts, *args]
    used_operands, saved = cut(used, len(operands))
    results = plan.recording(tuple(saved))(*drop(args, late_in))
    early_outs, residuals = cut(results, plan.late_out.count(False))
    late_params = params | {"jaxpr": late, "differentiated": True}
    late_outs = router.append(checkpoint_p, keep(operands, used_operands) + residuals, late_params)
    return merge(plan.late_out, late_outs, early_outs)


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
        return ctx.inline(jaxpr, args)
    if ctx.platform == "cpu" and not xla.CPU_KEEPS_BARRIERS:
        return emit_call(ctx, jaxpr, args, "checkpoint", NEVER_INLINE)
    # Covering the cotangents too keeps XLA from merging the recomputation with the original, and
    # from running it before the backward pass needs it.
    return ctx.inline(jaxpr, ctx.op("stablehlo.optimization_barrier", args, [x.aval for x in args]))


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
