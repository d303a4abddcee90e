"""The `cond` primitive: an int32 index, in range, picks one of several branches."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, KnownIndex, Value
from xlafront._src.backend.emit_control import emit_case
from xlafront._src.base.lists import Mask, cut, drop, either, keep, merge, spread
from xlafront._src.control.lanes import call_for_lanes, needs_stand_in, select_lanes
from xlafront._src.core.check import check_operands
from xlafront._src.core.jaxpr import Eqn, Jaxpr, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, memoized, rearrange, stage
from xlafront._src.core.tiling_rules import joined
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, batch_jaxpr, is_batched, leading
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.discharge import bind_stateless
from xlafront._src.transforms.diverge import diverging
from xlafront._src.transforms.guard import guard_jaxpr
from xlafront._src.transforms.jvp import jvp_jaxpr, nonzero, unpack_jvp
from xlafront._src.transforms.replay import Policy, replay_jaxpr
from xlafront._src.transforms.split import Router, split_jaxpr
from xlafront._src.transforms.transpose import linear_mask
from xlafront._src.transforms.transpose_bodies import (
    Transposed,
    flattened,
    given_types,
    transpose_jaxpr,
    unflattened,
    wanted_masks,
    with_slots,
)
from xlafront._src.transforms.wide import with_widest_results
from xlafront._src.values import dtypes
from xlafront._src.values.types import ShapedArray

Branches = tuple[Jaxpr, ...]


def bind_cond(index: Any, branches: Sequence[Closure], args: Sequence[Any]) -> list[Any]:
    """Apply `cond` to branches that take `args`, and each have captured values of their own."""
    branches = [_without_repeats(branch) for branch in branches]
    consts = list({id(x): x for branch in branches for x in branch.consts}.values())

    def widened(branch: Closure) -> Jaxpr:
        own = {id(x): position for position, x in enumerate(branch.consts)}
        arguments = range(len(own), len(branch.jaxpr.invars))
        return rearrange(
            branch.jaxpr, (*(own.get(id(x), x.aval) for x in consts), *arguments), None
        )

    def bind(jaxprs: Sequence[Jaxpr], operands: list[Any]) -> list[Any]:
        # A result that every branch passes through is the operand itself.
        sources = [set(column) for column in zip(*map(_forwarded, jaxprs), strict=True)]
        passed = [len(found) == 1 and None not in found for found in sources]
        outputs, inputs = tuple(drop(range(len(passed)), passed)), tuple(range(len(operands)))
        results = []
        if outputs or any(jaxpr.effects for jaxpr in jaxprs):
            kept = tuple(rearrange(jaxpr, inputs, outputs) for jaxpr in jaxprs)
            results = cond_p.bind(index, *operands, branches=kept)
        return merge(passed, [operands[found.pop()] for found in keep(sources, passed)], results)

    return bind_stateless(bind, list(map(widened, branches)), [*consts, *args])


def _without_repeats(branch: Closure) -> Closure:
    repeats = len(set(map(id, branch.consts))) < len(branch.consts)
    return stage(branch, branch.in_avals) if repeats else branch


def _forwarded(jaxpr: Jaxpr) -> list[Any]:
    positions = {var: position for position, var in enumerate(jaxpr.invars)}
    return [positions.get(atom) for atom in jaxpr.outvars]


def _joined(
    branches: Branches, transform: Callable[..., tuple[Any, Mask]]
) -> tuple[list[Any], Mask]:
    """Transform each branch, forcing a property on all outputs where one branch has it."""
    first = [transform(branch, None) for branch in branches]
    union = either(*(mask for _, mask in first))
    pairs = zip(branches, first, strict=True)
    return [done if mask == union else transform(b, union)[0] for b, (done, mask) in pairs], union


def _infer(index: ShapedArray, *avals: ShapedArray, branches: Branches) -> list[ShapedArray]:
    for branch in branches:
        check_operands("cond", branch.in_avals, avals)
        check_operands("Each branch of cond", branches[0].out_avals, branch.out_avals)
    return [
        joined(*column).update(
            weak_type=all(aval.weak_type for aval in column),
            vma=index.vma.union(*(aval.vma for aval in column)),
        )
        for column in zip(*(branch.out_avals for branch in branches), strict=True)
    ]


def _lower(
    ctx: Emitter, outs: Sequence[ShapedArray], index: Value, *args: Value, branches: Branches
) -> list[Value]:
    if isinstance(index, KnownIndex):  # The other branches may have no lowering on this platform.
        chosen = ctx.inline(branches[index.index], args)
        return [Value(x.name, aval) for x, aval in zip(chosen, outs, strict=True)]
    bodies = [functools.partial(ctx.inline, branch, args) for branch in branches]
    return emit_case(ctx, index, bodies, outs, any(branch.effects for branch in branches))


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, branches: Branches) -> Any:
    mask = nonzero(tangents[1:])
    bodies, nonzero_out = _joined(branches, lambda branch, force: jvp_jaxpr(branch, mask, force))
    results = bind_cond(primals[0], bodies, [*primals[1:], *keep(tangents[1:], mask)])
    return unpack_jvp(results, nonzero_out)


def _transpose(cts: Sequence[Any], index: Any, *args: Any, branches: Branches) -> list[Any]:
    if any(linear_mask([index])):
        raise NotImplementedError("Cannot transpose a cond whose predicate is its linear input.")
    linear, types, wanted = linear_mask(args), given_types(cts), wanted_masks(args)

    def transform(branch: Jaxpr, force: Mask | None) -> tuple[Transposed, Mask]:
        # A branch that leaves an operand alone acts as a `where`, beside which gaps count.
        transposed = transpose_jaxpr(branch, linear, types, force, wanted, None, True)
        return transposed, transposed.nonzero

    found, mask = _joined(tuple([diverging(b, index.aval.vma) for b in branches]), transform)
    columns = zip(*(branch.slots for branch in found), strict=True)
    slots = tuple([tuple(sorted(set().union(*column))) for column in columns])
    bodies = with_widest_results([with_slots(branch, slots) for branch in found])
    given = flattened(keep(cts, nonzero(cts)), [ct.slots for ct in types if ct])
    results = bind_cond(index, bodies, drop(args, linear) + given)
    return [None, *spread(mask, unflattened(results, slots))]


def _branch_for_lanes(axis: Axis, branch: Jaxpr, mask: Any, args: Any, dims: Dims) -> list[Any]:
    if not needs_stand_in(branch, axis, dims):
        return call_for_lanes(axis, branch, mask, args, dims)
    run = stage(lambda: call_for_lanes(axis, branch, mask, args, dims), [])
    skip = stage(lambda: [filled(aval, 0) for aval in run.out_avals], [])
    return bind_cond(convert(reduce_or(mask, [0]), dtypes.int32), [skip, run], [])


def _batch(axis: Axis, operands: Sequence[Any], all_dims: Dims, *, branches: Branches) -> Any:
    (index, *args), dims = operands, all_dims[1:]
    if all_dims[0] is None:

        def transform(branch: Jaxpr, force: Mask | None) -> tuple[Closure, Mask]:
            if force is None:
                force = is_batched(batch_jaxpr(branch, axis, dims, None)[1])
            return batch_jaxpr(branch, axis, dims, leading(force))[0], force

        bodies, batched = _joined(branches, transform)
        return bind_cond(index, bodies, args), leading(batched)
    results = _branch_for_lanes(axis, branches[0], index == 0, args, dims)
    for number, branch in enumerate(branches[1:], 1):
        mask = index == number
        outs = _branch_for_lanes(axis, branch, mask, args, dims)
        results = [select_lanes(mask, new, old) for new, old in zip(outs, results, strict=True)]
    return results, [0] * len(results)


def _share_slots(
    needs: Sequence[Sequence[ShapedArray]],
) -> tuple[tuple[ShapedArray, ...], list[Any]]:
    """Extra results for branches that each need some: the slots' types, and each branch's slots."""
    slots: dict[tuple[ShapedArray, int], int] = {}
    assignments = []
    for avals in needs:
        seen: collections.Counter[ShapedArray] = collections.Counter()
        own = []
        for aval in avals:
            own.append(slots.setdefault((aval, seen[aval]), len(slots)))
            seen[aval] += 1
        assignments.append(tuple(own))
    return tuple(aval for aval, _ in slots), assignments


@memoized
def _filling_slots(jaxpr: Jaxpr, types: tuple[ShapedArray, ...], own: tuple[int, ...]) -> Jaxpr:
    """Its last outputs move to their slots; the other slots are zero."""

    def padded(*args: Any) -> list[Any]:
        outs, extra = cut(Closure(jaxpr)(*args), len(jaxpr.outvars) - len(own))
        given = dict(zip(own, extra, strict=True))
        return outs + [given[i] if i in given else filled(aval, 0) for i, aval in enumerate(types)]

    return stage(padded, jaxpr.in_avals).jaxpr


def _bind_with_slots(index: Any, branches: Sequence[Closure], args: Any, count: int) -> Any:
    """Run branches that have `count` outputs in common, and then some of their own.

    Returns the common results, the shared slots, and each branch's positions among them.
    """
    types, assignments = _share_slots([branch.out_avals[count:] for branch in branches])
    pairs = zip(branches, assignments, strict=True)
    padded = [Closure(_filling_slots(b.jaxpr, types, own), b.consts) for b, own in pairs]
    return *cut(bind_cond(index, padded, args), count), assignments


def _split(router: Router, operands: Sequence[Any], params: Params) -> list[Any]:
    index, *args = operands
    if router.owns(index):
        return router.append(cond_p, operands, params)
    late_in = router.late(args)

    def transform(branch: Jaxpr, force: Mask | None) -> tuple[Any, Mask]:
        halves = split_jaxpr(branch, late_in, force, router.hoisting)
        return halves, halves.late_out

    splits, late_out = _joined(params["branches"], transform)
    if all(halves.is_all_late for halves in splits):
        return router.append(cond_p, operands, params)
    early_args = drop(args, late_in)
    early_outs, slots, assignments = _bind_with_slots(
        index, [halves.early for halves in splits], early_args, late_out.count(False)
    )
    late = [
        Closure(halves.late, halves.unpack(early_args, early_outs + [slots[i] for i in own])[1])
        for halves, own in zip(splits, assignments, strict=True)
    ]
    with router.appending():
        return merge(late_out, bind_cond(index, late, keep(args, late_in)), early_outs)


def _replay(operands: Sequence[Any], params: Params, policy: Policy) -> Any:
    replays = [replay_jaxpr(branch, policy) for branch in params["branches"]]
    count, inputs = len(params["branches"][0].outvars), len(operands) - 1
    records = [Closure(replay.record) for replay in replays]
    results, slots, assignments = _bind_with_slots(operands[0], records, operands[1:], count)

    def again(operands: Sequence[Any], slots: Sequence[Any]) -> list[Any]:
        saved_first = lambda jaxpr: (*range(inputs, len(jaxpr.invars)), *range(inputs))
        branches = [
            Closure(rearrange(jaxpr, saved_first(jaxpr), None), [slots[i] for i in own])
            for (_, jaxpr), own in zip(replays, assignments, strict=True)
        ]
        return bind_cond(operands[0], branches, operands[1:])

    return results, slots, again


def _dce(eqn: Eqn, used_out: Mask) -> Eqn:
    old = eqn.params["branches"]
    used_in = either(*(dce(branch, used_out)[1] for branch in old))
    branches = tuple(dce(branch, used_out, used_in)[0] for branch in old)
    if branches == old:
        return eqn
    invars, outvars = keep(eqn.invars, (True, *used_in)), keep(eqn.outvars, used_out)
    return Eqn(cond_p, invars, outvars, {"branches": branches}, eqn.source)


def _guard(mask: Any, operands: Sequence[Any], params: Params) -> list[Any]:
    bodies = [guard_jaxpr(branch, mask.aval.vma) for branch in params["branches"]]
    return bind_cond(operands[0], bodies, [mask, *operands[1:]])


cond_p: Primitive = Primitive(
    "cond",
    multiple_results=True,
    holds=Holds.BRANCHES,
    infer=_infer,
    effects=inner_effects,
    lower=_lower,
    jvp=_jvp,
    split=_split,
    transpose=_transpose,
    takes_masks=True,
    on_batch=axis_aware(lambda: cond_p, _batch),
    dce=_dce,
    guard=_guard,
    passes_guard_on=True,
    replay=_replay,
)
