"""Follows masks through a transpose rule, by looking at the operations that it binds.

So no rule needs to know of masks, not even a user's. The values stay ordinary arrays.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, StagingTrace
from xlafront._src.core.trace import Trace, under
from xlafront._src.ops.parallel.layouts import layout_constraint_p
from xlafront._src.ops.parallel.transfers import device_put_p, retype_p
from xlafront._src.ops.pointwise.arithmetic import div_p
from xlafront._src.ops.pointwise.elementwise import mul_p
from xlafront._src.ops.products.convolution import conv_general_dilated_p
from xlafront._src.ops.products.dot import dot_general_p, free_axes
from xlafront._src.ops.reduce.pooling import reduce_window_sum_p, select_and_scatter_add_p
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p, reduce_sum_p
from xlafront._src.ops.shape.shapes import reshape_p, transpose_p
from xlafront._src.transforms.masks.factors import (
    BOOL,
    Factor,
    Factors,
    Test,
    either,
    moved,
    reshaped,
    strong,
    summed,
    thin,
    within,
)
from xlafront._src.transforms.masks.masked import (
    factors_of,
    is_additive,
    is_plain_factor,
    unmasked,
    with_mask,
    zeroed,
)
from xlafront._src.transforms.masks.moves import MOVES, Move, masks_after
from xlafront._src.values.array import Array, Literal
from xlafront._src.values.types import ShapedArray

# Weak masks are followed only through these.
REARRANGES = MOVES | {broadcast_in_dim_p, reduce_sum_p, reshape_p, transpose_p, retype_p}


def _rearranged(primitive: Primitive, x: Array, mask: Factors, params: Params) -> Factors | None:
    """The mask after an operation that only reads `x`, or None if it is not such a one."""
    if primitive is reshape_p:
        return reshaped(mask, x.shape, params["new_sizes"])
    if primitive is transpose_p:
        return moved(mask, {old: new for new, old in enumerate(params["permutation"])})
    if primitive is broadcast_in_dim_p:
        return moved(mask, dict(enumerate(params["broadcast_dimensions"])))
    if primitive is reduce_sum_p:
        kept = [axis for axis in range(x.ndim) if axis not in params["axes"]]
        return summed(mask, x.shape, {old: new for new, old in enumerate(kept)})
    if primitive in (reduce_window_sum_p, select_and_scatter_add_p):
        entries = enumerate(zip(*params["window"], strict=True))
        return within(mask, [axis for axis, entry in entries if entry == (1, 1, (0, 0), 1, 1)])
    return mask if primitive in (retype_p, device_put_p, layout_constraint_p) else None


def _roles(primitive: Primitive, args: Sequence[Array], side: int, params: Params) -> list[Any]:
    """How the axes of one operand of a product relate to others.

    Returns where its batch axes and its free axes go in the result, and which axes of the other
    operand its batch axes and its summed axes meet.
    """
    if primitive is conv_general_dilated_p:
        *specs, out = params["dimension_numbers"]
        mine, other = specs[side], specs[1 - side]
        if params["batch_group_count"] > 1:  # The kernel's cotangent, of a grouped convolution.
            return [{}, {}, {mine[1]: other[1]}]
        summed_axes = {mine[1]: other[1]} if params["feature_group_count"] == 1 else {}
        return [{}, {mine[0]: out[side]}, summed_axes]
    summed_axes, batch = params["dimension_numbers"]
    free = [free_axes(x.ndim, summed_axes[i], batch[i]) for i, x in enumerate(args)]
    start = len(batch[0]) + side * len(free[0])
    met = zip(batch[side] + summed_axes[side], batch[1 - side] + summed_axes[1 - side], strict=True)
    return [
        {axis: new for new, axis in enumerate(batch[side])},
        {axis: new for new, axis in enumerate(free[side], start)},
        dict(met),
    ]


class Watcher(Trace):
    """Passes each operation on, zeroes again what it may have spoilt, and notes its mask."""

    def __init__(self, notes_gaps: bool = False) -> None:
        super().__init__()
        self.notes_gaps = notes_gaps
        # By id. The array is held, so that the id stays its own. A mask of None is all zeros.
        self.masks: dict[int, tuple[Array, Factors | None]] = {}

    def mask_of(self, x: Any) -> Factors | None:
        if type(x) is Literal and x.aval.kind in "fc" and x.val == 0:
            return None
        return self.masks.get(id(x), (x, ()))[1]

    def note(self, x: Array, mask: Factors | None) -> Array:
        if mask != () and x.aval.kind in "fc" and x.size != 0 and type(x) is not Literal:
            self.masks[id(x)] = x, mask
        return x

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        masks = list(map(self.mask_of, args))
        if any(masks) and primitive.holds is Holds.CALL and primitive.takes_masks:
            with under(self):
                return Closure(params["jaxpr"])(*args)
        with under(self.parent):
            if any(masks) and primitive in (dot_general_p, conv_general_dilated_p):
                return self._multiply(primitive, args, masks, params)
            result = self.parent.process(primitive, args, params)
            if primitive is broadcast_in_dim_p and masks[0] is None:
                return self.note(result, None)
            outs = primitive.listed(result)
            matters = any(masks) or (self.notes_gaps and primitive in MOVES)
            if matters and all(x.aval.kind in "fc" and x.size != 0 for x in outs):
                return primitive.packed(self._follow(primitive, args, masks, params, outs))
            return result

    def _follow(
        self,
        primitive: Primitive,
        args: Sequence[Array],
        masks: Sequence[Factors | None],
        params: Params,
        outs: Sequence[Array],
    ) -> list[Array]:
        if primitive.elementwise:
            return [self._elementwise(primitive, args, masks, outs[0])]
        if primitive in MOVES:
            move = Move(primitive, args, masks, params, [x.shape for x in outs])
            return list(map(self.note, outs, masks_after(move, self.notes_gaps)))
        if masks[0] and (mask := _rearranged(primitive, args[0], masks[0], params)) is not None:
            return [self.note(outs[0], mask)]
        found: Sequence[Factors] = [()] * len(outs)
        if primitive.batch_rank and primitive.transpose:
            batch = range(primitive.batch_rank(*[x.aval for x in args], **params))
            found = [within(strong(next(filter(None, masks))), batch)] * len(outs)
        elif primitive.holds is Holds.CALL:
            found = _surviving(params["jaxpr"], masks)
        return [self.note(zeroed(x, mask), mask) for x, mask in zip(outs, found, strict=True)]

    def _elementwise(
        self, primitive: Primitive, args: Sequence[Array], masks: Sequence[Any], out: Array
    ) -> Array:
        aligned = [
            mask and moved(mask, {axis: axis + out.ndim - x.ndim for axis in range(x.ndim)})
            for x, mask in zip(args, masks, strict=True)
        ]
        if primitive is mul_p or primitive is div_p:
            mask = aligned[0] or (primitive is mul_p and aligned[1]) or ()
            return self.note(out if any(map(is_plain_factor, args)) else zeroed(out, mask), mask)
        if not is_additive(primitive):
            return out
        terms = [m for x, m in zip(args, aligned, strict=True) if x.aval.kind in "fc"]
        live = [mask for mask in terms if mask is not None]
        return self.note(out, functools.reduce(lambda a, b: either(a, b, out.shape), live))

    def _multiply(
        self, primitive: Primitive, args: Sequence[Array], masks: Sequence[Any], params: Params
    ) -> Array:
        """What a masked row meets in the other operand is zeroed too, since it may be NaN."""
        side = 0 if masks[0] else 1
        mask, operands, other = strong(masks[side]), list(args), args[1 - side]
        batch, free, met = _roles(primitive, args, side, params)
        shape = primitive.result_type([x.aval for x in args], params).shape
        # A mask of whole products may go on the other operand or on the result.
        whole = within(mask, batch)
        is_smaller = all(type(n) is int for n in (*shape, other.size)) and other.size > math.prod(
            shape
        )
        late = whole if is_smaller else ()
        operands[1 - side] = zeroed(other, moved([x for x in mask if x not in late], met))
        out = zeroed(self.parent.process(primitive, operands, params), moved(late, batch))
        return self.note(out, moved(mask, batch | free))


def _surviving(jaxpr: Jaxpr, masks: Sequence[Factors | None]) -> list[Factors]:
    """The operands' factors that still hold for each result of a call that must stay whole."""
    # The trial is thrown away, so it gets tests of its own: a deferred one would be computed in it.
    with StagingTrace() as trial, Watcher() as watcher:
        real: dict[Any, Any] = {}
        args = [trial.new_input(aval) for aval in jaxpr.in_avals]
        for x, mask in zip(args, masks, strict=True):
            stand_ins = []
            for factor in strong(mask or ()):
                test = Test(trial.new_input(ShapedArray(thin(x.shape, factor.axes), BOOL)))
                real[test] = factor
                stand_ins.append(Factor(test, tuple(sorted(factor.axes)), True))
            watcher.note(x, tuple(stand_ins))
        found = [watcher.mask_of(x) or () for x in Closure(jaxpr)(*args)]

    def restored(factor: Factor) -> Factors:
        source = real.get(factor.test)
        return (
            moved([source], dict(zip(sorted(source.axes), factor.axes, strict=True)))
            if source
            else ()
        )

    return [sum(map(restored, mask), ()) for mask in found]


def watched(
    rule: Callable[[list[Any]], Sequence[Any]], cts: Sequence[Any], notes_gaps: bool
) -> list[Any]:
    """`rule(cts)`, for a rule that knows nothing of masks."""
    plain = list(map(unmasked, cts))
    with Watcher(notes_gaps) as watcher:
        for ct, value in zip(cts, plain, strict=True):
            if mask := factors_of(ct):
                watcher.note(value, mask)
        results = rule(plain)
    return [with_mask(x, watcher.mask_of(x) or ()) for x in results]
