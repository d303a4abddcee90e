"""Transposing the bodies of calls, branches and loops, with masks going in and out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import Mask, cut, drop, keep, merge, spread
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import UndefinedPrimal, Zero
from xlafront._src.core.stage import Closure, memoized, stage, stage_with
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.transforms.dce import dce, prune
from xlafront._src.transforms.jvp import nonzero
from xlafront._src.transforms.masks.crossing import (
    Slot,
    Slots,
    fill,
    gap_slots,
    rebuilt,
    slot_types,
    strong_slots,
)
from xlafront._src.transforms.masks.factors import (
    WHERE,
    Factor,
    Factors,
    Positions,
    all_hold,
    axes_of,
    moved,
    nowhere,
)
from xlafront._src.transforms.masks.masked import factors_of, unmasked, with_mask
from xlafront._src.transforms.transpose import backward_pass, linear_mask, stage_linear
from xlafront._src.transforms.wide import narrowed, type_of
from xlafront._src.values.types import ShapedArray


class Given(NamedTuple):
    """The type of a cotangent that enters a body."""

    aval: ShapedArray
    slots: Slots = ()


Types = tuple[Given | None, ...]  # None stands for zero.


class Transposed(NamedTuple):
    """A body that takes the nonlinear inputs and then the cotangents, each followed by its mask.

    Attributes:
        nonzero: the original's inputs whose cotangents it returns, in the same way.
        slots: the mask of each of those.
    """

    body: Closure
    nonzero: Mask
    slots: tuple[Slots, ...]


def wanted_masks(args: Sequence[Any]) -> Mask:
    return tuple([type(x) is UndefinedPrimal and x.wants_mask for x in args])


def given_types(cts: Sequence[Any]) -> Types:
    return tuple([None if type(ct) is Zero else Given(type_of(ct), strong_slots(ct)) for ct in cts])


def flattened(cts: Sequence[Any], slots: Sequence[Slots]) -> list[Any]:
    return [x for ct, own in zip(cts, slots, strict=True) for x in (unmasked(ct), *fill(ct, own))]


def unflattened(values: Sequence[Any], slots: Sequence[Slots]) -> list[Any]:
    remaining = iter(values)
    return [rebuilt(remaining, own) for own in slots]


def zeros_with_mask(ct: Any) -> Any:
    return with_mask(instantiate(ct), (nowhere(WHERE),)) if type(ct) is Zero else ct


def _stage_backward(
    jaxpr: Jaxpr,
    linear_in: Mask,
    types: Types,
    wanted: Mask,
    finish: Callable[[list[Any], list[Any]], tuple[list[Any], Any]],
) -> tuple[Closure, Any]:
    """Stage `finish(the outputs' cotangents, those of the linear inputs)`."""
    given = [ct for ct in types if ct is not None]

    def transposed(*args: Any) -> tuple[list[Any], Any]:
        known, values = cut(args, linear_in.count(False))
        cts = unflattened(values, [ct.slots for ct in given])
        is_given = [ct is not None for ct in types]
        forward = lambda *xs: keep(Closure(jaxpr)(*merge(linear_in, xs, known)), is_given)
        linear = stage_linear(forward, keep(jaxpr.in_avals, linear_in))
        return finish(cts, backward_pass(linear, cts, tuple(keep(wanted, linear_in)), True))

    avals = [x for aval, slots in given for x in (aval, *slot_types(aval, slots))]
    body, found = stage_with(transposed, drop(jaxpr.in_avals, linear_in) + avals)
    return prune(body), found


@memoized
def transpose_jaxpr(
    jaxpr: Jaxpr,
    linear_in: Mask,
    types: Types,
    force: Mask | None,
    wanted: Mask,
    narrow: Mask | None = None,
    keeps_gaps: bool = False,
) -> Transposed:
    """`force` marks the inputs whose cotangent is returned even if it is zero, `wanted` those
    where it keeps its strong mask, and `narrow` those where it must not be a wide one. With
    `keeps_gaps`, a wanted cotangent that has no strong mask keeps its gaps.
    """

    def finish(_: list[Any], cts: list[Any]) -> tuple[list[Any], Any]:
        if narrow is not None:
            inputs = zip(cts, keep(jaxpr.in_avals, linear_in), keep(narrow, linear_in), strict=True)
            cts = [narrowed(ct, aval) if bit else ct for ct, aval, bit in inputs]
        if force is not None:
            wishes = zip(cts, keep(force, linear_in), keep(wanted, linear_in), strict=True)
            cts = [
                (zeros_with_mask if w else instantiate)(ct) if f and type(ct) is Zero else ct
                for ct, f, w in wishes
            ]
        present = keep(cts, nonzero(cts))
        slots = tuple([strong_slots(x) or (gap_slots(x) if keeps_gaps else ()) for x in present])
        return flattened(present, slots), (tuple(spread(linear_in, nonzero(cts), False)), slots)

    body, found = _stage_backward(jaxpr, linear_in, types, wanted, finish)
    return Transposed(body, *found)


@memoized
def _refitted(jaxpr: Jaxpr, old: tuple[Slots, ...], new: tuple[Slots, ...]) -> Jaxpr:
    refit = lambda *args: flattened(unflattened(Closure(jaxpr)(*args), old), new)
    return dce(stage(refit, jaxpr.in_avals).jaxpr, None, (True,) * len(jaxpr.invars))[0]


def with_slots(transposed: Transposed, slots: tuple[Slots, ...]) -> Closure:
    """The body, with its masks in slots that other branches or steps can fill too."""
    jaxpr, consts = transposed.body
    return Closure(
        jaxpr if slots == transposed.slots else _refitted(jaxpr, transposed.slots, slots), consts
    )


class _Kept(NamedTuple):
    """A factor that leaves a call as it came in: its number, and its new axes."""

    number: int
    axes: tuple[int, ...]


Entry = _Kept | Factor | Slot  # One factor of a call's result. For a `Slot` it returns an array.


@memoized
def _transpose_called(
    jaxpr: Jaxpr, linear_in: Mask, types: Types
) -> tuple[Closure, Mask, list[list[Entry]]]:
    """Also describes each result's factors. It makes all, so that calls of one function agree."""

    def finish(cts: list[Any], results: list[Any]) -> tuple[list[Any], Any]:
        numbers = {x.test: i for i, x in enumerate(x for ct in cts for x in factors_of(ct))}
        outs, described = [], []
        for ct in keep(results, nonzero(results)):
            outs.append(unmasked(ct))
            own: list[Entry] = []
            for factor in factors_of(ct):
                if factor.test in numbers:
                    own.append(_Kept(numbers[factor.test], factor.axes))
                elif type(factor.test) is Positions:
                    own.append(factor)
                else:
                    own.append(Slot(axes_of([factor]), factor.cause))
                    outs.append(all_hold([factor], type_of(ct).shape))
            described.append(own)
        return outs, (tuple(spread(linear_in, nonzero(results), False)), described)

    body, (nonzero_in, entries) = _stage_backward(jaxpr, linear_in, types, linear_in, finish)
    return body, nonzero_in, entries


def _trimmed(
    body: Closure, types: Types, described: list[list[Entry]], wanted: Sequence[bool]
) -> tuple[Closure, list[bool]]:
    """The body without the masks that nobody wants or reads, and which entering ones it kept."""
    is_test = [is_slot for ct in types if ct for is_slot in (False, *[True] * len(ct.slots))]
    is_test = [False] * (len(body.jaxpr.invars) - len(is_test)) + is_test
    outputs = [
        bit
        for own, is_wanted in zip(described, wanted, strict=True)
        for bit in (True, *(is_wanted for entry in own if type(entry) is Slot))
    ]
    used_out = None if all(outputs) else tuple(outputs)
    jaxpr, used = dce(body.jaxpr, used_out, tuple([not bit for bit in is_test]))
    return Closure(jaxpr, body.consts), keep(used, is_test)


def transpose_call(
    bind: Callable[[Closure, list[Any]], list[Any]], jaxpr: Jaxpr, cts: Sequence[Any], args: Any
) -> list[Any]:
    """Transpose a call through `bind(body, operands)`. Weak masks pass through it too."""
    linear, wanted, present = linear_mask(args), wanted_masks(args), keep(cts, nonzero(cts))
    slots_of = lambda ct: tuple(Slot(axes_of([x]), x.cause) for x in factors_of(ct))
    types = tuple([None if type(ct) is Zero else Given(type_of(ct), slots_of(ct)) for ct in cts])
    body, nonzero_in, described = _transpose_called(jaxpr, linear, types)
    body, used = _trimmed(body, types, described, keep(wanted, nonzero_in))
    described = [own * bit for own, bit in zip(described, keep(wanted, nonzero_in), strict=True)]
    if used and not any(used) and not any(type(x) is _Kept for own in described for x in own):
        # The masks made no difference, so this call shares its body with those that have none.
        return transpose_call(bind, jaxpr, list(map(unmasked, cts)), args)
    operands, is_used = drop(args, linear), iter(used)
    for ct in present:
        tests = [all_hold([x], type_of(ct).shape) for x in factors_of(ct) if next(is_used)]
        operands += [unmasked(ct), *tests]
    entered = [factor for ct in present for factor in factors_of(ct)]
    results = iter(bind(body, operands))

    def passed_on(entry: Entry) -> Factors:
        if type(entry) is _Kept:
            source = entered[entry.number]
            return moved([source], dict(zip(sorted(source.axes), entry.axes, strict=True)))
        return (entry,) if type(entry) is Factor else ()

    def rebuild(own: Sequence[Entry]) -> Any:
        ct = rebuilt(results, tuple([entry for entry in own if type(entry) is Slot]))
        return with_mask(unmasked(ct), sum(map(passed_on, own), factors_of(ct)))

    return spread(nonzero_in, list(map(rebuild, described)))
