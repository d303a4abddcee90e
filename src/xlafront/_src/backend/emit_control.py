"""StableHLO's loops, branches and calls. Each passes on the token that orders effects."""

import functools
from collections.abc import Callable, Sequence

from xlafront._src.backend.annotations import quoted, takes_constraints
from xlafront._src.backend.emit import TOKEN, Emitter, Value
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.values.types import ShapedArray

NEVER_INLINE = 'mhlo.frontend_attributes = {inlineable = "false"}'
# jaxlib 0.12 also runs its passes only once on a compilation unit.
COMPILE_APART = 'mhlo.frontend_attributes = {inlineable = "false", compilation_unit = "block"}'


def _chain(ctx: Emitter, effectful: bool) -> list[Value]:
    return [ctx.token] if effectful else []


def _unchained(ctx: Emitter, values: Sequence[Value], effectful: bool) -> list[Value]:
    """The values without the token at their end, which becomes the current one."""
    if not effectful:
        return list(values)
    *rest, ctx.token = values
    return rest


def emit_while(
    ctx: Emitter,
    state: Sequence[Value],
    test: Callable[..., Value],
    step: Callable[..., list[Value]],
    effectful: bool = False,
) -> list[Value]:
    """`state = step(*state)` while `test(*state)`."""
    operands = [*state, *_chain(ctx, effectful)]
    avals = [x.aval for x in operands]

    def body(*values: Value) -> list[Value]:
        return step(*_unchained(ctx, values, effectful)) + _chain(ctx, effectful)

    regions = [ctx.region(avals, lambda *xs: [test(*xs[: len(state)])]), ctx.region(avals, body)]
    return _unchained(ctx, ctx.op("stablehlo.while", operands, avals, regions=regions), effectful)


def emit_case(
    ctx: Emitter,
    index: Value,
    branches: Sequence[Callable[[], list[Value]]],
    outs: Sequence[ShapedArray],
    effectful: bool,
) -> list[Value]:
    """The results of `branches[index]()`."""

    avals = [*outs, TOKEN] if effectful else list(outs)
    # XLA refuses branches whose last operations have different shardings. Several results end in a
    # tuple, which has none, and a lone one gets a barrier.
    hides_sharding = len(outs) == 1 and not effectful and takes_constraints(ctx.module)

    def body(branch: Callable[[], list[Value]]) -> list[Value]:
        values = branch() + _chain(ctx, effectful)
        return ctx.op("stablehlo.optimization_barrier", values, avals) if hides_sharding else values

    regions = [ctx.region([], functools.partial(body, branch)) for branch in branches]
    results = ctx.op("stablehlo.case", [index], avals, regions=regions)
    return _unchained(ctx, results, effectful)


def emit_call(
    ctx: Emitter,
    jaxpr: Jaxpr,
    args: Sequence[Value],
    name: str,
    attributes: str = "",
    spell: Callable[[str], tuple[str, str]] | None = None,
) -> list[Value]:
    """Lower a jaxpr as a function, once per module, and call it.

    `attributes` is `NEVER_INLINE` or `COMPILE_APART`, for a function that stays one in XLA.
    `spell(symbol)` gives the name and attributes of an operation to use in place of a plain call.
    """
    module, effectful = ctx.module, bool(jaxpr.effects)
    if attributes:
        module.kept_calls.add(attributes)
    is_flat = bool(attributes) and module.flattens_calls
    in_avals, out_avals = jaxpr.in_avals, jaxpr.out_avals
    if is_flat:
        in_avals, out_avals = list(map(_flat, in_avals)), list(map(_flat, out_avals))
    key = (
        jaxpr,
        is_flat,
        ctx.platform,
        module.mesh,
        module.manual_axes,
        module.partitions_the_rest,
    )
    if key not in module.symbols:
        module.symbols[key] = _define(ctx, jaxpr, name, in_avals, out_avals)
    symbol, calls_host = module.symbols[key]
    operands = [
        *ctx.leading_inputs().values(),
        *_shaped_as(ctx, args, in_avals),
        *_chain(ctx, effectful),
    ]
    operation, callee = spell(symbol) if spell else ("func.call", f"callee = @{symbol}")
    results = ctx.op(
        operation,
        [*operands, ctx.run_id()] if calls_host else operands,
        [*out_avals, TOKEN] if effectful else out_avals,
        ", ".join(filter(None, [callee, attributes])),
    )
    return _shaped_as(ctx, _unchained(ctx, results, effectful), jaxpr.out_avals)


def _define(
    ctx: Emitter,
    jaxpr: Jaxpr,
    name: str,
    in_avals: Sequence[ShapedArray],
    out_avals: Sequence[ShapedArray],
) -> tuple[str, bool]:
    """Add a function to the module. Returns its symbol, and whether it takes the id of the run."""
    module, effectful = ctx.module, bool(jaxpr.effects)
    callee = ctx.for_function()
    # Its operations get no scope: XLA puts the call's before their names, so it would show twice.
    callee.source = ctx.source and (*ctx.source[:2], "", ())
    inputs = list(map(callee.fresh, [*in_avals, TOKEN] if effectful else in_avals))
    args = _shaped_as(callee, _unchained(callee, inputs, effectful), jaxpr.in_avals)
    outputs = _shaped_as(callee, callee.inline(jaxpr, args), out_avals) + _chain(callee, effectful)
    symbol, hidden = quoted(f"{name}_{len(module.symbols)}"), callee.hidden_inputs()
    leading = callee.leading_inputs()
    marks = [*leading, *[""] * len(inputs + hidden)] if leading else None
    inputs = [*leading.values(), *inputs, *hidden]
    module.declarations.append(callee.function(f"private @{symbol}", inputs, outputs, marks))
    return symbol, bool(hidden)


def _flat(aval: ShapedArray) -> ShapedArray:
    return aval.update((aval.size,)) if aval.ndim > 1 else aval


def _shaped_as(ctx: Emitter, values: Sequence[Value], avals: Sequence[ShapedArray]) -> list[Value]:
    return [
        x if x.aval.shape == aval.shape else ctx.reshape(x, aval)
        for x, aval in zip(values, avals, strict=True)
    ]
