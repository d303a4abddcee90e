"""Follows masks through a transpose rule, by looking at the operations that it binds.

So no rule needs to know of masks, not even a user's. The values stay ordinary arrays.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.lists import keep
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, StagingTrace
from xlafront._src.core.trace import Trace, under
from xlafront._src.ops.barrier import optimization_barrier_p
from xlafront._src.ops.index.scatter import scatter_mul_p
from xlafront._src.ops.parallel.layouts import layout_constraint_p
from xlafront._src.ops.parallel.transfers import device_put_p, retype_p
from xlafront._src.ops.parallel.variance import pvary_p
from xlafront._src.ops.pointwise.arithmetic import div_p
from xlafront._src.ops.pointwise.elementwise import mul_p, select_n_p
from xlafront._src.ops.reduce.pooling import (
    reduce_window_sum_p,
    select_and_gather_add_p,
    select_and_scatter_add_p,
)
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p, reduce_sum_p
from xlafront._src.ops.shape.shapes import reshape_p, transpose_p
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.masks.factors import (
    BOOL,
    PATTERN,
    WHERE,
    Deferred,
    Factor,
    Factors,
    Test,
    all_hold,
    axes_of,
    either,
    factor_for,
    moved,
    projected,
    reshaped,
    strong,
    summed,
    thin,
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
from xlafront._src.transforms.masks.patterns import is_pattern
from xlafront._src.transforms.masks.products import PRODUCTS, Masks
from xlafront._src.transforms.masks.windows import under_window
from xlafront._src.values.array import Array, Literal
from xlafront._src.values.types import Shape, ShapedArray

# Weak masks are followed only through these.
REARRANGES = MOVES | {broadcast_in_dim_p, reduce_sum_p, reshape_p, transpose_p, retype_p}
# What makes an array of zeros out of a zero, on one device or on several.
_SPREADS = frozenset([broadcast_in_dim_p, pvary_p, retype_p])


def _rearranged(
    primitive: Primitive, x: Array, out: Array, mask: Factors, params: Params
) -> Factors | None:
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
    if primitive in (reduce_window_sum_p, select_and_gather_add_p):
        return under_window(mask, x.shape, params["window"])
    if primitive is select_and_scatter_add_p:
        return under_window(mask, x.shape, params["window"].transposed(out.shape))
    return mask if primitive in (retype_p, device_put_p, layout_constraint_p) else None


def _of_slices(axes: Sequence[int], args: Sequence[Array], masks: Masks, out: Array) -> Factors:
    """The slices of `out` whose slices of all `args` are masked. It may sum over some `axes`."""
    terms = [
        projected(strong(mask), x.shape, {a: a for a in axes if x.shape[a] == out.shape[a]})
        for x, mask in zip(args, masks, strict=True)
        if mask is not None
    ]
    return functools.reduce(lambda a, b: either(a, b, out.shape), terms) if terms else ()


class Watcher(Trace):
    """Passes each operation on, zeroes again what it may have spoilt, and notes its mask.

    With `notes_gaps`, masks also begin at the zeros that indexing fills in. With `notes_selects`,
    those that a select chooses are noted apart. They count only if the rule returns that array, so
    that the rest of a user's rule runs as it was written.
    """

    def __init__(self, notes_gaps: bool = False, notes_selects: bool = False) -> None:
        super().__init__()
        self.notes_gaps, self.notes_selects = notes_gaps, notes_selects
        # By id. The array is held, so that the id stays its own. A mask of None is all zeros.
        self.masks: dict[int, tuple[Array, Factors | None]] = {}
        self.selects: dict[int, tuple[Array, Factors]] = {}

    def mask_of(self, x: Any) -> Factors | None:
        if x.aval.kind in "fc" and (x.val == 0 if type(x) is Literal else 0 in x.shape):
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
            if any(masks) and primitive in PRODUCTS:
                return self.note(*PRODUCTS[primitive](args, masks, params))
            result = self.parent.process(primitive, args, params)
            if primitive in _SPREADS and masks[0] is None:
                return self.note(result, None)
            outs = primitive.listed(result)
            if self.notes_selects and primitive is select_n_p and masks[1:].count(None) == 1:
                self._note_select(args, result, sense=masks[1] is None)
            matters = any(masks) or (self.notes_gaps and primitive in MOVES)
            is_inexact = matters and all(x.aval.kind in "fc" for x in outs)
            if is_inexact and any(x.size != 0 for x in outs):
                return primitive.packed(self._follow(primitive, args, masks, params, outs))
            return result

    def _note_select(self, args: Sequence[Array], out: Array, sense: bool) -> None:
        pred, chosen = args[0], args[2 if sense else 1]
        factor = factor_for(pred, out.ndim, PATTERN if is_pattern(pred) else WHERE, sense)
        earlier = self.selected_by(chosen) if chosen.shape == out.shape else ()
        self.selects[id(out)] = out, (*earlier, factor)

    def selected_by(self, x: Array) -> Factors:
        return self.selects.get(id(x), (x, ()))[1]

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
        if primitive is optimization_barrier_p:
            return list(map(self.note, outs, masks))
        mask = _rearranged(primitive, args[0], outs[0], masks[0], params) if masks[0] else None
        if mask is not None:
            return [self.note(outs[0], mask)]
        found: Sequence[Factors] = [()] * len(outs)
        if primitive is scatter_mul_p:
            found = [masks[0] or ()]
        elif primitive.slicewise:
            count, axes = primitive.slicewise(*[x.aval for x in args], **params)
            found = [_of_slices(axes, args[-count:], masks[-count:], out) for out in outs]
        elif primitive.holds is Holds.CALL:
            found = _after_call(params["jaxpr"], args, masks)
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


def _after_call(jaxpr: Jaxpr, args: Sequence[Array], masks: Masks) -> list[Factors]:
    """The mask of each result of a call that must stay whole, from a trial run of its body."""
    entering = [(i, factor) for i, mask in enumerate(masks) for factor in strong(mask or ())]
    # The trial gets tests of its own, since a deferred one would be computed in it.
    with StagingTrace() as trial:
        inputs = [trial.new_input(aval) for aval in jaxpr.in_avals]
        real: dict[Any, Factor] = {}
        with Watcher() as watcher:
            for i, factor in entering:
                aval = ShapedArray(thin(args[i].shape, factor.axes), BOOL)
                test = Test(trial.new_input(aval.update(vma=factor.test.vma)))
                real[test] = factor
                stand_in = Factor(test, axes_of([factor]), factor.cause)
                watcher.note(inputs[i], (*(watcher.mask_of(inputs[i]) or ()), stand_in))
            found = [(x, strong(watcher.mask_of(x) or ())) for x in Closure(jaxpr)(*inputs)]

        def outside(factor: Factor, shape: Shape) -> Factors:
            if source := real.get(factor.test):
                return moved([source], dict(zip(axes_of([source]), factor.axes, strict=True)))
            if jaxpr.effects:  # Computing a test must not repeat them.
                return ()
            staged, consts = trial.close([all_hold([factor], shape)])
            program, used = dce(staged, None)

            def compute() -> Array:
                tests = [all_hold([x], args[i].shape) for i, x in entering]
                return Closure(program)(*keep([*consts, *args, *tests], used))[0]

            test = Deferred(compute, list(real.values()), program.out_avals[0].vma)
            return (Factor(test, axes_of([factor]), factor.cause),)

        return [sum((outside(factor, x.shape) for factor in mask), ()) for x, mask in found]


def watched(
    rule: Callable[[list[Any]], Sequence[Any]],
    cts: Sequence[Any],
    notes_gaps: bool,
    notes_selects: bool,
) -> list[Any]:
    """`rule(cts)`, for a rule that knows nothing of masks."""
    plain = list(map(unmasked, cts))
    with Watcher(notes_gaps, notes_selects) as watcher:
        for ct, value in zip(cts, plain, strict=True):
            if mask := factors_of(ct):
                watcher.note(value, mask)
        results = rule(plain)
    mask_for = lambda x: (watcher.mask_of(x) or ()) + watcher.selected_by(x)
    return [with_mask(x, mask_for(x)) if isinstance(x, Array) else x for x in results]
