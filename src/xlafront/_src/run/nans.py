"""`debug_nans` and `debug_infs`: check what each call returns, and explain the first failure."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.execute import Executable
from xlafront._src.backend.request import Request
from xlafront._src.base.config import ThreadState, local, override
from xlafront._src.base.source import (
    BACKWARD,
    Derivative,
    Lanes,
    describe,
    located,
    text_of,
    user_source,
    within,
)
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive, Rule
from xlafront._src.core.stage import memoized, stage
from xlafront._src.core.trace import under
from xlafront._src.run.blame import FINITE, GIVEN, Event, Investigation, Test, given, holds
from xlafront._src.run.prepare import prepare
from xlafront._src.transforms.replay import replay_jaxpr
from xlafront._src.values.array import Literal


def _wanted() -> list[Test]:
    settings = local.settings
    return [np.isnan] * settings.debug_nans + [np.isinf] * settings.debug_infs  # type: ignore


def _unwatched() -> Any:
    return override(debug_nans=False, debug_infs=False)


def watch_operation(primitive: Primitive, route: Rule) -> Rule:
    """An eager `route(operands, params)` that also checks its results."""
    wanted = _wanted()

    def run(args: Sequence[Any], params: Params) -> Any:
        with _unwatched():
            result = route(args, params)
        results = primitive.listed(result)
        if not any(holds(x, *wanted) for x in results):
            return result

        def apply(*tracers: Any) -> Sequence[Any]:
            pairs = zip(args, tracers, strict=True)
            outs = primitive.bind(*[x if type(x) is Literal else t for x, t in pairs], **params)
            return primitive.listed(outs)

        jaxpr = stage(apply, [x.aval for x in args]).jaxpr
        raise _explain(jaxpr, args, results, primitive.name, wanted)

    return run


@memoized
def watch_program(jaxpr: Jaxpr, forms: Any, request: Request) -> Callable[..., Any]:
    """The operands, and what effects return, are kept for a second run, which is silent."""
    wanted, count = _wanted(), len(jaxpr.outvars)
    record, replay = replay_jaxpr(jaxpr, None) if jaxpr.effects else (jaxpr, jaxpr)
    executable = Executable(prepare(record, forms, dataclasses.replace(request, donated=())))

    def run(args: Sequence[Any]) -> list[Any]:
        results = executable(args)
        if any(holds(x, *wanted) for x in results[:count]):
            raise _explain(replay, [*args, *results[count:]], results[:count], request.name, wanted)
        return results[:count]

    return run


def _explain(
    jaxpr: Jaxpr, args: Sequence[Any], results: Sequence[Any], name: str, wanted: Sequence[Test]
) -> FloatingPointError:
    caller, case = within(user_source(), local.source), Investigation(wanted)
    with _unwatched(), under(ThreadState.trace), located(None):
        code = case.earliest(case.run(jaxpr, list(map(given, args)), caller))
    if code < GIVEN:
        return FloatingPointError(_report(case, *case.lookup(code)))
    test = next(test for test in wanted if any(holds(x, test) for x in results))
    lead = f"invalid value ({test.__name__[2:]}) encountered in {name} at {describe(caller)}"
    if code == FINITE:
        return FloatingPointError(
            f"{lead}\nRun one operation at a time, it gives none: the cause is a difference in "
            "rounding or order, once XLA has optimized it."
        )
    inputs = "; ".join([_show(x) for x in args if holds(x, test)][:3])
    return FloatingPointError(
        f"{lead}\nNo operation made it here. It came from an argument, a captured array or a "
        f"callback: {inputs}"
    )


def _show(x: Any) -> str:
    text = np.array2string(x._known(), precision=4, threshold=8, edgeitems=2, separator=", ")
    return f"{x.aval.str_short(True)} {' '.join(text.split()):.120}"


def _lanes(event: Event, position: tuple[int, ...]) -> list[str]:
    """The lane of each enclosing `vmap` that can be told, outermost first."""
    shape, index, found, seen = list(event.result.shape), list(position), [], set()
    for note in reversed(event.source[3]):
        if type(note) is Lanes and note.vmap not in seen and tuple(shape) in note.axes:
            seen.add(note.vmap)
            axis = note.axes[tuple(shape)]
            del shape[axis]
            lane = index.pop(axis)
            unnamed = note.name is None
            found.append(
                f"vmap lane {lane}" if unnamed else f"lane {lane} of the axis {note.name!r}"
            )
    return found


def _role(event: Event) -> str | None:
    """The part that the operation plays in a derivative."""
    notes = event.source[3]
    of = next((f" of {note.operation}" for note in notes if type(note) is Derivative), "")
    return f"the backward pass{of}" if BACKWARD in notes else f"the derivative{of}" if of else None


def _report(case: Investigation, event: Event, position: tuple[int, ...]) -> str:
    name, value = event.eqn.primitive.name, event.result[position]
    kind = "nan" if np.isnan(value) else "inf"
    lines = [f"invalid value ({kind}) encountered in {name} at {describe(event.source)}"]
    lines += [f"    {text}" for text in [text_of(event.source)] if text]
    places = [_role(event), *event.loops, *_lanes(event, position)]
    lines += [f"  in {place}" for place in places if place]
    causes = event.operands
    if event.eqn.primitive.elementwise:
        at = lambda x: np.broadcast_to(x, event.result.shape)[position]
        elements = ", ".join(str(at(x.array._known())) for x in causes)
        lines.append(
            f"  {name}({elements}) = {value}" + f" at index {list(position)}" * bool(position)
        )
        shadows = [x.where(np.isinf) for x in causes]
        infinity = min((at(shadow) for shadow in shadows if shadow is not None), default=FINITE)
    else:
        infinity = case.earliest(causes, [np.isinf])
    lines.append("  operands: " + "; ".join(_show(x.array) for x in causes[:4]))
    if kind == "nan" and infinity < GIVEN:
        origin, _ = case.lookup(infinity)
        role = f", in {_role(origin)}" if _role(origin) else ""
        lines.append(
            f"  the infinity came from {origin.eqn.primitive} at {describe(origin.source)}{role}"
        )
    return "\n".join(lines)
