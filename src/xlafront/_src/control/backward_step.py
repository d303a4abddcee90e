"""One step of a loop's backward pass, with the masks of its cotangents as further operands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import Mask, either, keep, spread
from xlafront._src.control.loop import CARRY, CONST, Loop, Role
from xlafront._src.core.jaxpr import Jaxpr, Var
from xlafront._src.core.primitive import Zero
from xlafront._src.core.stage import Closure
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_p
from xlafront._src.ops.pointwise.elementwise import add_tangents
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.transforms.masks.crossing import (
    Slot,
    Slots,
    as_one,
    fill,
    joined_slots,
    strong_slots,
)
from xlafront._src.transforms.masks.masked import unmasked
from xlafront._src.transforms.transpose_bodies import (
    Given,
    transpose_jaxpr,
    unflattened,
    wanted_masks,
    with_slots,
    zeros_with_mask,
)
from xlafront._src.transforms.wide import FEW_TERMS, narrowed, type_of, with_dtype
from xlafront._src.values.dtypes import accumulator
from xlafront._src.values.sizes.dims import surely_at_least
from xlafront._src.values.types import ShapedArray


class BackwardStep(NamedTuple):
    """A `body` that takes the nonlinear inputs and then a step's share of `given`.

    Attributes:
        roles: for each of its results, the role of the input whose cotangent or mask it is.
        totals: for each, the type in which the loop keeps it. A const's may be wider.
    """

    body: Closure
    given: list[Any]
    given_roles: list[Role]
    roles: list[Role]
    totals: list[ShapedArray]
    nonzero: Mask
    slots: tuple[Slots, ...]

    def cotangents(self, results: Sequence[Any]) -> list[Any]:
        """One for each operand, from the results of the whole backward loop."""
        rounded = list(map(narrowed, results, self.body.out_avals))
        return spread(self.nonzero, unflattened(rounded, self.slots))


def accumulated(total: Any, part: Any) -> Any:
    """The sum of a const's cotangents over the steps. An element is read if any step reads it."""
    return (
        total | part
        if part.aval.kind == "b"
        else add_tangents(total, with_dtype(part, total.dtype))
    )


def _summed_over_steps(jaxpr: Jaxpr) -> set[Var]:
    """What a step reads other than by slicing out its own part, as it would a layer's weights."""
    others = (eqn for eqn in jaxpr.eqns if eqn.primitive is not dynamic_slice_p)
    return {
        x for xs in (jaxpr.outvars, *(eqn.invars for eqn in others)) for x in xs if type(x) is Var
    }


def _per_step(slots: Slots) -> Slots:
    return tuple(
        [Slot(tuple([axis - 1 for axis in slot.axes if axis]), slot.cause) for slot in slots]
    )


def _given_arrays(ct: Any, role: Role, slots: Slots) -> list[Any]:
    ct = zeros_with_mask(ct)
    if role is CARRY:
        return [unmasked(ct), *fill(ct, slots)]
    steps = type_of(ct).shape[0]
    return [
        unmasked(ct),
        *(broadcast_to(x, (steps, *x.shape[1:])) for x in fill(ct, strong_slots(ct))),
    ]


def backward_step(
    loop: Loop, linear: Mask, cts: Sequence[Any], args: Sequence[Any], steps: int
) -> BackwardStep:
    """`steps` is the most that the loop may take."""
    is_carry = tuple(role is CARRY for role in loop.ins)
    wanted = either(is_carry, wanted_masks(args))
    carries = loop.inputs(CARRY, range(len(loop.ins)))  # They come first among the outputs.
    avals = [loop.jaxpr.in_avals[i] for i in carries]
    for aval, ct in list(zip(loop.jaxpr.out_avals, cts, strict=True))[len(carries) :]:
        avals.append(aval.update(vma=type_of(ct).vma))
    # The mask of each output's cotangent, or None while that is zero.
    masks = [None if type(ct) is Zero else strong_slots(ct) for ct in cts]
    masks[len(carries) :] = [mask and _per_step(mask) for mask in masks[len(carries) :]]
    while True:
        nonzero_out = tuple([mask is not None for mask in masks])
        pairs = zip(avals, masks, strict=True)
        types = tuple([None if mask is None else Given(aval, mask) for aval, mask in pairs])
        force = loop.carry_as_inputs(nonzero_out)
        transposed = transpose_jaxpr(loop.jaxpr, linear, types, force, wanted, is_carry)
        found, grown = spread(transposed.nonzero, transposed.slots), list(masks)
        for o, i in enumerate(carries):
            if found[i] is not None:
                found[i] = grown[o] = joined_slots(
                    [x for x in (masks[o], found[i]) if x is not None]
                )
        if grown == masks:
            break
        masks = grown
    # The steps' masks of a const are joined by "or", which is exact only for a single factor.
    found = [
        own and as_one(own) if role is CONST else own
        for own, role in zip(found, loop.ins, strict=True)
    ]
    slots = tuple(keep(found, transposed.nonzero))
    given = [
        _given_arrays(ct, role, mask)
        for ct, role, mask in zip(cts, loop.outs, masks, strict=True)
        if mask is not None
    ]
    body = with_slots(transposed, slots)
    roles: list[Role] = []
    totals: list[ShapedArray] = []
    long_sums = set() if surely_at_least(FEW_TERMS, steps) else _summed_over_steps(loop.jaxpr)
    inputs = keep(list(zip(loop.ins, loop.jaxpr.invars, strict=True)), transposed.nonzero)
    for (role, var), own in zip(inputs, slots, strict=True):
        value, *tests = body.out_avals[len(roles) : len(roles) + 1 + len(own)]
        if role is CONST and value.dtype.itemsize == 2 and var in long_sums:
            value = value.update(dtype=accumulator(value.dtype))
        roles += [role] * (1 + len(own))
        totals += [value, *tests]
    return BackwardStep(
        body,
        [x for arrays in given for x in arrays],
        [
            role
            for role, arrays in zip(keep(loop.outs, nonzero_out), given, strict=True)
            for _ in arrays
        ],
        roles,
        totals,
        transposed.nonzero,
        slots,
    )
