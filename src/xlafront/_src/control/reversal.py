"""Transposing a loop without having stored its carries: binomial checkpointing.

The schedule is that of Griewank and Walther's `revolve` (2000), worked out while the loop runs.
With `s` slots, `C(s + r, s)` steps can be undone while repeating none of them more than `r` times.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.base.lists import Mask, cut, drop, keep
from xlafront._src.control.backward_step import accumulated, backward_step
from xlafront._src.control.loop import CARRY, CONST, Loop
from xlafront._src.core.primitive import Zero
from xlafront._src.ops.index.dynamic_slicing import (
    dynamic_index_in_dim,
    dynamic_update_index_in_dim,
)
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import batch_at, filled, reduce_sum
from xlafront._src.transforms.diverge import diverging
from xlafront._src.transforms.wide import type_of
from xlafront._src.values import dtypes
from xlafront._src.values.convert import from_numpy, literal
from xlafront._src.values.sizes.dims import symbolic_dim_bounds
from xlafront._src.values.types import with_axis

MOST_STEPS = 2**31 - 1  # Steps are counted in 32 bits.
# With this many slots, a loop of `MOST_STEPS` repeats no step more than four times.
_MOST_DEFAULT_SLOTS = 1024
_MOST_SLOTS = 1 << 24
# `repeat(test, step, state)`: a while loop over a list of arrays.
Repeat = Callable[[Callable[..., Any], Callable[..., Sequence[Any]], Sequence[Any]], list[Any]]


def row(x: Any, index: Any) -> Any:
    return dynamic_index_in_dim(x, index, 0, keepdims=False, allow_negative_indices=False)


def with_row(x: Any, index: Any, value: Any) -> Any:
    return dynamic_update_index_in_dim(x, value, index, 0, allow_negative_indices=False)


def _reach_table(slots: int, most_steps: int) -> np.ndarray:
    """`table[s, r + 2]` is `C(s + r, s)`, and zero for a negative `r`."""
    if slots > _MOST_SLOTS:
        raise ValueError(
            f"Reverse mode sets aside a carry for each of a loop's checkpoints, and {slots} are "
            f"too many. Pass at most checkpoints={_MOST_SLOTS}; a few dozen usually do."
        )
    repeats, most_steps = 1, int(min(symbolic_dim_bounds(most_steps)[1], MOST_STEPS))
    while slots > 1 and math.comb(slots + repeats, slots) < most_steps:
        repeats += 1
    reach = lambda s, r: min(math.comb(s + r, s), MOST_STEPS) if r >= 0 else 0
    return np.array([[reach(s, r) for r in range(-2, repeats + 1)] for s in range(slots + 1)], "i4")


def _stride(table: Any, span: Any, slots: Any) -> Any:
    """How far to go before the next checkpoint, with `span` steps left to undo."""
    reach = row(table, slots)
    column = reduce_sum(convert(reach < span, dtypes.int32), [0])
    least = arithmetic.max(row(reach, column - 2), span - row(row(table, slots - 1), column))
    return select(slots > 1, arithmetic.max(least, 1), span - 1)


def _undo_all(
    repeat: Repeat,
    steps: Any,
    most_steps: int,
    slots: int,
    state: Sequence[Any],
    advance: Callable[[Any, Sequence[Any]], Sequence[Any]],
    undo: Callable[[Any, Sequence[Any], Sequence[Any]], Sequence[Any]],
    cts: Sequence[Any],
) -> list[Any]:
    """Apply `cts = undo(i, state before step i, cts)` for each step, from the last to the first.

    The stored states are a stack, with one slot more than `slots` for the step being undone.
    """
    table = from_numpy(_reach_table(slots, most_steps))
    zero = literal(0, dtypes.int32)

    def push(end: Any, top: Any, positions: Any, *stack: Any) -> list[Any]:
        start = row(positions, top)
        stop = start + _stride(table, end - start, slots - top)
        _, *reached = repeat(
            lambda i, *_: i < stop,
            lambda i, *now: [i + 1, *advance(i, now)],
            [start, *(row(x, top) for x in stack)],
        )
        stored = [with_row(x, top + 1, value) for x, value in zip(stack, reached, strict=True)]
        return [top + 1, with_row(positions, top + 1, stop), *stored]

    def undo_last(end: Any, *rest: Any) -> list[Any]:
        storage, cts = cut(rest, 2 + len(state))
        top, positions, *stack = repeat(
            lambda top, positions, *_: row(positions, top) < end - 1,
            lambda *storage: push(end, *storage),
            storage,
        )
        cts = list(undo(end - 1, [row(x, top) for x in stack], cts))
        return [end - 1, top - 1, positions, *stack, *cts]

    storage = [zero, *(batch_at(x, None, slots + 1) for x in (zero, *state))]
    results = repeat(lambda end, *_: end > 0, undo_last, [steps, *storage, *cts])
    return results[1 + len(storage) :]


def transpose_by_replay(
    repeat: Repeat,
    loop: Loop,
    cts: Sequence[Any],
    args: Sequence[Any],
    undefined: Mask,
    steps: Any,
    most_steps: int,
    slots: int,
    position: Callable[[Any], Any] = lambda i: i,
) -> list[Any]:
    """Transpose a loop that carries nonlinear values beside the linear ones.

    `position(i)` is the row of the stacked operands that step `i` uses.
    """
    loop = loop._replace(jaxpr=diverging(loop.jaxpr, steps.aval.vma))
    halves, linear = loop.split(undefined, False)
    # The cotangent of a result that does not depend on the linear inputs goes nowhere.
    cts = [ct if late else Zero(type_of(ct)) for ct, late in zip(cts, halves.late_out, strict=True)]
    step = backward_step(loop, linear, cts, args, most_steps)
    body, out_cts, out_roles, in_roles = step[:4]
    known_roles, known = drop(loop.ins, linear), drop(args, linear)
    is_state = [role is CARRY for role in known_roles]

    def per_step(i: Any, roles: Sequence[Any], values: Sequence[Any], carry: Any) -> list[Any]:
        carry = iter(carry)
        return [
            next(carry) if role is CARRY else x if role is CONST else row(x, position(i))
            for role, x in zip(roles, values, strict=True)
        ]

    def advance(i: Any, state: Sequence[Any]) -> Sequence[Any]:
        return halves.early(*per_step(i, known_roles, known, state))[: len(state)]

    def undo(i: Any, state: Sequence[Any], totals: Sequence[Any]) -> list[Any]:
        carried = [x for x, role in zip(totals, in_roles, strict=True) if role is CARRY]
        results = body(
            *per_step(i, known_roles, known, state), *per_step(i, out_roles, out_cts, carried)
        )
        return [
            ct
            if role is CARRY
            else accumulated(total, ct)
            if role is CONST
            else with_row(total, position(i), ct)
            for role, total, ct in zip(in_roles, totals, results, strict=True)
        ]

    final = iter(out_cts)
    totals = [
        next(final)
        if role is CARRY
        else filled(aval if role is CONST else with_axis(aval, 0, most_steps), 0)
        for role, aval in zip(in_roles, step.totals, strict=True)
    ]
    state = keep(known, is_state)
    return step.cotangents(
        _undo_all(repeat, steps, most_steps, slots, state, advance, undo, totals)
    )


def default_slots(max_steps: int | None) -> int:
    """With a bound, enough checkpoints that no step is repeated more than twice.

    A huge bound stands for "never", and says nothing of the steps that the loop will take.
    """
    return min(max(32, math.isqrt(2 * (max_steps or 0))), _MOST_DEFAULT_SLOTS)
