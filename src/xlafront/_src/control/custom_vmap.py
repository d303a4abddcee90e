"""The primitive behind `custom_vmap`: a call that `vmap` replaces by a rule.

`rule(size, batched, operands) -> (results, batched)` takes and gives batch axes in front. It stays
a Python function, and differentiation wraps it, so that the rule applies on either side of `vmap`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.lists import Mask, cut, drop, either, keep, merge, spread
from xlafront._src.control.call import call_primitive
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.core.trace import under
from xlafront._src.ops.shape.broadcasting import batch_at, filled, instantiate
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, batch_flat, is_batched, leading
from xlafront._src.transforms.guard import guarded
from xlafront._src.transforms.jvp import fill_zeros, jvp_flat, jvp_jaxpr, nonzero, unpack_jvp
from xlafront._src.transforms.replay import Policy, silenced
from xlafront._src.transforms.split import Router, split_jaxpr

VmapRule = Callable[[int, Mask, Sequence[Any]], tuple[list[Any], Mask]]


def bind_custom_vmap(body: Closure, rule: VmapRule, args: Sequence[Any], name: str) -> list[Any]:
    """Call `body(*args)`, with a rule on `args`. What `body` captured must never be batched."""
    count = len(body.consts)

    def on_all(size: int, batched: Mask, operands: Sequence[Any]) -> tuple[list[Any], Mask]:
        return rule(size, batched[count:], operands[count:])

    params = {"jaxpr": body.jaxpr, "rule": on_all if count else rule, "name": name}
    return custom_vmap_p.bind(*body.consts, *args, **params)


def _batch(
    axis: Axis, args: Sequence[Any], dims: Dims, *, jaxpr: Jaxpr, rule: VmapRule, name: str
) -> tuple[list[Any], Dims]:
    if not any(is_batched(dims)):  # The body only communicates over the axis.
        return batch_flat(Closure(jaxpr), axis, args, dims)
    pairs = zip(args, dims, strict=True)
    operands = [x if dim is None else move_axis(x, dim, 0) for x, dim in pairs]
    try:
        results, batched = rule(axis.size, is_batched(dims), operands)
    except NameError as error:
        if axis.name in jaxpr.named_axes:
            error.add_note(
                f"The vmap rule of {name} runs outside the vmap, so it cannot use the axis "
                f"{axis.name!r}. Move the collective out of {name}."
            )
        raise
    return results, leading(batched)


def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, jaxpr: Jaxpr, rule: VmapRule, name: str
) -> tuple[list[Any], list[Any]]:
    perturbed, count = nonzero(tangents), len(primals)
    # The rule may give a tangent where the body gives none.
    inexact = tuple(aval.kind in "fc" for aval in jaxpr.out_avals)
    body, _ = jvp_jaxpr(jaxpr, perturbed, inexact)

    def differentiated(size: int, batched: Mask, args: Sequence[Any]) -> tuple[list[Any], Mask]:
        if not any(batched[:count]):  # Only tangents are mapped, as in `jacfwd`.
            results, dims = batch_flat(body, Axis(None, size), args, leading(batched))
            pairs = zip(results, dims, strict=True)
            return [x if d is None else move_axis(x, d, 0) for x, d in pairs], is_batched(dims)
        # A value and its tangent are batched together.
        joint = either(batched[:count], spread(perturbed, batched[count:], False))
        triples = zip(args, batched, [*joint, *keep(joint, perturbed)], strict=True)
        widened = [batch_at(x, None, size) if due and not has else x for x, has, due in triples]
        xs, ts = cut(widened, count)
        out_batched: Mask = ()

        def apply_rule(*operands: Any) -> list[Any]:
            nonlocal out_batched
            results, out_batched = rule(size, joint, operands)
            return results

        outs, out_tangents = jvp_flat(apply_rule, xs, fill_zeros(perturbed, ts, xs))
        outs += map(instantiate, keep(out_tangents, inexact))
        return outs, (*out_batched, *keep(out_batched, inexact))

    operands = [*primals, *keep(tangents, perturbed)]
    return unpack_jvp(bind_custom_vmap(body, differentiated, operands, name), inexact)


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    """The early results come from the call, with its rule, and the late ones from its body."""
    if router.hoisting:
        return router.append(custom_vmap_p, args, params)
    jaxpr, late_in = params["jaxpr"], router.late(args)
    late_out = split_jaxpr(jaxpr, late_in, None, False).late_out
    early_outs = []
    if jaxpr.effects or not all(late_out):
        stand_ins = [filled(x.aval, 0) for x in keep(args, late_in)]
        operands = merge(late_in, stand_ins, drop(args, late_in))
        early_outs = drop(custom_vmap_p.bind(*operands, **params), late_out)
    quiet = silenced(Closure(jaxpr), f"In reverse mode, {params['name']}")
    with under(router):
        return merge(late_out, keep(quiet(*args), late_out), early_outs)


def _guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
    """A rule cannot mask effects lane by lane, so a body that has some takes its place."""
    if params["jaxpr"].effects:
        return guarded(mask, Closure(params["jaxpr"]), *args)
    return custom_vmap_p.bind(*args, **params)


def _replay(args: Sequence[Any], params: Params, policy: Policy) -> Any:
    jaxpr, results = params["jaxpr"], custom_vmap_p.bind(*args, **params)
    if not jaxpr.effects:
        return results, [], lambda operands, _: custom_vmap_p.bind(*operands, **params)
    return results, results, lambda _, saved: saved


custom_vmap_p: Primitive = call_primitive(
    "custom_vmap_call",
    lower=lambda ctx, outs, *args, jaxpr, **_: ctx.inline(jaxpr, args),
    jvp=_jvp,
    split=_split,
    transpose=None,  # `split` leaves no such call in a linear program.
    on_batch=axis_aware(lambda: custom_vmap_p, _batch),
    guard=_guard,
    replay=_replay,
    dce=None,
)
