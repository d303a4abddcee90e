"""The `while` primitive. It runs its body for as long as the first carry is true.

The user's test is part of the body, so the test's effects need no special treatment.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_while
from xlafront._src.backend.host import no_callback_has_failed
from xlafront._src.base.lists import cut, drop, keep, merge, spread
from xlafront._src.control.lanes import call_for_lanes, select_lanes
from xlafront._src.control.loop import (
    CARRY,
    CONST,
    Loop,
    batch_loop,
    bind_loop,
    carry_types,
    loop_dce,
    loop_jvp,
)
from xlafront._src.control.progress import progress_bar, progress_p
from xlafront._src.control.reversal import (
    MOST_STEPS,
    default_slots,
    row,
    transpose_by_replay,
    with_row,
)
from xlafront._src.core.jaxpr import Jaxpr, Var, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.ops.effects.callbacks import check_p, may_call_python
from xlafront._src.ops.parallel.variance import pvary_p
from xlafront._src.ops.pointwise.logic import and_p
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import batch_at, filled
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, stack_lanes
from xlafront._src.transforms.guard import needs_guard
from xlafront._src.transforms.recompute import recompute
from xlafront._src.transforms.replay import Policy, needs_saved_values, replay_jaxpr
from xlafront._src.transforms.split import Router
from xlafront._src.transforms.transpose import linear_mask
from xlafront._src.values import dtypes
from xlafront._src.values.convert import literal
from xlafront._src.values.types import INDEX, ShapedArray, with_axis

_USUAL_STEPS = 100
UNBOUNDED: Params = {"max_steps": None, "checkpoints": None}


def bind_while(
    body: Closure, consts: Sequence[Any], carry: Sequence[Any], params: Params
) -> list[Any]:
    ins = [CONST] * len(consts) + [CARRY] * len(carry)
    return bind_loop(while_p, body, [*consts, *carry], ins, [CARRY] * len(carry), params, 1)


def run_while(
    step: Callable[..., Sequence[Any]], carry: Sequence[Any], params: Params
) -> list[Any]:
    """`carry = step(*carry)` while `carry[0]`. The types of the carry may only gain variance."""
    avals = [x.aval for x in carry]
    while True:
        body = stage(step, avals)
        pairs = zip(avals, body.out_avals, strict=True)
        grown = [aval.update(vma=aval.vma | out.vma) for aval, out in pairs]
        if grown == avals:
            return bind_while(body, [], carry, params)
        avals = grown


def repeat(
    test: Callable[..., Any], step: Callable[..., Sequence[Any]], state: Sequence[Any]
) -> list[Any]:
    """A while loop over a list of arrays."""

    def body(_: Any, *now: Any) -> list[Any]:
        after = step(*now)
        return [test(*after), *after]

    return run_while(body, [test(*state), *state], UNBOUNDED)[1:]


def _infer(*avals: ShapedArray, **params: Any) -> list[ShapedArray]:
    carry = carry_types("while", Loop.of(params), avals)
    return [aval.update(vma=aval.vma | carry[0].vma) for aval in carry]


def _outlives_failures(ctx: Emitter, body: Jaxpr) -> bool:
    """Whether a loop with callbacks has to ask if one has raised, which stops only a lone device.

    Under `shard_map` the devices would learn it in different iterations, which is safe only if
    they do not communicate.
    """
    return ctx.device_count > 1 and not (ctx.module.manual_axes and _communicates(body))


def _communicates(jaxpr: Jaxpr) -> bool:
    """`axis_index` and `pvary` name axes too, but the one has no operand and the other no work."""
    return any(map(_communicates, jaxpr.subjaxprs())) or any(
        eqn.primitive.named_axes and eqn.invars and eqn.primitive is not pvary_p
        for eqn in jaxpr.eqns
    )


def _lower(
    ctx: Emitter, outs: Sequence[ShapedArray], *args: Value, jaxpr: Jaxpr, num_consts: int, **_: Any
) -> list[Value]:
    consts, carry = cut(args, num_consts)

    def step(i: Any, *now: Value) -> list[Value]:
        host_uses = ctx.host_uses
        go, *after = ctx.in_iteration(i, jaxpr, [*consts, *now], _USUAL_STEPS)
        if ctx.host_uses > host_uses and _outlives_failures(ctx, jaxpr):
            go = no_callback_has_failed(ctx, go, bool(jaxpr.effects))
        return [go, *after]

    if jaxpr.primitives.isdisjoint([check_p, progress_p]):
        uncounted = lambda *now: step(None, *now)
        return emit_while(ctx, carry, lambda go, *_: go, uncounted, bool(jaxpr.effects))
    counted = lambda i, *now: [ctx.call(lambda n: n + 1, i), *step(i, *now)]
    state = [ctx.literal(literal(0, dtypes.int32)), *carry]
    with progress_bar(ctx, jaxpr) as bar:
        return bar.loop(state, lambda _, go, *rest: go, counted)[1:]


def _test_of_state(body: Jaxpr, num_consts: int) -> Jaxpr:
    """(consts, the carry after a step, less its flag) -> the flag.

    It has no equations if the test needs more than that, or must not run for an idle lane.
    """
    inputs = dict.fromkeys(body.invars[:num_consts])
    for atom in body.outvars[1:]:
        inputs[atom if type(atom) is Var and atom not in inputs else Var(atom.aval)] = None
    needed, eqns = {body.outvars[0]} - set(inputs), []
    for eqn in reversed(body.eqns):
        if not needed.isdisjoint(eqn.outvars):
            eqns.append(eqn)
            needed.difference_update(eqn.outvars)
            needed.update(x for x in eqn.invars if type(x) is Var and x not in inputs)
    test = Jaxpr(list(inputs), body.outvars[:1], eqns[::-1])
    redefines = any(var in inputs for eqn in eqns for var in eqn.outvars)
    is_plain = not (needs_guard(test) or any(map(may_call_python, test.primitives)))
    return test if is_plain and not (needed or redefines) else Jaxpr([], [], [])


def _batch(axis: Axis, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
    loop = Loop.of(params)
    body, operands, out_dims = batch_loop(loop, axis, args, dims)
    if out_dims[0] is None:
        return bind_loop(while_p, body, operands, loop.ins, loop.outs, params), out_dims
    # Lanes stop at different times: run until all have, and freeze those that are done.
    consts, const_dims = loop.inputs(CONST, args), loop.inputs(CONST, dims)
    pairs = zip(loop.inputs(CARRY, args), loop.inputs(CARRY, dims), strict=True)
    carry = [batch_at(x, dim, axis.size) for x, dim in pairs]

    test = _test_of_state(loop.jaxpr, len(consts))

    def step(_: Any, *now: Any) -> list[Any]:
        lane_dims = (*const_dims, *[0] * len(now))
        after = call_for_lanes(axis, loop.jaxpr, now[0], [*consts, *now], lane_dims)
        after = [select_lanes(now[0], new, old) for new, old in zip(after, now, strict=True)]
        if test.eqns:  # XLA would compute the body twice: for the old test, and for the state.
            (go,) = stack_lanes(Closure(test), axis, [*consts, *after[1:]], lane_dims[:-1])
            after[0] = and_p.bind(now[0], go)
        return [reduce_or(after[0], [0]), *after]

    return run_while(step, [reduce_or(carry[0], [0]), *carry], params)[1:], [0] * len(carry)


def _guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
    consts, (go, *carry) = cut(args, params["num_consts"])
    return while_p.bind(*consts, and_p.bind(go, mask), *carry, **params)


def _replay(args: Sequence[Any], params: Params, policy: Policy) -> Any:
    results = while_p.bind(*args, **params)
    if needs_saved_values(params["jaxpr"], None):
        return results, results, lambda _, saved: saved
    silent = params | {"jaxpr": replay_jaxpr(params["jaxpr"], None).replay}
    return results, [], lambda operands, _: while_p.bind(*operands, **silent)


@memoized
def _counting(body: Jaxpr, carries: int, max_steps: int | None) -> Closure:
    """From inputs -> (carry, saved) to (inputs, step, buffers) -> (carry, step + 1, buffers)."""

    def step(*values: Any) -> list[Any]:
        args, (i,), buffers = cut(values, len(body.invars), 1)
        carry, saved = cut(Closure(body)(*args), carries)
        return [*carry, i + 1, *(with_row(b, i, x) for b, x in zip(buffers, saved, strict=True))]

    buffers = [with_axis(aval, 0, max_steps or 1) for aval in body.out_avals[carries:]]
    return stage(step, [*body.in_avals, INDEX, *buffers])


def _run_counting(body: Closure, args: Sequence[Any], carries: int, params: Params) -> Any:
    """Run a loop. Returns its carry, its number of steps, and its other outputs, stacked."""
    counting = _counting(body.jaxpr, carries, params["max_steps"])
    extra = [filled(aval, 0) for aval in counting.jaxpr.in_avals[len(body.jaxpr.invars) :]]
    consts, carry = cut([*body.consts, *args], len(body.jaxpr.invars) - carries)
    final, (steps,), buffers = cut(bind_while(counting, consts, carry + extra, params), carries, 1)
    return final, steps, buffers


@memoized
def _counted(body: Jaxpr, saved_count: int, max_steps: int | None) -> Closure:
    """From (consts, carry, saved) -> carry to a body that runs a given number of steps:
    (steps, buffers, consts, go, step, carry) -> (go, step + 1, carry).
    """
    carries = len(body.outvars)
    const_types, state_types, saved = cut(
        body.in_avals, len(body.invars) - carries - saved_count, carries
    )

    def step(steps: Any, *values: Any) -> list[Any]:
        buffers, consts, (_, i), carry = cut(values, saved_count, len(const_types), 2)
        after = Closure(body)(*consts, *carry, *(row(buffer, i) for buffer in buffers))
        return [i + 1 < steps, i + 1, *after]

    count, flag = INDEX, ShapedArray((), dtypes.bool_)
    buffers = [with_axis(aval, 0, max_steps or 1) for aval in saved]
    return stage(step, [count, *buffers, *const_types, flag, count, *state_types])


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    """The early loop counts its steps. The late one runs that many, recomputing what it needs."""
    loop = Loop.of(params)
    if router.hoisting:
        return router.append(while_p, args, params)
    _, late_in = loop.split(router.late(args), False)
    late_out = loop.carry_as_outputs(late_in)
    if late_out[0]:
        return router.append(while_p, args, params)
    plan = recompute(loop.jaxpr, late_in, late_out, None)
    joint, joint_consts = plan.joint
    candidates = len(plan.joint.in_avals) - len(args)
    roles = (*[CONST] * len(joint_consts), *loop.ins, *[CONST] * candidates)
    late, used_in, used_out = Loop(joint, roles, loop.outs).pruned(late_out)
    used_args, saved = cut(used_in, len(roles) - candidates)
    if any(saved) and params["max_steps"] is None:
        raise ValueError(
            "Reverse mode replays this while_loop silently, but its body uses the result of an "
            "effect (an io_callback), which must be saved at every step. Bound the loop: "
            "lax.while_loop(..., max_steps=n)."
        )
    early = plan.recording(tuple(saved))
    early_outs, steps, buffers = _run_counting(
        early, drop(args, late_in), late_out.count(False), params
    )
    consts, carry = cut(
        keep([*joint_consts, *args], used_args), late.ins.count(CONST) - len(buffers)
    )
    start = [steps > 0, literal(0, dtypes.int32)]
    body = _counted(late.jaxpr, len(buffers), params["max_steps"]).jaxpr
    counts = {"num_consts": 1 + len(buffers) + len(consts), "num_carry": 2 + len(carry)}
    operands = [steps, *buffers, *consts, *start, *carry]
    results = router.append(while_p, operands, params | counts | {"jaxpr": body})[2:]
    return merge(late_out, keep(spread(used_out, results), late_out), early_outs)


def _transpose(cts: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
    loop, undefined = Loop.of(params), linear_mask(args)
    # The transpose needs only the number of steps, so only the loop's test runs again. After a
    # split, that test reads a counter.
    test, used_in, _ = loop.pruned(tuple(i == 0 for i in range(len(loop.outs))))
    if any(keep(undefined, used_in)):
        raise NotImplementedError(
            "Cannot transpose a while_loop whose test reads its linear input."
        )
    silent = Closure(replay_jaxpr(test.jaxpr, None).replay)
    _, steps, _ = _run_counting(silent, keep(args, used_in), len(test.outs), params)
    bound = params["max_steps"] or MOST_STEPS
    slots = params["checkpoints"] or default_slots(params["max_steps"])
    return transpose_by_replay(repeat, loop, cts, args, undefined, steps, bound, min(slots, bound))


while_p: Primitive = Primitive(
    "while",
    multiple_results=True,
    holds=Holds.LOOP,
    infer=_infer,
    effects=inner_effects,
    lower=_lower,
    jvp=lambda primals, tangents, **params: loop_jvp(while_p, primals, tangents, params),
    split=_split,
    transpose=_transpose,
    takes_masks=True,
    on_batch=axis_aware(lambda: while_p, _batch),
    dce=lambda eqn, used: loop_dce(eqn, (True, *used[1:])),
    guard=_guard,
    replay=_replay,
)
