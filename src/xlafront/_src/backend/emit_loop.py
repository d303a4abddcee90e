"""The StableHLO loop, which every kind of loop is lowered to."""

from collections.abc import Callable, Sequence

from xlafront._src.backend.emit import Emitter, Value


def emit_while(
    ctx: Emitter,
    state: Sequence[Value],
    test: Callable[..., Value],
    step: Callable[..., list[Value]],
    effectful: bool = False,
) -> list[Value]:
    """A `stablehlo.while` that also carries the token, if the body has effects."""
    chain = [ctx.token] if effectful else []
    count, avals = len(state), [x.aval for x in (*state, *chain)]

    def body(*values: Value) -> list[Value]:
        ctx.token = values[-1] if effectful else None
        return step(*values[:count]) + [ctx.token] * effectful

    regions = [ctx.region(avals, lambda *xs: [test(*xs[:count])]), ctx.region(avals, body)]
    results = ctx.op("stablehlo.while", [*state, *chain], avals, regions=regions)
    if effectful:
        ctx.token = results.pop()
    return results
