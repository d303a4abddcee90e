"""Choosing checkpoints so that the residuals that are live at one time fit a budget.

The equations are grouped into a chain of blocks. A stretch of the chain either keeps its
residuals, or is cut in two: the first part is checkpointed, and the values that cross the cut are
held while the second part is differentiated. Dynamic programming finds the cuts that repeat the
least work, as in Beaumont et al., "Optimal checkpointing for heterogeneous chains" (2019). A large
loop is a block of its own, and can trade memory for work inside itself.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from xlafront._src.base.errors import InconclusiveDimensionOperation
from xlafront._src.control.reversal import default_slots
from xlafront._src.control.while_loop import while_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.memory.footprint import live_bytes, residuals_by_equation, trips, work

_MOST_BLOCKS = 40
_LEVELS = 512  # The budget is split into this many units; sizes round up.


@dataclasses.dataclass(frozen=True)
class Keep:
    """Equations that keep their residuals. With `light`, a scan keeps only its carries."""

    start: int
    stop: int
    light: bool = False


@dataclasses.dataclass(frozen=True)
class Replayed:
    """A loop that stores `slots` carries, and whose body follows a plan of its own."""

    start: int
    stop: int
    slots: int
    body: "Plan"


@dataclasses.dataclass(frozen=True)
class Cut:
    """`checkpoint(first)`, then `second`, during which `held` bytes are kept."""

    start: int
    stop: int
    first: "Plan"
    second: "Plan"
    held: int


Plan = Keep | Replayed | Cut


def is_loop(eqn: Eqn) -> bool:
    return eqn.primitive.holds is Holds.LOOP


def carry_bytes(eqn: Eqn) -> int:
    return max(1, sum(var.aval.nbytes for var in eqn.outvars[: eqn.params["num_carry"]]))


def replays(steps: int, slots: int) -> float:
    """How many steps binomial checkpointing repeats."""
    if slots == 1:
        return steps * (steps - 1) / 2
    r = next(r for r in itertools.count(1) if math.comb(slots + r, slots) >= steps)
    return r * steps - math.comb(slots + r, slots + 1)


class Planner:
    def __init__(self, jaxpr: Jaxpr, unit: int) -> None:
        self.jaxpr, self.unit, eqns = jaxpr, unit, jaxpr.eqns
        self.live, self.saved = live_bytes(jaxpr), residuals_by_equation(jaxpr)
        self.work = [0, *itertools.accumulate(map(work, eqns))]
        self.bodies = {
            i: Planner(e.params["jaxpr"], unit) for i, e in enumerate(eqns) if is_loop(e)
        }
        self.cuts = self._choose_cuts()
        self.whole = 0, len(self.cuts) - 1
        self.options = functools.cache(self._options)
        self.smallest = functools.cache(self._smallest)
        self.table = functools.cache(self._table)

    def kept(self, start: int, stop: int, light: bool = False) -> int:
        """The peak bytes of a `Keep`."""
        saved: set[Any] = set()
        carries = transient = 0
        for i in range(start, stop):
            eqn = self.jaxpr.eqns[i]
            if i in self.bodies:
                step = self.bodies[i].total
                if eqn.primitive is while_p or eqn.params["checkpoints"]:
                    slots = eqn.params["checkpoints"] or default_slots(trips(eqn))
                    stored = (min(slots, trips(eqn)) + 1) * carry_bytes(eqn)
                    transient = max(transient, stored + step)
                elif light:
                    carries += trips(eqn) * carry_bytes(eqn)
                    transient = max(transient, step)
                    continue
            saved |= self.saved[i]
        return sum(var.aval.nbytes for var in saved) + carries + transient

    @functools.cached_property
    def total(self) -> int:
        return self.kept(0, len(self.jaxpr.eqns))

    def _choose_cuts(self) -> list[int]:
        """Around the largest loops, and at the narrowest point of each equal share of the rest."""
        count = len(self.jaxpr.eqns)
        sizes = [self.kept(i, i + 1) for i in range(count)]
        loops = sorted(self.bodies, key=sizes.__getitem__)[-_MOST_BLOCKS // 4 :]
        cuts = {0, count, *loops, *(i + 1 for i in loops)}
        before = list(itertools.accumulate(size * (i not in loops) for i, size in enumerate(sizes)))
        shares = _MOST_BLOCKS - len(cuts)
        share = lambda i: before[i - 1] * shares // (before[-1] + 1)
        for _, group in itertools.groupby(range(1, count), share):
            cuts.add(min(group, key=self.live.__getitem__))
        return sorted(cuts) if count else [0, 0]

    def _options(self, a: int, b: int) -> list[tuple[int, float, Plan]]:
        """(peak bytes, extra work, plan) of each way to run blocks `a` to `b` without a cut."""
        start, stop = self.cuts[a], self.cuts[b]
        found: list[Any] = [(self.kept(start, stop), 0, Keep(start, stop))]
        if loops := [i for i in self.bodies if start <= i < stop]:
            repeated = sum(self.work[i + 1] - self.work[i] for i in loops)
            found.append((self.kept(start, stop, True), repeated, Keep(start, stop, True)))
        if loops and stop == start + 1:
            found += self._loop_options(start)
        return found

    def _loop_options(self, i: int) -> Iterator[tuple[int, float, Plan]]:
        eqn, body = self.jaxpr.eqns[i], self.bodies[i]
        steps, least = trips(eqn), body.smallest(*body.whole)[0]
        for allowance in {body.total, least, *(max(least, body.total >> n) for n in (1, 2, 3))}:
            extra, plan = body.plan(allowance)
            most = min(steps, (_LEVELS * self.unit - allowance) // carry_bytes(eqn) - 1)
            for slots in {max(1, int(most * 0.85**n)) for n in range(40)} | {1}:
                repeated = (replays(steps, slots) + steps) * body.work[-1] + steps * extra
                peak = (slots + 1) * carry_bytes(eqn) + allowance
                yield peak, repeated, Replayed(i, i + 1, slots, plan)

    def _cut(self, m: int, first: Plan, second: Plan) -> Cut:
        return Cut(first.start, second.stop, first, second, self.live[self.cuts[m]])

    def _smallest(self, a: int, b: int) -> tuple[int, float, Plan]:
        """The plan with the lowest peak, in exact bytes."""
        best = min(self.options(a, b), key=lambda option: option[:2])
        for m in range(a + 1, b):
            first, second = self.smallest(a, m), self.smallest(m, b)
            peak = max(first[0], self.live[self.cuts[m]] + second[0])
            extra = self._forward(a, m) + first[1] + second[1]
            if (peak, extra) < best[:2]:
                best = peak, extra, self._cut(m, first[2], second[2])
        return best

    def _forward(self, a: int, b: int) -> int:
        return self.work[self.cuts[b]] - self.work[self.cuts[a]] + 1

    def _units(self, size: int) -> int:
        return -(-size // self.unit)

    def _table(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        """Per budget, the least extra work, and the choice: a cut, or `~` an option's position."""
        cost, choice = np.full(_LEVELS + 1, np.inf), np.zeros(_LEVELS + 1, np.int16)

        def consider(level: int, candidate: Any, label: int) -> None:
            better = candidate < cost[level:]
            np.copyto(cost[level:], candidate, where=better)
            choice[level:][better] = label

        for position, (peak, extra, _) in enumerate(self.options(a, b)):
            consider(self._units(peak), float(extra), ~position)
        for m in range(a + 1, b):
            if (held := self._units(self.live[self.cuts[m]])) <= _LEVELS:
                first, second = (
                    self.table(a, m)[0][held:],
                    self.table(m, b)[0][: _LEVELS + 1 - held],
                )
                consider(held, first + second + float(self._forward(a, m)), m)
        return cost, choice

    def _read(self, a: int, b: int, level: int) -> Plan:
        m = int(self.table(a, b)[1][level])
        if m < 0:
            return self.options(a, b)[~m][2]
        left = level - self._units(self.live[self.cuts[m]])
        return self._cut(m, self._read(a, m, level), self._read(m, b, left))

    def plan(self, budget: int) -> tuple[float, Plan]:
        """The extra work and the plan for a budget that is at least the smallest."""
        if self.total <= budget:
            return 0, Keep(0, len(self.jaxpr.eqns))
        level = min(budget // self.unit, _LEVELS)
        extra = self.table(*self.whole)[0][level]
        if np.isinf(extra):
            # No plan fits once sizes are rounded up to units, so take the smallest plan.
            return self.smallest(*self.whole)[1:]
        return extra, self._read(*self.whole, level)


def plan_for(jaxpr: Jaxpr, budget: int, name: str) -> tuple[Planner, float, Plan]:
    try:
        return _plan_for(jaxpr, budget, name)
    except InconclusiveDimensionOperation:
        raise InconclusiveDimensionOperation(
            f"What fits in memory_budget={budget} depends on the symbolic sizes in {name}. Use "
            "known shapes, or a checkpoint without a budget."
        ) from None


def _plan_for(jaxpr: Jaxpr, budget: int, name: str) -> tuple[Planner, float, Plan]:
    planner = Planner(jaxpr, max(1, budget // _LEVELS))
    if planner.total > budget and (least := planner.smallest(*planner.whole)[0]) > budget:
        raise ValueError(
            f"checkpoint cannot fit the residuals of {name} in memory_budget={budget}. The "
            f"smallest budget that it can meet is {least} bytes; without one it needs "
            f"{planner.total}."
        )
    if planner.total > budget:
        # Leave room, where there is any, for the cotangents that the backward pass is working on.
        widest = max([*planner.live, *(carry_bytes(jaxpr.eqns[i]) for i in planner.bodies)])
        budget = max(least, budget - 3 * widest)
    return planner, *planner.plan(budget)
