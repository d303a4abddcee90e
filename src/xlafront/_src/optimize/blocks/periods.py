"""Finding the stretches of a program that repeat, as an unrolled Python loop leaves them."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.core.jaxpr import Eqn, Jaxpr, Var
from xlafront._src.optimize.blocks.offsets import without_offsets
from xlafront._src.optimize.edit import is_movable

_GRAMS = (1, 4, 16, 64)
_CANDIDATES = 12  # Periods tried for each length of n-gram. A fixed number keeps it linear.


class Repeat(NamedTuple):
    """The equations from `start` to `stop` repeat every `period`."""

    start: int
    stop: int
    period: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return (self.stop - self.start) // self.period


class Signatures:
    """Numbers equations, so that those that do the same to their operands get the same number."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._bodies: dict[Jaxpr, int] = {}

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def of(self, eqn: Eqn) -> int:
        """Where a slice or a padding starts is left out: it can be passed as an operand."""
        if is_movable(eqn):
            try:
                return self._exact(eqn, without_offsets(eqn))
            except TypeError:  # A user's primitive may have parameters that cannot be hashed.
                pass
        return self._number(eqn)

    def _exact(self, eqn: Eqn, params: dict[str, Any]) -> int:
        values: Any = params.values()
        if eqn.primitive.holds:
            values = map(self._parameter, values)
        return self._number((eqn.primitive, *values, *params, *[x.aval for x in eqn.invars]))

    def _parameter(self, value: Any) -> Hashable:
        """Bodies that were traced separately count as equal if they read the same."""
        if type(value) is tuple:
            return tuple(map(self._parameter, value))
        if not isinstance(value, Jaxpr):
            return value
        if value not in self._bodies:
            made = [var for eqn in value.eqns for var in eqn.outvars]
            places: dict[Any, int] = {var: i for i, var in enumerate([*value.invars, *made])}
            read = [*(atom for eqn in value.eqns for atom in eqn.invars), *value.outvars]
            self._bodies[value] = self._number(
                (
                    tuple(value.in_avals),
                    tuple([self._exact(eqn, eqn.params) for eqn in value.eqns]),
                    tuple([places[x] if type(x) is Var else id(x) for x in read]),
                )
            )
        return Jaxpr, self._bodies[value]


def _likely_periods(tokens: np.ndarray) -> list[int]:
    """The commonest distances between one occurrence of an n-gram and the next."""
    periods: set[int] = set()
    grams, length = tokens.astype(np.uint64), 1
    while length <= min(_GRAMS[-1], len(tokens) // 2):
        if length in _GRAMS:
            order = np.argsort(grams, kind="stable")
            votes = np.bincount(np.diff(order)[np.diff(grams[order]) == 0])
            best = np.argsort(-votes, kind="stable")[:_CANDIDATES]
            periods.update(best[votes[best] > 0].tolist())
        grams = grams[:-length] * np.uint64(0x9E3779B97F4A7C15 + 2 * length) + grams[length:]
        length *= 2
    return sorted(periods)


def find_repeats(
    signatures: Sequence[int], weights: Sequence[int], least_saving: int
) -> list[Repeat]:
    """Disjoint repeats, in order, each of which saves some weight by being written only once."""
    tokens, before = np.array(signatures), np.concatenate([[0], np.cumsum(weights)])
    saving = lambda repeat: int(
        before[repeat.start + (repeat.count - 1) * repeat.period] - before[repeat.start]
    )
    found = []
    for period in _likely_periods(tokens):
        matches = np.concatenate([[False], tokens[period:] == tokens[:-period], [False]])
        starts, stops = np.flatnonzero(np.diff(matches)).reshape(-1, 2).T
        worthwhile = (stops - starts >= period) & (before[stops] - before[starts] >= least_saving)
        pairs = zip(starts[worthwhile].tolist(), stops[worthwhile].tolist(), strict=True)
        found += [Repeat(start, stop + period, period) for start, stop in pairs]
    repeats, taken = [], np.zeros(len(tokens), bool)
    for repeat in sorted(found, key=lambda repeat: (-saving(repeat), repeat.period)):
        free = np.flatnonzero(~taken[repeat.start : repeat.stop])
        if len(free) and free[-1] - free[0] == len(free) - 1:
            repeat = Repeat(
                repeat.start + int(free[0]), repeat.start + int(free[-1]) + 1, repeat.period
            )
            if repeat.count > 1 and saving(repeat) >= least_saving:
                taken[repeat.start : repeat.stop] = True
                repeats.append(repeat)
    return sorted(repeats)
