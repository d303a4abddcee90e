"""Carrying out a memory plan with the explicit mechanisms, and describing it."""

import collections
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.source import describe
from xlafront._src.control.call import bind_call, jit_p
from xlafront._src.control.checkpoint import checkpoint_p
from xlafront._src.control.scan import scan_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr, last_uses
from xlafront._src.core.stage import Closure, eval_jaxpr, memoized, rebind, stage
from xlafront._src.memory.budget import Cut, Keep, Plan, Replayed, is_loop, plan_for
from xlafront._src.memory.footprint import trips
from xlafront._src.transforms.discharge import bind_stateless

# While `listener` holds a list, each budgeted call appends the description of its plan.
listener: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("plans", default=None)
_CHECKPOINT = {"policy": None, "prevent_cse": True, "differentiated": False}


@memoized
def _flattened(jaxpr: Jaxpr) -> Jaxpr:
    """With calls spliced in, also in loop bodies, so that a cut can fall anywhere."""

    def apply(eqn: Eqn, operands: list[Any]) -> Any:
        if eqn.primitive is jit_p:
            return eval_jaxpr(eqn.params["jaxpr"], operands, apply)
        if is_loop(eqn):
            return eqn.primitive.bind(
                *operands, **eqn.params | {"jaxpr": _flattened(eqn.params["jaxpr"])}
            )
        return rebind(eqn, operands)

    return stage(lambda *args: eval_jaxpr(jaxpr, args, apply), jaxpr.in_avals).jaxpr


def _changes(eqn: Eqn, plan: Keep | Replayed) -> dict[str, Any]:
    """The parameters of a loop that the plan replaces."""
    if not is_loop(eqn):
        return {}
    body = eqn.params["jaxpr"]
    if isinstance(plan, Replayed):
        planned = stage(lambda *args: _follow(body, plan.body, args), body.in_avals)
        return {"checkpoints": plan.slots, "jaxpr": planned.jaxpr}
    if plan.light and eqn.primitive is scan_p and not eqn.params["checkpoints"]:
        params = _CHECKPOINT | {"prevent_cse": False}
        light = lambda *args: bind_call(checkpoint_p, Closure(body), args, params)
        return {"jaxpr": stage(light, body.in_avals).jaxpr}
    return {}


def _follow(jaxpr: Jaxpr, whole: Plan, args: Sequence[Any]) -> list[Any]:
    last_use = last_uses(jaxpr)

    def run(plan: Plan, env: dict[Any, Any]) -> None:
        if isinstance(plan, Cut):
            first, inner = plan.first, dict(env)
            made = (var for eqn in jaxpr.eqns[first.start : first.stop] for var in eqn.outvars)
            crossing = [var for var in made if last_use.get(var, -1) >= first.stop]

            def segment() -> list[Any]:
                run(first, inner)
                return [inner[var] for var in crossing]

            results = bind_call(checkpoint_p, stage(segment, []), [], _CHECKPOINT)
            env.update(zip(crossing, results, strict=True))
            return run(plan.second, env)
        for eqn in jaxpr.eqns[plan.start : plan.stop]:
            local.source = eqn.source
            operands = [env.get(atom, atom) for atom in eqn.invars]
            result = eqn.primitive.bind(*operands, **eqn.params | _changes(eqn, plan))
            env.update(zip(eqn.outvars, eqn.primitive.listed(result), strict=True))
        return None

    env, outer_source = dict(zip(jaxpr.invars, args, strict=True)), local.source
    try:
        run(whole, env)
    finally:
        local.source = outer_source
    return [env.get(atom, atom) for atom in jaxpr.outvars]


def _decisions(jaxpr: Jaxpr, plan: Plan, repeats: int) -> Iterator[tuple[Eqn, str]]:
    if isinstance(plan, Cut):
        yield from _decisions(jaxpr, plan.first, repeats + 1)
        yield jaxpr.eqns[plan.first.stop - 1], f"checkpoint of {plan.held:,} bytes"
        yield from _decisions(jaxpr, plan.second, repeats)
        return
    for eqn in jaxpr.eqns[plan.start : plan.stop]:
        if isinstance(plan, Replayed):
            yield eqn, f"loop of {trips(eqn):,} steps stores {plan.slots:,} carries"
            yield from _decisions(eqn.params["jaxpr"], plan.body, repeats + 1)
        elif plan.light and is_loop(eqn):
            yield eqn, "loop stores its carries and recomputes its body"
        else:
            yield eqn, f"recomputed {repeats}x" if repeats else "saved"


@memoized
def _planned(jaxpr: Jaxpr, budget: int, name: str) -> tuple[Jaxpr, str]:
    flat = _flattened(jaxpr)
    planner, extra, plan = plan_for(flat, budget, name)
    lines: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for eqn, decision in _decisions(flat, plan, 0):
        lines[describe(eqn.source)][decision] += 1
    text = [
        f"{name}: {planner.total:,} bytes of residuals in a budget of {budget:,}, for about "
        f"{extra / max(planner.work[-1], 1):.2f} extra forward passes"
    ]
    for line, counts in lines.items():
        text.append(f"  {line}: " + "; ".join(f"{n} {what}" for what, n in counts.items()))
    return stage(lambda *args: _follow(flat, plan, args), flat.in_avals).jaxpr, "\n".join(text)


def call_within_budget(body: Closure, args: Sequence[Any], budget: int, name: str) -> list[Any]:
    def bind(jaxprs: Sequence[Jaxpr], operands: list[Any]) -> list[Any]:
        jaxpr, description = _planned(jaxprs[0], budget, name)
        if (plans := listener.get()) is not None:
            plans.append(description)
        return Closure(jaxpr)(*operands)

    return bind_stateless(bind, [body.jaxpr], [*body.consts, *args])
