"""Counted loops over lists of arrays, for rules and rewrites."""

from collections.abc import Callable, Sequence

from xlafront._src.control.loop import CARRY, STACKED, bind_loop
from xlafront._src.control.scan import scan_p
from xlafront._src.core.stage import stage
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import literal
from xlafront._src.values.types import without_axis

Step = Callable[..., Sequence[Array]]


def scan_flat(
    step: Step, length: int, carry: Sequence[Array], xs: Sequence[Array], reverse: bool = False
) -> list[Array]:
    """Repeat `step(*carry, *rows of xs) -> (*carry, *rows)`. Returns the carry and the stacks."""
    body = stage(step, [*(x.aval for x in carry), *(without_axis(x.aval, 0) for x in xs)])
    ins = [CARRY] * len(carry) + [STACKED] * len(xs)
    outs = [CARRY] * len(carry) + [STACKED] * (len(body.out_avals) - len(carry))
    params = {"length": length, "reverse": reverse, "unroll": 1, "checkpoints": None}
    return bind_loop(scan_p, body, [*carry, *xs], ins, outs, params)


def count_up(step: Step, length: int, carry: Sequence[Array] = ()) -> list[Array]:
    """`scan_flat` for a `step(i, *carry)` that takes its own number."""

    def counting(i: Array, *now: Array) -> list[Array]:
        return [i + 1, *step(i, *now)]

    return scan_flat(counting, length, [literal(0, dtypes.int32), *carry], [])[1:]
