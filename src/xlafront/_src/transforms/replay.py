"""Recomputation, which is silent: a replayed program performs no effects.

A higher-order primitive's rule, `replay(operands, params, policy)`, binds a form of the operation
that also returns what must be saved. It returns the results, the saved values, and a function
from (operands, saved values) to the results again.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import cut
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.stage import Closure, eval_jaxpr, memoized, rebind, stage
from xlafront._src.ops.parallel.transfers import to_memory
from xlafront._src.transforms.dce import dce, prune
from xlafront._src.transforms.guard import needs_guard
from xlafront._src.values.memories import as_memory_kind

# `policy(primitive, *operand_types, **params)` says whether to save an operation's results.
Policy = Callable[..., Any] | None


@dataclasses.dataclass(frozen=True)
class Offloadable:
    """A policy's answer: save the results in the memory `dst`, and bring them back to `src`."""

    src: str
    dst: str

    def __post_init__(self) -> None:
        as_memory_kind(self.src)
        as_memory_kind(self.dst)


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
            verdict = policy and policy(primitive, *[x.aval for x in operands], **eqn.params)
            if isinstance(verdict, Offloadable):
                kept = [to_memory(x, verdict.dst) for x in primitive.listed(result)]
                again = lambda _, xs: primitive.packed([to_memory(x, verdict.src) for x in xs])
            elif verdict or eqn.effects:
                kept, again = primitive.listed(result), lambda _, xs: primitive.packed(xs)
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
