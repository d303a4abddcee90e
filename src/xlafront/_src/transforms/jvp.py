"""Forward-mode differentiation."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.lists import Mask, keep, spread
from xlafront._src.base.source import Derivative, Source, describe, noted, user_source
from xlafront._src.base.strictness import run_as_rule
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import LINEAR, Params, Primitive, Zero
from xlafront._src.core.stage import Closure, StagedTracer, memoized, stage
from xlafront._src.core.trace import INTERNAL, Origin, Trace, Tracer, under
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.pointwise.elementwise import add_p
from xlafront._src.ops.shape.broadcasting import broadcast_to, instantiate
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import tangent_type


class JVPTracer(Tracer):
    """A value with a nonzero tangent. Constants are never wrapped."""

    __slots__ = ("_source", "primal", "tangent")

    def __init__(self, trace: "JVPTrace", primal: Any, tangent: Any, source: Source | None) -> None:
        self.aval = primal.aval
        self._trace = trace
        self.primal = primal
        self.tangent = tangent
        self._source = source

    def _known(self) -> Any:
        return self.primal._known()

    def _history(self) -> str:
        if isinstance(self.primal, Tracer):
            return self.primal._history()
        text = f" It was made at {describe(self._source)}." if self._source else ""
        return text + (self.tangent._dependence() if type(self.tangent) is StagedTracer else "")

    def __repr__(self) -> str:
        return f"Traced<{self.aval}> with primal {self.primal!r}"


def zero_for(x: Any) -> Zero:
    return Zero(tangent_type(x.aval))


def nonzero(tangents: Sequence[Any]) -> Mask:
    return tuple([type(tangent) is not Zero for tangent in tangents])


def fill_zeros(mask: Mask, tangents: Sequence[Any], primals: Sequence[Any]) -> list[Any]:
    """One tangent per primal, from the nonzero ones."""
    pairs = zip(spread(mask, tangents), primals, strict=True)
    return [zero_for(primal) if tangent is None else tangent for tangent, primal in pairs]


class JVPTrace(Trace):
    """Carries a tangent beside each value.

    Attributes:
        ref_tangents: by a ref's id, the ref and the tangent of its contents. Holding it as a value
            means that the linear program never sees a ref.
    """

    def __init__(self, origin: Origin = INTERNAL) -> None:
        super().__init__(origin)
        self.ref_tangents: dict[int, tuple[Any, Any]] = {}
        self.takes_notes = local.settings.watches_values

    def join(self, primal: Any, tangent: Any) -> Any:
        if type(tangent) is Zero or primal.aval.kind not in "fc":
            return primal
        return JVPTracer(self, primal, tangent, local.source)

    def separate(self, values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        owned = [type(x) is JVPTracer and x._trace is self for x in values]
        return (
            [x.primal if mine else x for x, mine in zip(values, owned, strict=True)],
            [x.tangent if mine else zero_for(x) for x, mine in zip(values, owned, strict=True)],
        )

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if local.settings.is_strict:
            primitive.judge_shardings(args, params)
            return run_as_rule(self.process, primitive, args, params)
        if primitive.on_jvp is not None:
            return primitive.on_jvp(self, args, params)
        primals = list(args)
        perturbed = []
        for position, x in enumerate(args):
            if type(x) is JVPTracer and x._trace is self:
                primals[position] = x.primal
                perturbed.append(position)
        parent = self.parent
        if not perturbed:
            return parent.process(primitive, args, params)
        state = local
        outer, outer_source = state.trace, state.source
        state.trace = parent
        if outer_source is None:
            state.source = user_source()
        try:
            partials = primitive.partials
            if partials is None:
                return self._apply_rule(primitive, args, params)
            out = parent.process(primitive, primals, params)
            if out.aval.kind not in "fc":
                return out
            if self.takes_notes:
                state.source = noted(state.source, Derivative(primitive.name))
            total = None
            for position in perturbed:
                partial, tangent = partials[position], args[position].tangent
                if partial is LINEAR:
                    operands = primals.copy()
                    operands[position] = tangent
                    term = parent.process(primitive, operands, params)
                elif partial is None:
                    continue
                else:
                    term = partial(tangent, out, *primals, **params)
                total = term if total is None else parent.process(add_p, (total, term), {})
            if total is None:
                return out
            if total.aval is not out.aval:
                total = retype(broadcast_to(total, out.aval.shape), out.aval.tiling)
            return JVPTracer(self, out, total, state.source)
        finally:
            state.trace, state.source = outer, outer_source

    def _apply_rule(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        primals, tangents = self.separate(args)
        if primitive.jvp is not None:
            out, tangent = primitive.jvp(primals, tangents, **params)
        elif primitive.linear:
            out = self.parent.process(primitive, primals, params)
            tangent = self.parent.process(
                primitive, _linear_operands(primitive, primals, tangents), params
            )
            if primitive.elementwise:
                tangent = broadcast_to(tangent, out.aval.shape)
        elif primitive.expand is not None:
            with under(self):
                return primitive.expand(*args, **params)
        else:
            out = self.parent.process(primitive, primals, params)
            if any(x.aval.kind in "fc" for x in (out if primitive.multiple_results else [out])):
                raise primitive.missing("differentiation")
            return out
        if primitive.multiple_results:
            return [self.join(x, tiled_like(t, x)) for x, t in zip(out, tangent, strict=True)]
        return self.join(out, tiled_like(tangent, out))


def tiled_like(tangent: Any, primal: Any) -> Any:
    return tangent if type(tangent) is Zero else retype(tangent, primal.aval.tiling)


def _linear_operands(
    primitive: Primitive, primals: Sequence[Any], tangents: Sequence[Any]
) -> list[Any]:
    operands = []
    for primal, tangent in zip(primals, tangents, strict=True):
        if primal.aval.kind not in "fc":
            operands.append(primal)
        elif type(tangent) is Zero and primitive.elementwise:
            operands.append(scalar_like(primal, 0))
        else:
            operands.append(instantiate(tangent))
    return operands


def jvp_flat(
    fun: Callable[..., Sequence[Any]],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    origin: Origin = INTERNAL,
) -> tuple[list[Any], list[Any]]:
    """The results of `fun` and their tangents. Tangents may be `Zero`, in and out."""
    with JVPTrace(origin) as trace:
        results = fun(*[trace.join(x, t) for x, t in zip(primals, tangents, strict=True)])
    return trace.separate(results)


@memoized
def jvp_jaxpr(jaxpr: Jaxpr, nonzero_in: Mask, force_out: Mask | None) -> tuple[Closure, Mask]:
    """(inputs, nonzero tangents) -> (outputs, nonzero tangents), and which those are."""
    nonzero_out: Mask = ()
    count = len(jaxpr.invars)

    def joint(*args: Any) -> list[Any]:
        nonlocal nonzero_out
        primals = args[:count]
        outs, tangents = jvp_flat(
            Closure(jaxpr), primals, fill_zeros(nonzero_in, args[count:], primals)
        )
        if force_out is not None:
            tangents = [
                instantiate(t) if f else t for t, f in zip(tangents, force_out, strict=True)
            ]
        nonzero_out = nonzero(tangents)
        return outs + keep(tangents, nonzero_out)

    return stage(joint, jaxpr.in_avals + keep(jaxpr.in_avals, nonzero_in)), nonzero_out


def unpack_jvp(results: Sequence[Any], nonzero_out: Mask) -> tuple[list[Any], list[Any]]:
    """Primals and tangents from the outputs of a `jvp_jaxpr`."""
    primals = list(results[: len(nonzero_out)])
    return primals, fill_zeros(nonzero_out, results[len(nonzero_out) :], primals)
