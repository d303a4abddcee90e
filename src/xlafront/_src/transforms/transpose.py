"""Transposition of linear programs: the backward pass."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.lists import Mask, keep
from xlafront._src.base.source import BACKWARD, LIBRARY
from xlafront._src.base.strictness import as_rule
from xlafront._src.base.tracebacks import blame_forward_line
from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Holds, Rule, UndefinedPrimal, Zero
from xlafront._src.core.stage import Closure
from xlafront._src.core.trace import INTERNAL, Origin
from xlafront._src.ops.parallel.transfers import retype, to_memory
from xlafront._src.ops.parallel.variance import match_variance
from xlafront._src.ops.pointwise.arithmetic import div_p
from xlafront._src.ops.pointwise.elementwise import add_p, mul_p, select_n_p
from xlafront._src.ops.pointwise.gate import gate_p, select_by_pattern_p
from xlafront._src.ops.shape.broadcasting import unbroadcast
from xlafront._src.transforms.masks.factors import GATE, PATTERN, WHERE, strong
from xlafront._src.transforms.masks.masked import (
    Masked,
    add_masked,
    factors_of,
    is_additive,
    is_plain_factor,
    restrict,
    unbroadcast_masked,
    unmasked,
    with_mask,
)
from xlafront._src.transforms.masks.moves import READS_PART
from xlafront._src.transforms.masks.watcher import REARRANGES, watched
from xlafront._src.transforms.split import Router
from xlafront._src.transforms.wide import (
    FEW_TERMS,
    TAKE_WIDE_COTANGENTS,
    in_wider_dtype,
    is_wider,
    narrowed,
    type_of,
    widened_operands,
    with_dtype,
)
from xlafront._src.values.dtypes import accumulator
from xlafront._src.values.types import ShapedArray, tangent_type, with_tiling

_SELECTS = {select_n_p: WHERE, select_by_pattern_p: PATTERN}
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
    if have.vma != aval.vma or any(not x.test.vma <= aval.vma for x in factors_of(ct)):
        # A sum over devices keeps the zeros on which they all agree.
        agreed = tuple([x for x in factors_of(ct) if x.test.vma <= aval.vma])
        ct = with_mask(match_variance(unmasked(ct), aval.vma), agreed)
    return ct if aval.tiling is None or type(ct) is Masked else retype(ct, aval.tiling)


def _transpose_elementwise(eqn: Eqn, ct: Masked, operands: list[Any], rule: Rule) -> list[Any]:
    primitive = eqn.primitive
    if primitive is div_p and is_plain_factor(operands[1]):
        return [ct.scaled(lambda x: div_p.bind(x, operands[1])), None]
    if primitive is mul_p and (factors := list(filter(is_plain_factor, operands))):
        return [ct.scaled(lambda x: mul_p.bind(x, factors[0]))] * 2
    spoilt = lambda x: Masked(x, ct.factors, ct.factors)
    carried = ct.with_value if is_additive(primitive) else spoilt
    values = rule(ct.value, *operands, **eqn.params)
    return [None if x is None or type(x) is Zero else carried(x) for x in values]


def _transpose(eqn: Eqn, cts: list[Any], operands: list[Any], wants: "_Wants") -> Sequence[Any]:
    primitive, ct = eqn.primitive, cts[0] if cts else None
    if not primitive.multiple_results:
        have, result = type_of(ct), eqn.outvars[0].aval
        if have is not result and is_wider(have, result):
            if primitive in TAKE_WIDE_COTANGENTS:
                operands = widened_operands(operands, result, have.dtype)
            else:
                cts = [ct := with_dtype(ct, result.dtype)]
        if (cause := _SELECTS.get(primitive)) and type(operands[0]) is not UndefinedPrimal:
            return [None] + [
                restrict(ct, operands[0], sense, cause) if type(side) is UndefinedPrimal else None
                for sense, side in zip((False, True), operands[1:], strict=True)
            ]
        if primitive is gate_p:
            return [None, restrict(ct, operands[0], True, GATE)]
    rule = primitive.transpose
    if rule is None:
        raise NotImplementedError(_NOT_LINEAR.format(primitive))
    if primitive.elementwise:
        if type(ct) is Masked:
            return _transpose_elementwise(eqn, ct, operands, rule)
        return rule(ct, *operands, **eqn.params)
    if primitive.takes_masks:
        for atom, operand in zip(eqn.invars, operands, strict=True):
            if type(operand) is UndefinedPrimal:
                operand.wants_mask = atom in wants
        return rule(cts, *operands, **eqn.params)
    factors = [factor for x in cts if type(x) is Masked for factor in x.factors]
    notes_gaps = primitive in READS_PART and eqn.invars[0] in wants
    if factors and primitive not in REARRANGES:
        cts = [with_mask(x.apply(), strong(x.factors)) if type(x) is Masked else x for x in cts]
        factors = list(strong(factors))
    run = lambda plain: rule(primitive.packed(plain), *operands, **eqn.params)
    # A user's rule has the `where` of its function written out, as a select of the cotangent.
    notes_selects = eqn.has_users_transpose and any(atom in wants for atom in eqn.invars)
    if factors or notes_gaps or notes_selects:
        return watched(run, cts, notes_gaps, notes_selects)
    return run(cts)


class _Wants:
    """The linear variables whose cotangents may yet meet a derivative that is not finite."""

    def __init__(self, jaxpr: Jaxpr, inputs: Iterable[Var]) -> None:
        self.jaxpr, self.inputs = jaxpr, inputs

    @functools.cached_property
    def found(self) -> set[Any]:
        found: set[Any] = set(self.inputs)
        for eqn in self.jaxpr.eqns:
            is_safe = is_additive(eqn.primitive) or eqn.primitive in REARRANGES
            if not (is_safe and found.isdisjoint(eqn.invars)):
                found.update(eqn.outvars)
        return found

    def __contains__(self, atom: Any) -> bool:
        return atom in self.found


@as_rule
def backward_pass(
    linear: Closure, cts: Sequence[Any], masked: Mask = (), keep_wide: bool = False
) -> list[Any]:
    """Pull cotangents back through a closure in which every equation is linear, as a `Router`
    makes them. Cotangents may be `Zero`, in and out. With `keep_wide`, a result may have a wider
    dtype than its input; see `wide.py`. The results that are `masked` keep their masks.
    """
    jaxpr, consts = linear
    known: dict[Any, Any] = dict(zip(jaxpr.invars, consts, strict=False))
    pending: dict[Var, Any] = {}
    # Variables to which a user's rule gave no cotangent. Users' rules further back must still run,
    # since some of them pass state out as a gradient.
    declined: set[Any] = set()
    inputs = jaxpr.invars[len(consts) :]
    masked = masked or (False,) * len(inputs)
    wants = _Wants(jaxpr, keep(inputs, masked))
    terms: dict[Var, int] = {}  # For a 16-bit variable, how many cotangents its sum has.
    long_sums: set[Var] = set()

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

    def count_term(var: Var) -> None:
        terms[var] = terms.get(var, 0) + 1
        if terms[var] == FEW_TERMS + 1 and not is_wider(type_of(pending[var]), var.aval):
            pending[var] = with_dtype(pending[var], accumulator(var.aval.dtype))
            long_sums.add(var)

    def complete(var: Var) -> Any:
        ct = pending.pop(var)
        return narrowed(ct, var.aval) if var in long_sums else ct

    def take(var: Var, keeps_mask: bool, wide: bool) -> Any:
        if var not in pending:
            return Zero(tangent_type(var.aval))
        ct = complete(var)
        placed = to_memory(retype(unmasked(ct), var.aval.tiling), var.aval.memory)
        ct = with_mask(placed, factors_of(ct)) if keeps_mask else placed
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
                out_cts = [complete(eqn.outvars[0])]
            else:
                # A call transposes its body for the cotangents as they are, even if they are wide.
                is_call = primitive.takes_masks and primitive.holds is Holds.CALL
                out_cts = [take(var, True, is_call) for var in eqn.outvars]
                if eqn.has_users_transpose:
                    declined.update(eqn.invars)
            results = _transpose(eqn, out_cts, operands, wants)
            for atom, operand, ct in zip(eqn.invars, operands, results, strict=True):
                if type(operand) is UndefinedPrimal and ct is not None and type(ct) is not Zero:
                    # Slices of one array, such as its layers, rarely add to the same elements.
                    if atom.aval.dtype.itemsize == 2 and primitive not in READS_PART:
                        count_term(atom)
                    accumulate(atom, ct, primitive.retypes)
    except Exception as error:
        blame_forward_line(error, local.source)
        raise
    finally:
        local.source = outer_source
    return [take(var, bit, keep_wide) for var, bit in zip(inputs, masked, strict=True)]


def stage_linear(
    fun: Callable[..., Sequence[Any]], avals: Sequence[ShapedArray], origin: Origin = INTERNAL
) -> Closure:
    """Run the part of `fun` that does not depend on its inputs, and stage the rest."""
    with Router(origin) as router:
        return router.close(fun(*map(router.new_input, avals)))


def linear_mask(operands: Sequence[Any]) -> Mask:
    return tuple([type(x) is UndefinedPrimal for x in operands])
