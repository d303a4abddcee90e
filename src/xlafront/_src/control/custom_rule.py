"""The primitives behind `custom_jvp` and `custom_vjp`.

`custom_call` means its body, but is differentiated by `rule(primals, tangents)`. `custom_lin` is
a linear map that is known only by its transpose. Both may have a `backward(cotangents, operands)`,
in the form of a transpose rule. Rules stay Python functions, since they usually call their own
function; a transformation wraps them instead of applying itself.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.lists import Mask, cut, drop, keep, merge, spread
from xlafront._src.control.captured import call_replacing
from xlafront._src.core.check import check_operands
from xlafront._src.core.jaxpr import Jaxpr, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive, UndefinedPrimal, Zero
from xlafront._src.core.stage import Closure, rearrange, stage
from xlafront._src.core.trace import Origin, Trace, Tracer, under
from xlafront._src.ops.effects.refs import get_p
from xlafront._src.ops.shape.broadcasting import batch_at, instantiate, reduce_sum
from xlafront._src.transforms.batch import (
    Axis,
    BatchTrace,
    Dims,
    axis_aware,
    batch_flat,
    batch_jaxpr,
    is_batched,
    move_batch_axes,
)
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.discharge import RefUse, discharge, has_state, with_cells, write_back
from xlafront._src.transforms.guard import guard_jaxpr, guarded
from xlafront._src.transforms.jvp import (
    JVPTrace,
    fill_zeros,
    jvp_flat,
    nonzero,
    unpack_jvp,
    zero_for,
)
from xlafront._src.transforms.masks.watcher import Watcher
from xlafront._src.transforms.replay import Policy, needs_saved_values, silenced
from xlafront._src.transforms.split import Router
from xlafront._src.transforms.transpose import backward_pass, linear_mask, stage_linear
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.types import ShapedArray, with_axis, without_axis

JvpRule = Callable[[Sequence[Any], Sequence[Any]], tuple[list[Any], list[Any]]]
Backward = Callable[[Sequence[Any], Sequence[Any]], list[Any]]
# Calls a function from arrays to arrays in some special way: `run(function, arrays)`.
Runner = Callable[[Callable[..., list[Any]], list[Any]], list[Any]]


def run_rule(run: Runner, rule: JvpRule, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """Apply a JVP rule through `run`, which sees arrays only: symbolic zeros go around it."""
    nonzero_in, nonzero_out = nonzero(tangents), nonzero([])

    def flat(*values: Any) -> list[Any]:
        nonlocal nonzero_out
        xs, ts = cut(values, len(primals))
        outs, out_tangents = rule(xs, fill_zeros(nonzero_in, ts, xs))
        nonzero_out = nonzero(out_tangents)
        return outs + keep(out_tangents, nonzero_out)

    results = run(flat, [*primals, *keep(tangents, nonzero_in)])
    return unpack_jvp(results, nonzero_out)


def _batched_rule(rule: JvpRule, name: str, axis: Axis, dims: Dims, out_dims: Dims) -> JvpRule:
    def batched(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        in_dims = [*dims, *keep(dims, nonzero(tangents))]
        found: Dims = ()

        def run(flat: Any, values: list[Any]) -> list[Any]:
            nonlocal found
            results, found = batch_flat(flat, axis, values, in_dims)
            return results

        outs, out_tangents = run_rule(run, rule, primals, tangents)
        mask = nonzero(out_tangents)
        targets = [*out_dims, *keep(out_dims, mask)]
        if any(dim is not None and to is None for dim, to in zip(found, targets, strict=True)):
            raise ValueError(
                f"Under vmap, the rule of {name} gives each lane its own value for a result, or "
                "for a Ref, that lanes share."
            )
        moved = move_batch_axes(axis, outs + keep(out_tangents, mask), found, targets)
        return unpack_jvp(moved, mask)

    return batched


def _batched_backward(backward: Backward, axis: Axis, dims: Dims, out_dims: Dims) -> Backward:
    lane_type = lambda aval, dim: aval if dim is None else without_axis(aval, dim)

    def batched(cts: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        linear, given, returned = linear_mask(args), nonzero(cts), nonzero([])

        def lane(*values: Any) -> list[Any]:
            nonlocal returned
            known, lane_cts = cut(values, linear.count(False))
            unknown = [
                UndefinedPrimal(lane_type(x.aval, d))
                for x, d in keep(zip(args, dims, strict=True), linear)
            ]
            zeros = [
                Zero(lane_type(ct.aval, d))
                for ct, d in drop(zip(cts, out_dims, strict=True), given)
            ]
            results = backward(merge(given, lane_cts, zeros), merge(linear, unknown, known))
            returned = tuple(ct is not None and type(ct) is not Zero for ct in results)
            return keep(results, returned)

        operands, in_dims = (
            drop(args, linear) + keep(cts, given),
            drop(dims, linear) + keep(out_dims, given),
        )
        results, found = batch_flat(lane, axis, operands, in_dims)
        # An operand that the lanes share collects all their cotangents.
        placed = [
            reduce_sum(batch_at(ct, dim, axis.size), [0])
            if to is None
            else batch_at(ct, dim, axis.size, to)
            for ct, dim, to in zip(results, found, keep(dims, returned), strict=True)
        ]
        return spread(returned, placed)

    return batched


def _guarded_backward(backward: Backward) -> Backward:
    return lambda cts, args: [None, *guarded(args[0], backward, cts, args[1:])]


def _transpose(cts: Sequence[Any], *args: Any, backward: Backward, **_: Any) -> list[Any]:
    return backward(cts, args)


def apply_linear(*args: Any, backward: Backward, tangents: int, results: Any, name: str) -> Any:
    """Forward mode through a `custom_vjp`: the transpose of its backward rule."""
    residuals, inputs = cut(args, len(args) - tangents)
    unknown = [UndefinedPrimal(x.aval) for x in inputs]

    def pull(*cts: Any) -> list[Any]:
        found = backward(cts, residuals + unknown)[len(residuals) :]
        return [
            instantiate(zero_for(x) if ct is None else ct)
            for ct, x in zip(found, inputs, strict=True)
        ]

    quiet = silenced(stage(pull, results), f"In forward mode, the backward rule of {name}")
    try:
        return list(map(instantiate, backward_pass(stage_linear(quiet, results), inputs)))
    except NotImplementedError as error:
        raise TypeError(
            f"Forward mode through the custom_vjp function {name} transposes its backward rule, "
            f"which must be linear in the cotangent. {str(error).partition('.')[0]}. Use reverse "
            "mode, or custom_jvp."
        ) from None


def _batch_linear(axis: Axis, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
    out_dims = (0,) * len(params["results"])
    params["results"] = tuple(with_axis(aval, 0, axis.size) for aval in params["results"])
    params["backward"] = _batched_backward(params["backward"], axis, dims, out_dims)
    return custom_lin_p.bind(*args, **params), out_dims


# The operands of `custom_lin` are the residuals, and then `tangents` linear operands.
custom_lin_p: Primitive = Primitive(
    "custom_lin",
    multiple_results=True,
    infer=lambda *avals, results, **_: list(results),
    impl=apply_linear,
    expand=apply_linear,
    opaque=True,
    users_transpose=lambda **_: True,
    transpose=_transpose,
    on_batch=axis_aware(lambda: custom_lin_p, _batch_linear),
    guard=lambda mask, args, params: custom_lin_p.bind(
        mask, *args, **params | {"backward": _guarded_backward(params["backward"])}
    ),
    sets_variance=True,
    takes_refs=True,
)


def _infer(*avals: ShapedArray, jaxpr: Jaxpr, **_: Any) -> list[ShapedArray]:
    check_operands("custom_call", jaxpr.in_avals, avals)
    return jaxpr.out_avals


def _rebind(
    body: Closure, args: Sequence[Any], params: Params, rule: JvpRule, backward: Any
) -> Any:
    """Bind a transformed body, whose captured values the rules know nothing of."""
    count = len(body.consts)
    params = params | {"jaxpr": body.jaxpr, "rule": rule, "backward": backward}
    if count:
        params["rule"] = lambda primals, tangents: rule(primals[count:], tangents[count:])
        if backward is not None:
            params["backward"] = lambda cts, xs: [None] * count + backward(cts, xs[count:])
    return custom_call_p.bind(*body.consts, *args, **params)


def _batch(axis: Axis, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
    # The function and its rule may disagree on which results are batched, so all results are
    # batched, except the contents of refs, which the caller writes back. With no batched operand,
    # the function is batched only for its collectives, and the lanes may share its results.
    jaxpr, states, backward = params["jaxpr"], params["states"], params["backward"]
    targets = (0,) * (len(jaxpr.outvars) - states) + (None,) * states
    body, out_dims = batch_jaxpr(jaxpr, axis, dims, targets if any(is_batched(dims)) else None)
    rule = _batched_rule(params["rule"], params["name"], axis, dims, out_dims)
    backward = backward and _batched_backward(backward, axis, dims, out_dims)
    return _rebind(body, args, params, rule, backward), out_dims


def _guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
    rule = lambda primals, tangents: guarded(primals[0], params["rule"], primals[1:], tangents[1:])
    backward = params["backward"] and _guarded_backward(params["backward"])
    return _rebind(
        guard_jaxpr(params["jaxpr"], mask.aval.vma), [mask, *args], params, rule, backward
    )


def _replay(args: Sequence[Any], params: Params, policy: Policy) -> Any:
    results = custom_call_p.bind(*args, **params)
    if needs_saved_values(params["jaxpr"], policy):
        return results, results, lambda _, saved: saved
    what = f"Under recomputation, {params['name']} or its rule"
    quietly = lambda flat, values: silenced(stage(flat, [x.aval for x in values]), what)(*values)
    rule = lambda primals, tangents: run_rule(quietly, params["rule"], primals, tangents)
    body = silenced(Closure(params["jaxpr"]), what)
    return (
        results,
        [],
        lambda operands, _: _rebind(body, operands, params, rule, params["backward"]),
    )


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    if router.hoisting or params["backward"] is not None:
        return router.append(custom_call_p, args, params)
    with under(router):  # Applied to tangents, the function is linear and needs no rule.
        return Closure(params["jaxpr"])(*args)


custom_call_p: Primitive = Primitive(
    "custom_call",
    multiple_results=True,
    holds=Holds.CALL,
    infer=_infer,
    effects=inner_effects,
    users_transpose=lambda *, backward, **_: backward is not None,
    lower=lambda ctx, outs, *args, jaxpr, **_: ctx.inline(jaxpr, args),
    jvp=lambda primals, tangents, *, rule, **_: rule(primals, tangents),
    split=_split,
    transpose=_transpose,
    on_batch=axis_aware(lambda: custom_call_p, _batch),
    guard=_guard,
    replay=_replay,
)


def bind_custom(
    body: Closure,
    rule: JvpRule,
    args: Sequence[Any],
    captured: Sequence[Any],
    name: str,
    backward: Backward | None = None,
) -> list[Any]:
    """Stage a call of `body(*args)` with a rule on `args` that may close over `captured`.

    The operands are (captured values, args, contents of every ref among those), and the results
    end with the refs' new contents: either the function or its rule may touch any of them.
    """
    extras = list({id(x): x for x in (*body.consts, *captured)}.values())
    count, used = len(body.consts), len(body.jaxpr.invars)
    inputs = (*range(count), *(x.aval for x in extras[count:]), *range(count, used))
    jaxpr, operands = rearrange(body.jaxpr, inputs, None), [*extras, *args]
    is_ref = tuple(x.aval.kind == "r" for x in operands)
    refs, outputs = keep(operands, is_ref), len(jaxpr.outvars)
    if refs or has_state(jaxpr):
        jaxpr = discharge(jaxpr, RefUse(is_ref, is_ref))
    replaced = [isinstance(x, Tracer) or x.aval.kind == "r" for x in extras]
    closed_over, sizes = keep(extras, replaced), (len(extras), len(args))

    def full_rule(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        current, xs, contents = cut(primals, *sizes)
        _, ts, state_tangents = cut(tangents, *sizes)
        if not any(nonzero(ts)):
            # Only values that the function closes over are perturbed, and the rule does not cover
            # those.
            if any(keep(nonzero(tangents), dce(jaxpr, None)[1])):
                return jvp_flat(Closure(jaxpr), primals, tangents)
            outs = custom_call_p.bind(*primals, **params)
            return outs, list(map(zero_for, outs))
        _refuse_perturbed_closure(jaxpr, outputs, nonzero(tangents), *sizes, name)

        def run(flat: Callable[..., list[Any]], values: list[Any]) -> list[Any]:
            return call_replacing(closed_over, keep(current, replaced), flat, values)

        apply = lambda: run_rule(run, rule, xs, ts)
        if not contents:
            return apply()
        (outs, out_tangents), final = with_cells(apply, keep([*current, *xs], is_ref), contents)
        states = zip(final, contents, state_tangents, strict=True)
        return outs + final, out_tangents + [
            t if new is old else zero_for(new) for new, old, t in states
        ]

    if backward is not None:
        skip, inner = len(extras), backward
        backward = lambda cts, xs: [None] * skip + inner(cts, xs[skip:])
    params: Params = {"jaxpr": jaxpr, "rule": full_rule, "backward": backward}
    params |= {"name": name, "states": len(refs)}
    results = custom_call_p.bind(*operands, *map(get_p.bind, refs), **params)
    write_back(refs, results[outputs:])
    return results[:outputs]


def _refuse_perturbed_closure(
    jaxpr: Jaxpr, outputs: int, perturbed: Mask, extras: int, args: int, name: str
) -> None:
    _, used = dce(jaxpr, tuple(i < outputs for i in range(len(jaxpr.outvars))))
    if any(bit and used[i] for i, bit in enumerate(perturbed) if not extras <= i < extras + args):
        raise TypeError(
            f"{name} has a custom derivative for its arguments, but it also closes over a value "
            "that is being differentiated, for which the rule says nothing. Pass that value as "
            "an argument, or through stop_gradient."
        )


def _is_never_differentiated(trace: Trace, operands: Sequence[Any]) -> bool:
    """Whether a call runs now, with no transformation around it that could ask for its rule."""
    if trace.folds_constants and all(isinstance(x, ConcreteArray) for x in operands):
        return True
    while isinstance(trace, (BatchTrace, Watcher)):
        trace = trace.parent
    return trace.parent is None


def apply_custom(
    fun: Callable[..., Sequence[Any]],
    rule: JvpRule,
    args: Sequence[Any],
    captured: Sequence[Any],
    origin: Origin,
) -> list[Any]:
    """Call a function with a custom rule. Where nothing stages it, both run as plain Python."""
    trace = local.trace
    owns_any = lambda values: any(map(trace.owns, values))
    while type(trace) in (JVPTrace, Router) and not owns_any(args) and not owns_any(captured):
        trace = trace.parent
    if type(trace) is Router or _is_never_differentiated(trace, [*args, *captured]):
        return list(fun(*args))
    if type(trace) is JVPTrace and not owns_any(captured):
        with under(trace.parent):
            outs, tangents = rule(*trace.separate(args))
        return [trace.join(x, t) for x, t in zip(outs, tangents, strict=True)]
    return bind_custom(
        stage(fun, [x.aval for x in args], origin), rule, args, captured, origin.function
    )
