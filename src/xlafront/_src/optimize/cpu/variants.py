"""Paying for a variant: another way to compute one operation, which needs scratch memory.

While the program's allowance lasts, a variant is lowered in place, where XLA can fuse it with its
neighbours. After that its scratch must be passing, so it goes into a call of its own or, if it is
too large for that, into a loop over pieces of its operands.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import NEVER_INLINE, emit_call
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import stage
from xlafront._src.optimize.allowance import PASSING_BYTES, REPAYING_RUNS, SECONDS_PER_EQUATION
from xlafront._src.optimize.cpu.pieces import Division, loop_over_pieces, piece_sizes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

Function = Callable[..., list[Array]]


class Variant(NamedTuple):
    """`function(*operands, **params)` needs `price` bytes more than XLA's own operation.

    Attributes:
        saving: the seconds by which it runs faster, roughly.
        divisions: each divides that price; the first is the best.
        overwrites: the operands that XLA's own operation turns into its first results.
        rereads: it reads elements several times, and so must not be fused with what makes them.
    """

    function: Function
    price: int
    saving: float
    divisions: Sequence[Division] = ()
    overwrites: Sequence[int] = ()
    rereads: bool = False


def lower_variant(
    ctx: Emitter,
    variant: Variant,
    outs: Sequence[ShapedArray],
    args: Sequence[Value],
    **params: Any,
) -> list[Value] | None:
    """The results, or None if the variant cannot be afforded."""
    if not _pay_for_compiling(ctx, variant, ctx.staged(variant.function, *args, **params)[0].jaxpr):
        return None
    share = variant.price // ctx.device_count
    if share <= ctx.module.spare_bytes:
        ctx.module.spare_bytes -= share
        if variant.rereads and ctx.device_count == 1 and not ctx.arguments.issuperset(args):
            return ctx.call(_apart, *args, function=variant.function, **params)
        return ctx.call(variant.function, *args, **params)
    if ctx.device_count > 1:  # The partitioner needs to see the operation whole.
        return None
    if variant.price <= PASSING_BYTES:
        return ctx.call(_apart, *args, function=variant.function, **params)
    # A piece is copied out of the operands, and into the results.
    scratch = variant.price + sum(x.nbytes for x in (*outs, *[x.aval for x in args]))
    if (counts := piece_sizes(variant.divisions, scratch)) is None:
        return None
    apart = functools.partial(_apart, function=variant.function)
    in_pieces = functools.partial(loop_over_pieces, apart, counts, variant.overwrites, outs)
    return ctx.call(in_pieces, *args, **params)


def _equation_count(jaxpr: Jaxpr) -> int:
    return sum(1 + sum(map(_equation_count, eqn.bodies)) for eqn in jaxpr.eqns)


def _pay_for_compiling(ctx: Emitter, variant: Variant, jaxpr: Jaxpr) -> bool:
    seconds = SECONDS_PER_EQUATION * _equation_count(jaxpr)
    if seconds <= variant.saving * REPAYING_RUNS * math.prod(loop.steps for loop in ctx.loops):
        return True
    if seconds > ctx.module.spare_seconds:
        return False
    ctx.module.spare_seconds -= seconds
    return True


_apart_p = Primitive(
    "apart",
    infer=lambda *avals, jaxpr: jaxpr.out_avals,
    multiple_results=True,
    holds=Holds.CALL,
    lower=lambda ctx, outs, *args, jaxpr: emit_call(ctx, jaxpr, args, "apart", NEVER_INLINE),
)


def _apart(*operands: Array, function: Function, **params: Any) -> list[Array]:
    jaxpr, consts = stage(functools.partial(function, **params), [x.aval for x in operands])
    return _apart_p.bind(*consts, *operands, jaxpr=jaxpr)
