"""The late half of a split, rewritten to recompute its residuals instead of receiving them."""

from typing import Any, NamedTuple

from xlafront._src.base.lists import Mask, cut, drop, keep, merge
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.replay import Policy, replay_jaxpr
from xlafront._src.transforms.split import split_jaxpr


class Recomputation(NamedTuple):
    """A split program that saves only what cannot, or should not, be recomputed.

    Attributes:
        early: early inputs -> (early outputs, candidates for saving), with the early effects.
        joint: (all inputs, candidates) -> all outputs, without the early effects.
    """

    early: Closure
    joint: Closure
    late_out: Mask

    def recording(self, saved: Mask) -> Closure:
        """`early`, returning only the candidates that are needed."""
        jaxpr, consts = self.early
        outputs = (True,) * self.late_out.count(False) + saved
        return Closure(dce(jaxpr, outputs, (True,) * len(jaxpr.invars))[0], consts)


@memoized
def recompute(
    jaxpr: Jaxpr, late_in: Mask, force_late: Mask | None, policy: Policy
) -> Recomputation:
    halves = split_jaxpr(jaxpr, late_in, force_late, False)
    early, consts = halves.early
    record, replay = replay_jaxpr(early, policy)
    saved_types = replay.in_avals[len(early.invars) :]

    def joint(*values: Any) -> list[Any]:
        args, saved = cut(values, len(late_in))
        early_args = drop(args, late_in)
        results = Closure(replay, consts)(*early_args, *saved)
        early_outs, residuals = halves.unpack(early_args, results)
        late_outs = Closure(halves.late)(*residuals, *keep(args, late_in))
        return merge(halves.late_out, late_outs, early_outs)

    count = halves.late_out.count(False)
    outputs = tuple(not count <= i < len(early.outvars) for i in range(len(record.outvars)))
    recording, _ = dce(record, outputs, (True,) * len(record.invars))
    return Recomputation(
        Closure(recording, consts), stage(joint, jaxpr.in_avals + saved_types), halves.late_out
    )
