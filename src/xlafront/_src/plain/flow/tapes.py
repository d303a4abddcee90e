"""Keeps a loop's own arithmetic in Python, beside the traced copy.

In `while t < 1: t += dt`, `t` is traced once the loop is rolled, but it follows from known numbers.
Running its formulas in Python gives the number of steps that Python would take, which 32 bits may
not, and leaves such variables known after the loop.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from xlafront._src.plain.state.values import NUMBERS, Scalar


class Formula(NamedTuple):
    """`function` of earlier entries of the tape. Without a function, an input or a constant."""

    function: Callable[..., Any] | None
    operands: tuple[int, ...] = ()


class Tape:
    """The formulas of one step. Entry 0 is the number of the step."""

    def __init__(self) -> None:
        self.formulas: list[Formula] = []
        self.values: list[Any] = []

    def add(self, value: Any, formula: Formula | None = None) -> int:
        self.formulas.append(formula or Formula(None))
        self.values.append(value)
        return len(self.values) - 1

    def input(self, x: Scalar, first_value: Any) -> Scalar:
        x.taped = self, self.add(first_value)
        return x

    def find(self, x: Any) -> int | None:
        if isinstance(x, NUMBERS):
            return self.add(x)
        return x.taped[1] if isinstance(x, Scalar) and x.taped and x.taped[0] is self else None

    def _needs(self, entries: list[int], updates: Mapping[int, int | None]) -> set[int] | None:
        """What the entries depend on, over all steps. None if that includes a traced value."""
        needed: set[int] = set()
        while entries:
            if (entry := entries.pop()) not in needed:
                needed.add(entry)
                if (update := updates.get(entry, entry)) is None:
                    return None
                entries += [update, *self.formulas[entry].operands]
        return needed

    def play(
        self, updates: Mapping[int, int | None], wanted: list[int], stop: int | None, limit: int
    ) -> tuple[int, dict[int, Any]] | None:
        """The number of steps, and the last values of those `wanted` entries that can be had.

        Args:
            updates: for each input, the entry that it takes for the next step, or None.
            stop: the entry that ends the loop when it is true. Without it, there are `limit` steps.
        """
        known = {
            x: found
            for x in [*wanted, stop]
            if x is not None and (found := self._needs([x], updates))
        }
        if not known or (stop is not None and stop not in known):
            return None
        needed = sorted(set().union(*known.values()))
        steps = [(i, *self.formulas[i]) for i in needed if self.formulas[i].function]
        moves = [(i, j) for i, j in updates.items() if i in needed and j is not None]
        values = list(self.values)
        for count in range(1, limit + 1):
            try:
                for i, function, operands in steps:
                    values[i] = function(*[values[j] for j in operands])  # type: ignore[misc]
            except (ArithmeticError, ValueError):
                return None
            if count == limit if stop is None else values[stop]:
                return count, {i: values[i] for i in known}
            for (i, _), value in zip(moves, [values[j] for _, j in moves], strict=True):
                values[i] = value
            values[0] += 1
        return None


def derived(result: Any, function: Callable[..., Any], *operands: Any) -> Any:
    """`result`, with a note that it is `function(*operands)`, if those are all on one tape."""
    tape = next((x.taped[0] for x in operands if isinstance(x, Scalar) and x.taped), None)
    if tape is not None and isinstance(result, Scalar):
        entries = tuple([tape.find(x) for x in operands])
        if None not in entries:
            result.taped = tape, tape.add(None, Formula(function, entries))
    return result
