"""Recomputation, which is silent: a replayed program performs no effects.

A higher-order primitive's rule, `replay(operands, params, policy)`, binds a form of the operation
that also returns what must be saved. It returns the results, the saved values, and a function
from (operands, saved values) to the results again.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import cut
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.stage import Closure, eval_jaxpr, memoized, rebind, stage
from xlafront._src.transforms.dce import dce, prune
from xlafront._src.transforms.guard import needs_guard

# `policy(primitive, *operand_types, **params)` says whether to save an operation's results.
Policy = Callable[..., Any] | None


class Replay(NamedTuple):
    """A program, and a silent copy that reads what its effects returned.

    Attributes:
        record: inputs -> (outputs, saved values), with the original's effects.
        replay: (inputs, saved values) -> outputs, with none.
    """

    record: Jaxpr
    replay: Jaxpr


@memoized
def replay_jaxpr(jaxpr: Jaxpr, policy: Policy) -> Replay:
    """What an effect returns is always saved; other results, if the policy asks for them."""
    if policy is None and not needs_guard(jaxpr):
        return Replay(jaxpr, jaxpr)
    saved: list[Any] = []
    steps: list[tuple[int, Callable[[Sequence[Any], Sequence[Any]], Any]]] = []

    def record(eqn: Eqn, operands: list[Any]) -> Any:
        primitive = eqn.primitive
        again: Any
        if primitive.replay is not None:
            result, kept, again = primitive.replay(operands, eqn.params, policy)
        else:
            result = rebind(eqn, operands)
            if eqn.effects or (
                policy and policy(primitive, *[x.aval for x in operands], **eqn.params)
            ):
                kept = result if primitive.multiple_results else [result]
                again = lambda _, values: values if primitive.multiple_results else values[0]
            else:
                kept, again = [], lambda operands, _: rebind(eqn, operands)
        saved.extend(kept)
        steps.append((len(kept), again))
        return result

    recording = stage(lambda *args: eval_jaxpr(jaxpr, args, record) + saved, jaxpr.in_avals)

    def replay(*values: Any) -> list[Any]:
        args, *groups = cut(values, len(jaxpr.invars), *[count for count, _ in steps])
        remaining = zip(steps, groups, strict=False)

        def step(eqn: Eqn, operands: list[Any]) -> Any:
            (_, again), group = next(remaining)
            return again(operands, group)

        return eval_jaxpr(jaxpr, args, step)

    replaying = stage(replay, jaxpr.in_avals + [x.aval for x in saved])
    # Save only what the replay reads.
    inputs, outputs = (True,) * len(jaxpr.invars), (True,) * len(jaxpr.outvars)
    again, used = dce(replaying.jaxpr, None, inputs + (False,) * len(saved))
    return Replay(dce(recording.jaxpr, outputs + used[len(inputs) :], inputs)[0], again)


def needs_saved_values(jaxpr: Jaxpr, policy: Policy) -> bool:
    return len(replay_jaxpr(jaxpr, policy).replay.invars) > len(jaxpr.invars)


def silenced(closure: Closure, what: str) -> Closure:
    """The same outputs with no effects. `what` describes the code, should that be impossible."""
    if needs_saved_values(closure.jaxpr, None):
        raise NotImplementedError(
            f"{what} must be run again without its effects, but it uses what an effect returns "
            "(an io_callback or a read of a Ref). Pass that value in as an argument."
        )
    return prune(Closure(replay_jaxpr(closure.jaxpr, None).replay, closure.consts))
