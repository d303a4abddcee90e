"""The `scan` primitive: a counted loop that reads and writes one slice per step."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.lists import Mask, cut, drop, keep, merge, spread
from xlafront._src.control.backward_step import accumulated, backward_step
from xlafront._src.control.loop import (
    CARRY,
    CONST,
    STACKED,
    Loop,
    Role,
    batch_loop,
    bind_loop,
    carry_types,
    loop_dce,
    loop_jvp,
)
from xlafront._src.control.progress import progress_bar
from xlafront._src.control.reversal import transpose_by_replay
from xlafront._src.control.while_loop import repeat
from xlafront._src.core.jaxpr import Jaxpr, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.transforms.batch import Axis, Dims, axis_aware
from xlafront._src.transforms.guard import guard_jaxpr
from xlafront._src.transforms.recompute import recompute
from xlafront._src.transforms.replay import Policy, replay_jaxpr
from xlafront._src.transforms.split import Router, Split, split_jaxpr
from xlafront._src.transforms.transpose import linear_mask
from xlafront._src.values import dtypes
from xlafront._src.values.convert import literal
from xlafront._src.values.sizes.dims import is_symbolic_dim, max_dim
from xlafront._src.values.types import INDEX, ShapedArray, with_axis, without_axis


def _infer(*avals: ShapedArray, length: int, **params: Any) -> list[ShapedArray]:
    loop = Loop.of(params)
    if any(aval.shape[:1] != (length,) for aval in loop.inputs(STACKED, avals)):
        raise TypeError(f"scan of length {length} got xs of {loop.inputs(STACKED, avals)}.")
    pairs = zip(avals, loop.ins, strict=True)
    per_step = [without_axis(aval, 0) if role is STACKED else aval for aval, role in pairs]
    ys = loop.outputs(STACKED, loop.jaxpr.out_avals)
    return carry_types("scan", loop, per_step) + [with_axis(aval, 0, length) for aval in ys]


def _lower(ctx: Emitter, outs: Sequence[ShapedArray], *args: Value, **params: Any) -> list[Value]:
    loop, length = Loop.of(params), params["length"]
    consts, xs = loop.inputs(CONST, args), loop.inputs(STACKED, args)
    corner = lambda at, array: [at, *[number(0)] * (array.aval.ndim - 1)]

    def number(value: int) -> Value:
        if is_symbolic_dim(value):
            return ctx.constant(value, INDEX)
        return ctx.literal(literal(value, dtypes.int32))

    def read(x: Value, at: Value) -> Value:
        item = without_axis(x.aval, 0)
        return ctx.reshape(ctx.dynamic_slice(x, corner(at, x), with_axis(item, 0, 1)), item)

    def write(ys: Value, y: Value, at: Value) -> Value:
        block = ctx.reshape(y, with_axis(y.aval, 0, 1))
        return ctx.op("stablehlo.dynamic_update_slice", [ys, block, *corner(at, ys)], ys.aval)

    def steps(count: int, i: Value, *state: Value) -> list[Value]:
        carry, stacks = cut(state, params["num_carry"])
        for _ in range(count):
            at = i
            if params["reverse"]:
                at = ctx.op("stablehlo.subtract", [number(length - 1), i], INDEX)
            inputs = [*consts, *carry, *(read(x, at) for x in xs)]
            results = ctx.in_iteration(at, loop.jaxpr, inputs, length)
            carry, ys = cut(results, len(carry))
            stacks = [write(stack, y, at) for stack, y in zip(stacks, ys, strict=True)]
            i = ctx.op("stablehlo.add", [i, number(1)], INDEX)
        return [i, *carry, *stacks]

    def test(i: Value, *_: Value) -> Value:
        return ctx.compare("LT", i, number(length - rest))

    unroll, rest = 1, 0  # Unrolling needs the length.
    if not is_symbolic_dim(length):
        unroll = params["unroll"]
        rest = length if unroll >= length else length % unroll
    # A symbolic length may turn out to be zero, and the body must still have a row to name.
    rows = max_dim(length, 1) if is_symbolic_dim(length) else length
    with_rows = lambda aval, count: aval.update((count, *aval.shape[1:]))
    if rows != length:
        spares = [ctx.constant(0, with_rows(x.aval, rows - length)) for x in xs]
        xs = [
            ctx.op(
                "stablehlo.concatenate", [x, spare], with_rows(x.aval, rows), "dimension = 0 : i64"
            )
            for x, spare in zip(xs, spares, strict=True)
        ]
    stacks = [ctx.constant(0, with_rows(aval, rows)) for aval in loop.outputs(STACKED, outs)]
    state = [number(0), *loop.inputs(CARRY, args), *stacks]
    with progress_bar(ctx, loop.jaxpr, length) as bar:
        if rest != length:
            state = bar.loop(state, test, lambda *now: steps(unroll, *now))
        results = steps(rest, *state)[1:]
    return [
        x if x.aval.shape == out.shape else ctx.slice(x, [(0, n, 1) for n in out.shape], out)
        for x, out in zip(results, outs, strict=True)
    ]


def _batch(axis: Axis, args: Sequence[Any], dims: Dims, **params: Any) -> Any:
    loop = Loop.of(params)
    body, operands, out_dims = batch_loop(loop, axis, args, dims)
    pairs = zip(out_dims, loop.outs, strict=True)
    result_dims = [dim if dim is None else dim + (role is STACKED) for dim, role in pairs]
    return bind_loop(scan_p, body, operands, loop.ins, loop.outs, params), result_dims


def _guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
    loop = Loop.of(params)
    body = guard_jaxpr(loop.jaxpr, mask.aval.vma)
    return bind_loop(scan_p, body, [mask, *args], [CONST, *loop.ins], loop.outs, params)


def _replay(args: Sequence[Any], params: Params, policy: Policy) -> Any:
    loop = Loop.of(params)
    record, replay = map(Closure, replay_jaxpr(loop.jaxpr, policy))
    saved_roles = [STACKED] * (len(record.out_avals) - len(loop.outs))
    results = bind_loop(scan_p, record, args, loop.ins, [*loop.outs, *saved_roles], params)

    def again(operands: Sequence[Any], saved: Sequence[Any]) -> list[Any]:
        ins = [*loop.ins, *saved_roles]
        return bind_loop(scan_p, replay, [*operands, *saved], ins, loop.outs, params)

    return *cut(results, len(loop.outs)), again


@memoized
def _also_returning(jaxpr: Jaxpr, inputs: tuple[int, ...]) -> Jaxpr:
    return Jaxpr(jaxpr.invars, [*jaxpr.outvars, *(jaxpr.invars[i] for i in inputs)], jaxpr.eqns)


def _run_early(
    halves: Split, args: Sequence[Any], ins: Sequence[Role], outs: Sequence[Role], params: Params
) -> tuple[list[Any], list[Any], list[Role]]:
    """Run the early half of a body. Returns its results, and the residuals with their roles.

    A residual is an operand, passed on; or invariant, and computed before the loop; or stacked.
    """
    early, consts = halves.early
    carried = tuple(i for i in halves.sources if i is not None and ins[i] is CARRY)
    body = _also_returning(early, tuple(len(consts) + i for i in carried))
    operands, roles = [*consts, *args], [*[CONST] * len(consts), *ins]
    varies = tuple(role is not CONST for role in roles)
    in_loop = tuple(i < len(outs) for i in range(len(body.outvars)))
    hoisted = split_jaxpr(body, varies, in_loop, True)
    fixed = drop(operands, varies)
    invariant, loop_consts = hoisted.unpack(fixed, hoisted.early(*fixed))
    results = bind_loop(
        scan_p,
        Closure(hoisted.late, loop_consts),
        keep(operands, varies),
        keep(roles, varies),
        [*outs, *[STACKED] * (sum(hoisted.late_out) - len(outs))],
        params,
    )
    values = merge(hoisted.late_out, results, invariant)
    kinds = [STACKED if late else CONST for late in hoisted.late_out]
    new, stacked = map(
        iter,
        cut(list(zip(values, kinds, strict=True))[len(outs) :], len(early.outvars) - len(outs)),
    )
    residuals = [
        next(new) if i is None else next(stacked) if ins[i] is CARRY else (args[i], ins[i])
        for i in halves.sources
    ]
    return values[: len(outs)], [x for x, _ in residuals], [role for _, role in residuals]


def _split_storing(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    loop = Loop.of(params)
    halves, late_in = loop.split(router.late(args), router.hoisting)
    if halves.is_all_late:
        return router.append(scan_p, args, params)
    late_out = halves.late_out
    early_outs, residuals, roles = _run_early(
        halves, drop(args, late_in), drop(loop.ins, late_in), drop(loop.outs, late_out), params
    )
    with router.appending():
        late_outs = bind_loop(
            scan_p,
            Closure(halves.late),
            [*residuals, *keep(args, late_in)],
            [*roles, *keep(loop.ins, late_in)],
            keep(loop.outs, late_out),
            params,
        )
    return merge(late_out, late_outs, early_outs)


def _split_recomputing(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    """With `checkpoints`, the late loop carries the early values too, and nothing is stacked
    but what effects return.
    """
    loop = Loop.of(params)
    _, late_in = loop.split(router.late(args), False)
    plan = recompute(loop.jaxpr, late_in, loop.carry_as_outputs(late_in), None)
    late_out, (joint, joint_consts) = plan.late_out, plan.joint
    candidates = len(plan.joint.in_avals) - len(args)
    roles = (*[CONST] * len(joint_consts), *loop.ins, *[STACKED] * candidates)
    late, used_in, used_out = Loop(joint, roles, loop.outs).pruned(late_out)
    used_args, saved = cut(used_in, len(roles) - candidates)
    out_roles = drop(loop.outs, late_out)
    results = bind_loop(
        scan_p,
        plan.recording(tuple(saved)),
        drop(args, late_in),
        drop(loop.ins, late_in),
        out_roles + [STACKED] * sum(saved),
        params,
    )
    early_outs, stacks = cut(results, len(out_roles))
    operands = keep([*joint_consts, *args], used_args) + stacks
    with router.appending():
        results = bind_loop(scan_p, Closure(late.jaxpr), operands, late.ins, late.outs, params)
    return merge(late_out, keep(spread(used_out, results), late_out), early_outs)


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    if params["checkpoints"] is None:
        return _split_storing(router, args, params)
    if router.hoisting:
        return router.append(scan_p, args, params)
    return _split_recomputing(router, args, params)


@memoized
def _accumulating(body: Jaxpr, summed: Mask, types: tuple[ShapedArray, ...]) -> Closure:
    """(totals, inputs) -> outputs, where each `summed` output is added to its total."""

    def step(*values: Any) -> list[Any]:
        totals, args = cut(values, sum(summed))
        outs = Closure(body)(*args)
        return merge(summed, map(accumulated, totals, keep(outs, summed)), drop(outs, summed))

    return stage(step, [*types, *body.in_avals])


def _transpose(cts: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
    loop, undefined, length = Loop.of(params), linear_mask(args), params["length"]
    if params["checkpoints"] is not None:
        position = (lambda i: length - 1 - i) if params["reverse"] else (lambda i: i)
        steps, slots = literal(length, dtypes.int32), params["checkpoints"]
        return transpose_by_replay(
            repeat, loop, cts, args, undefined, steps, length, slots, position
        )
    linear = tuple(bit or role is CARRY for bit, role in zip(undefined, loop.ins, strict=True))
    step = backward_step(loop, linear, cts, args, length)
    (body, consts), roles = step.body, step.roles
    summed = tuple(role is CONST for role in roles)
    types = tuple(keep(step.totals, summed))
    totals = [filled(aval, 0) for aval in types]
    results = bind_loop(
        scan_p,
        _accumulating(body, summed, types),
        [*totals, *consts, *drop(args, linear), *step.given],
        [
            *[CARRY] * len(totals),
            *[CONST] * len(consts),
            *drop(loop.ins, linear),
            *step.given_roles,
        ],
        [STACKED if role is STACKED else CARRY for role in roles],
        params | {"reverse": not params["reverse"]},
    )
    return step.cotangents(results)


scan_p: Primitive = Primitive(
    "scan",
    multiple_results=True,
    holds=Holds.LOOP,
    infer=_infer,
    effects=inner_effects,
    lower=_lower,
    jvp=lambda primals, tangents, **params: loop_jvp(scan_p, primals, tangents, params),
    split=_split,
    transpose=_transpose,
    takes_masks=True,
    on_batch=axis_aware(lambda: scan_p, _batch),
    dce=loop_dce,
    guard=_guard,
    passes_guard_on=True,
    replay=_replay,
)
