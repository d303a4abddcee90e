"""Splitting a program into what can run now and what must wait for some inputs.

Reverse mode is forward mode over a `Router` whose late inputs are the tangents. Primal values
never depend on tangents, so primal effects reach the parent trace once, in order.

The rule of a primitive that holds a jaxpr, `split(router, operands, params)`, runs under the
router's parent. It binds the early half there, and appends the late half to the router.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import Mask, drop, either, keep, merge
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive, Zero
from xlafront._src.core.stage import (
    Closure,
    StagedTracer,
    StagingTrace,
    memoized,
    stage_with,
)
from xlafront._src.core.trace import INTERNAL, Origin, Trace, under
from xlafront._src.ops.pointwise.elementwise import select_n_p
from xlafront._src.ops.pointwise.gate import select_by_pattern_p
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import without_gone_refs
from xlafront._src.transforms.jvp import jvp_flat, nonzero, zero_for
from xlafront._src.transforms.masks.patterns import is_pattern


class Router(StagingTrace):
    """Stages the operations that touch its inputs, and sends the rest to its parent, now.

    When `hoisting` out of a loop, operations with effects are staged too.
    """

    def __init__(self, origin: Origin = INTERNAL, hoisting: bool = False) -> None:
        super().__init__(origin)
        self.hoisting = hoisting

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        for x in args:
            if type(x) is StagedTracer and x._trace is self:
                break
        else:
            if not (self.hoisting and primitive.effects and primitive.effects(**params)):
                return self.parent.process(primitive, args, params)
        if primitive.split is None:
            if primitive is select_n_p and not self.hoisting and is_pattern(args[0]):
                primitive = select_by_pattern_p  # The late half will not see where it came from.
            return self.append(primitive, args, params)
        with under(self.parent):
            return primitive.split(self, args, params)

    def appending(self) -> under:
        """A context in which every operation is appended as it is, not split again."""
        trace: Any = Trace(self.origin)
        trace.process = self.append
        return under(trace)

    def late(self, values: Sequence[Any]) -> Mask:
        return tuple([type(x) is StagedTracer and x._trace is self for x in values])


class Split(NamedTuple):
    """A program in two halves, of which the second needs the late inputs.

    Attributes:
        early: early inputs -> (early outputs, new residuals).
        late: (residuals, late inputs) -> late outputs.
        sources: per residual, the early input that it is, or None if it is the next new one.
    """

    early: Closure
    late: Jaxpr
    late_out: Mask
    sources: tuple[int | None, ...]

    @property
    def is_all_late(self) -> bool:
        """Whether nothing can run early.

        The caller should then keep the original equation, whose passes are cached; a copy would be
        split again by each loop or call around it.
        """
        return not self.early.jaxpr.eqns and all(self.late_out)

    def unpack(self, inputs: Sequence[Any], results: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The early outputs and all residuals, from the inputs and results of `early`."""
        count = self.late_out.count(False)
        new = iter(results[count:])
        return list(results[:count]), [next(new) if i is None else inputs[i] for i in self.sources]


class _LateHalf(NamedTuple):
    jaxpr: Jaxpr
    outputs: Mask
    sources: tuple[int | None, ...]


@memoized
def split_jaxpr(jaxpr: Jaxpr, late_in: Mask, force_late: Mask | None, hoisting: bool) -> Split:
    def early_half(*early_args: Any) -> tuple[list[Any], _LateHalf]:
        with Router(hoisting=hoisting) as router:
            late_args = map(router.new_input, keep(jaxpr.in_avals, late_in))
            outs = Closure(jaxpr)(*merge(late_in, late_args, early_args))
            late_out = router.late(outs)
            if force_late is not None:
                late_out = either(late_out, force_late)
            closure = prune(router.close(keep(outs, late_out)))
        positions = {id(x): position for position, x in enumerate(early_args)}
        late, residuals = without_gone_refs(closure, positions)
        sources = tuple([positions.get(id(x)) for x in residuals])
        new = [x for x in residuals if id(x) not in positions]
        return drop(outs, late_out) + new, _LateHalf(late, late_out, sources)

    early, late = stage_with(early_half, drop(jaxpr.in_avals, late_in))
    return Split(prune(early), late.jaxpr, late.outputs, late.sources)


def linearize_flat(
    fun: Callable[..., Sequence[Any]], primals: Sequence[Any], origin: Origin = INTERNAL
) -> tuple[list[Any], Closure, Mask]:
    """Run `fun`. Also return the linear map from the tangents of its inexact inputs to those
    tangents of its results that are not zero, and a mask of which those are.
    """
    with Router(origin) as router:
        tangents: list[Any] = [
            router.new_input(x.aval) if x.aval.kind in "fc" else zero_for(x) for x in primals
        ]
        outs, out_tangents = jvp_flat(fun, primals, tangents, origin)
        linear = router.close([t for t in out_tangents if type(t) is not Zero])
    return outs, linear, nonzero(out_tangents)
