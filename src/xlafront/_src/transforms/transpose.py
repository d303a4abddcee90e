"""Transposition of linear programs: the backward pass."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.lists import Mask, cut, drop, keep, merge, spread
from xlafront._src.base.source import BACKWARD, LIBRARY
from xlafront._src.base.strictness import as_rule
from xlafront._src.base.tracebacks import blame_forward_line
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.primitive import UndefinedPrimal, Zero
from xlafront._src.core.stage import Closure, memoized, stage, stage_with
from xlafront._src.core.trace import INTERNAL, Origin
from xlafront._src.ops.parallel.transfers import retype, to_memory
from xlafront._src.ops.parallel.variance import match_variance
from xlafront._src.ops.pointwise.arithmetic import div_p
from xlafront._src.ops.pointwise.elementwise import add_p, mul_p, select_n_p
from xlafront._src.ops.shape.broadcasting import instantiate, unbroadcast
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.jvp import nonzero
from xlafront._src.transforms.masked import (
    Masked,
    add_masked,
    restrict,
    same_mask,
    unbroadcast_masked,
    unmasked,
)
from xlafront._src.transforms.split import Router
from xlafront._src.transforms.wide import (
    TAKE_WIDE_COTANGENTS,
    in_wider_dtype,
    is_wider,
    narrowed,
    type_of,
    widened_operands,
    with_dtype,
)
from xlafront._src.values.array import Literal
from xlafront._src.values.types import ShapedArray, tangent_type, with_tiling

_NOT_LINEAR = (
    "Cannot transpose {}, which is not linear. Reverse mode needs every custom_jvp rule to be "
    "linear in its tangents, and linear_transpose needs a linear function."
)


def _conform(ct: Any, aval: ShapedArray) -> Any:
    """Undo what the forward pass did implicitly: broadcasting over axes and over devices.

    A cotangent gains its variable's tiling here. It loses one only when it leaves the pass.
    """
    have = type_of(ct)
    if is_wider(aval, have):  # Forward mode transposes a rule whose results may be wide.
        ct = with_dtype(ct, aval.dtype)
    if have.shape != aval.shape:
        ct = (unbroadcast_masked if type(ct) is Masked else unbroadcast)(ct, aval.shape)
    if have.vma != aval.vma or (type(ct) is Masked and not ct.vma <= aval.vma):
        ct = match_variance(unmasked(ct), aval.vma)
    return ct if aval.tiling is None or type(ct) is Masked else retype(ct, aval.tiling)


def _is_plain_factor(x: Any) -> bool:
    return type(x) is Literal and 0 < abs(x.val) < math.inf


def _transpose_single(eqn: Eqn, ct: Any, operands: list[Any]) -> Sequence[Any]:
    primitive, have, result = eqn.primitive, type_of(ct), eqn.outvars[0].aval
    if have is not result and is_wider(have, result):
        if primitive in TAKE_WIDE_COTANGENTS:
            operands = widened_operands(operands, result, have.dtype)
        else:
            ct = with_dtype(ct, result.dtype)
    if primitive is select_n_p and type(operands[0]) is not UndefinedPrimal:
        return [None] + [
            restrict(ct, operands[0], sense) if type(side) is UndefinedPrimal else None
            for sense, side in zip((False, True), operands[1:], strict=True)
        ]
    if primitive.transpose is None:
        raise NotImplementedError(_NOT_LINEAR.format(primitive))
    if type(ct) is not Masked:
        return primitive.transpose(ct, *operands, **eqn.params)
    if not primitive.elementwise:
        return primitive.transpose(ct.apply(), *operands, **eqn.params)
    if primitive is div_p and _is_plain_factor(operands[1]):
        return [ct.scaled(lambda x: div_p.bind(x, operands[1])), None]
    if primitive is mul_p and (factors := list(filter(_is_plain_factor, operands))):
        return [ct.scaled(lambda x: mul_p.bind(x, factors[0]))] * 2
    values = primitive.transpose(ct.value, *operands, **eqn.params)
    return [None if x is None or type(x) is Zero else ct.with_value(x) for x in values]


@as_rule
def backward_pass(
    linear: Closure, cts: Sequence[Any], keep_masks: bool = False, keep_wide: bool = False
) -> list[Any]:
    """Pull cotangents back through a closure in which every equation is linear, as a `Router`
    makes them. Cotangents may be `Zero`, in and out. With `keep_wide`, a result may have a wider
    dtype than its input; see `wide.py`.
    """
    jaxpr, consts = linear
    known: dict[Any, Any] = dict(zip(jaxpr.invars, consts, strict=False))
    pending: dict[Var, Any] = {}
    # Variables to which a user's rule gave no cotangent. Users' rules further back must still run,
    # since some of them pass state out as a gradient.
    declined: set[Any] = set()

    def accumulate(var: Var, ct: Any, keeps_tiling: bool = False) -> None:
        if type(ct) is Masked or ct.aval is not var.aval:
            ct = _conform(ct, with_tiling(var.aval, None) if keeps_tiling else var.aval)
        earlier = pending.get(var)
        if earlier is None:
            pending[var] = ct
            return
        if type_of(earlier) is not type_of(ct):
            earlier, ct = in_wider_dtype(earlier, ct)
        if type(ct) is Masked or type(earlier) is Masked:
            pending[var] = add_masked(earlier, ct)
        else:
            pending[var] = add_p.bind(earlier, ct)

    def take(var: Var, masked: bool, wide: bool) -> Any:
        ct = pending.pop(var, None)
        if ct is None:
            return Zero(tangent_type(var.aval))
        if not (masked and type(ct) is Masked):
            ct = to_memory(retype(unmasked(ct), var.aval.tiling), var.aval.memory)
        return ct if wide else narrowed(ct, var.aval)

    for atom, ct in zip(jaxpr.outvars, cts, strict=True):
        if type(ct) is not Zero and type(atom) is Var and atom not in known:
            accumulate(atom, ct)
    outer_source = local.source
    try:
        for eqn in reversed(jaxpr.eqns):
            if pending.keys().isdisjoint(eqn.outvars):
                if not declined or declined.isdisjoint(eqn.outvars):
                    continue
                if not eqn.has_users_transpose:
                    declined.update(eqn.invars)
                    continue
            code, offset, scope, notes = eqn.source or LIBRARY
            local.source = code, offset, scope, (*notes, BACKWARD)
            operands = [
                atom
                if type(atom) is not Var
                else known[atom]
                if atom in known
                else UndefinedPrimal(atom.aval)
                for atom in eqn.invars
            ]
            primitive = eqn.primitive
            if not primitive.multiple_results:
                results = _transpose_single(eqn, pending.pop(eqn.outvars[0]), operands)
            elif primitive.transpose is None:
                raise NotImplementedError(_NOT_LINEAR.format(primitive))
            else:
                # A call transposes its body for the cotangents as they are, masked or wide.
                is_call = primitive.takes_masks
                out_cts = [take(var, is_call, is_call) for var in eqn.outvars]
                results = primitive.transpose(out_cts, *operands, **eqn.params)
                if eqn.has_users_transpose:
                    declined.update(eqn.invars)
            for atom, operand, ct in zip(eqn.invars, operands, results, strict=True):
                if type(operand) is UndefinedPrimal and ct is not None and type(ct) is not Zero:
                    accumulate(atom, ct, primitive.retypes)
    except Exception as error:
        blame_forward_line(error, local.source)
        raise
    finally:
        local.source = outer_source
    return [take(var, keep_masks, keep_wide) for var in jaxpr.invars[len(consts) :]]


def stage_linear(
    fun: Callable[..., Sequence[Any]], avals: Sequence[ShapedArray], origin: Origin = INTERNAL
) -> Closure:
    """Run the part of `fun` that does not depend on its inputs, and stage the rest."""
    with Router(origin) as router:
        return router.close(fun(*map(router.new_input, avals)))


def linear_mask(operands: Sequence[Any]) -> Mask:
    return tuple([type(x) is UndefinedPrimal for x in operands])


def cotangent_types(cts: Sequence[Any]) -> tuple[ShapedArray | None, ...]:
    return tuple([None if type(ct) is Zero else ct.aval for ct in cts])


def _pull_back(
    jaxpr: Jaxpr, linear_in: Mask, known: Sequence[Any], given: Mask, cts: Any, keep_masks: bool
) -> list[Any]:
    forward = lambda *xs: keep(Closure(jaxpr)(*merge(linear_in, xs, known)), given)
    linear = stage_linear(forward, keep(jaxpr.in_avals, linear_in))
    return backward_pass(linear, cts, keep_masks, keep_wide=True)


@memoized
def transpose_jaxpr(
    jaxpr: Jaxpr,
    linear_in: Mask,
    ct_types: tuple[ShapedArray | None, ...],
    force: Mask | None,
    narrow: Mask | None = None,
) -> tuple[Closure, Mask]:
    """(nonlinear inputs, nonzero cotangents) -> nonzero cotangents of the inputs, and their mask.

    `ct_types` has None for each output whose cotangent is zero. `force` marks the inputs whose
    cotangent is wanted even if it is zero, and `narrow` those where it must not be a wide one.
    """
    count = linear_in.count(False)
    given = tuple(aval is not None for aval in ct_types)
    nonzero_in: Mask = ()

    def transposed(*args: Any) -> list[Any]:
        nonlocal nonzero_in
        cts = _pull_back(jaxpr, linear_in, args[:count], given, args[count:], False)
        if narrow is not None:
            inputs = zip(cts, keep(jaxpr.in_avals, linear_in), keep(narrow, linear_in), strict=True)
            cts = [narrowed(ct, aval) if bit else ct for ct, aval, bit in inputs]
        if force is not None:
            wanted = keep(force, linear_in)
            cts = [instantiate(ct) if f else ct for ct, f in zip(cts, wanted, strict=True)]
        nonzero_in = tuple(spread(linear_in, nonzero(cts), False))
        return keep(cts, nonzero(cts))

    avals = drop(jaxpr.in_avals, linear_in) + [aval for aval in ct_types if aval is not None]
    return prune(stage(transposed, avals)), nonzero_in


@memoized
def _transpose_masked(
    jaxpr: Jaxpr, linear_in: Mask, ct_types: tuple[Any, ...], masks: tuple[Any, ...]
) -> tuple[Closure, Mask, list[Any]]:
    """Like `transpose_jaxpr`, with a predicate for each (type, sense) in `masks` as further inputs.

    Also says, per result, which of the cotangents' masks it still has, or None.
    """
    given = tuple(aval is not None for aval in ct_types)
    has_mask = [mask is not None for mask in masks]

    def transposed(*args: Any) -> tuple[list[Any], tuple[Mask, list[int | None]]]:
        known, values, preds = cut(args, linear_in.count(False), len(masks))
        preds = spread(has_mask, preds)
        cts = [
            x if m is None else Masked(p, m[1], x)
            for x, p, m in zip(values, preds, masks, strict=True)
        ]
        results = _pull_back(jaxpr, linear_in, known, given, cts, True)
        present = keep(results, nonzero(results))
        kept = [next((i for i, ct in enumerate(cts) if same_mask(ct, x)), None) for x in present]
        nonzero_in = tuple(spread(linear_in, nonzero(results), False))
        return list(map(unmasked, present)), (nonzero_in, kept)

    avals = drop(jaxpr.in_avals, linear_in) + keep(ct_types, given)
    avals += [aval for aval, _ in keep(masks, has_mask)]
    body, (nonzero_in, kept) = stage_with(transposed, avals)
    return prune(body), nonzero_in, kept


def transpose_call(
    bind: Callable[[Closure, list[Any]], list[Any]], jaxpr: Jaxpr, cts: Sequence[Any], args: Any
) -> list[Any]:
    """Transpose a call through `bind(body, operands)`. Pending masks go in, and come out again."""
    linear, present = linear_mask(args), keep(cts, nonzero(cts))
    values = [ct.value if type(ct) is Masked else ct for ct in cts]
    masks = tuple((ct.pred.aval, ct.sense) if type(ct) is Masked else None for ct in present)
    body, nonzero_in, kept = _transpose_masked(jaxpr, linear, cotangent_types(values), masks)
    preds = [ct.pred for ct in present if type(ct) is Masked]
    results = bind(body, drop(args, linear) + keep(values, nonzero(cts)) + preds)
    remasked = [
        x if i is None else Masked(present[i].pred, present[i].sense, x, applied=True)
        for x, i in zip(results, kept, strict=True)
    ]
    return spread(nonzero_in, remasked)
