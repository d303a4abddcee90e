"""Stages the remaining steps of a loop as one `scan` or `while`.

The body is traced, its changes are joined with the state before the loop, and it is traced again
from that state, until the layout stays as it is.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.api.flow.scan import scan_as
from xlafront._src.base.config import local
from xlafront._src.base.source import user_source
from xlafront._src.control.while_loop import run_while
from xlafront._src.core.stage import Closure, StagingTrace
from xlafront._src.core.trace import under
from xlafront._src.plain.calls.containers import append
from xlafront._src.plain.calls.indexing import row_of
from xlafront._src.plain.flow.joining import Join, Slot
from xlafront._src.plain.flow.layouts import Filling, Fixed, Layout, Leaf, Partial
from xlafront._src.plain.flow.paths import Path, traced
from xlafront._src.plain.flow.signals import ANY, DONE, NORMAL, Outcome, simplified
from xlafront._src.plain.flow.tapes import Tape
from xlafront._src.plain.state.bounds import hull, narrowed, widest
from xlafront._src.plain.state.failures import NoWayOut, is_well
from xlafront._src.plain.state.reading import Maybe
from xlafront._src.plain.state.session import Place, Region, current, refuse
from xlafront._src.plain.state.values import (
    NUMBERS,
    Bounds,
    Cell,
    Conflict,
    Row,
    Scalar,
    bounds_of,
    fitting,
    memory_of,
    wrap,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

SHORT = 8  # A loop with no more steps is unrolled.
_MOST_TRACES = 12
_MOST_COUNTED = 200_000  # Steps of a `while` whose number Python works out.
_MOST_FOLLOWED = 5_000  # Steps of a `for` after which its own numbers stay known.
_MOST_UNROLLED = 1_000  # Steps of a loop that is unrolled to keep a variable readable.
_GROWS = "A list cannot grow in a loop whose number of steps depends on a traced value."


class _Trial(NamedTuple):
    """One trace of a step.

    Attributes:
        join: its last path is that step.
        carried: the state that the step started from.
        errors: those that it can have at run time. They are registered only if it is used.
    """

    join: Join
    tape: Tape
    carried: Filling
    errors: list[Any]


@dataclasses.dataclass
class Rolling:
    """The steps from `start` to `length`, or until `step(number)` gives a signal.

    Attributes:
        signal: how the step before `start` ended.
        is_optional: the loop can be unrolled instead.
        read_later: the variables that other statements read.
    """

    step: Callable[[Any], Outcome]
    start: int
    length: int | Scalar | None
    signal: Outcome
    is_optional: bool
    read_later: Sequence[Place]

    def run(self) -> Outcome:
        join = Join([Path(local.trace, Region(user_source()), self.signal)], True)
        for _ in range(_MOST_TRACES):
            trial = self._try(join, {})
            if trial.join.signature == join.signature:
                return self._stage(self._with_fewer_checks(trial))
            join = trial.join
        refuse("The state of this loop takes another form at every step.")

    def _try(self, before: Join, bounds: dict[int, Bounds]) -> _Trial:
        """Trace one step from this state, whose integers lie within the `bounds` of their slots."""
        tape, carried, errors = Tape(), Filling(before.objects, []), current().errors

        def step(trace: StagingTrace) -> Outcome:
            number, last = Scalar(trace.new_input(as_array(0).aval), True), bounds_of(self.length)
            number.bounds = last and fitting(self.start, max(self.start, last[1] - 1))
            tape.input(number, self.start)
            for i, slot in enumerate(before.slots):
                x: Any = trace.new_input(slot.aval)
                if slot.is_number:
                    x = Scalar(x, slot.kind == "python", bounds.get(i))
                    if isinstance(slot.sources[0], NUMBERS):
                        tape.input(x, slot.sources[0])
                carried.values.append(x)
            before.install_state(carried)
            carried.link()
            return self.step(number)

        stacks, count = self.is_optional and self.signal is None, len(errors)
        try:
            path = traced(step, Region(before.paths[0].region.source, self.is_optional, stacks))
            return _Trial(Join([*before.paths, path], True), tape, carried, errors[count:])
        finally:
            del errors[count:]

    def _with_fewer_checks(self, trial: _Trial) -> _Trial:
        """Guess that each integer stays on one side of its first value, and trace to confirm it."""
        if not trial.errors:
            return trial
        join, limits = trial.join, widest()
        safe, first = _bounds(join, [0, -1], True), _bounds(join, [0], True)
        guess = {
            i: (
                first[i][0] if low == limits[0] else low,
                first[i][1] if high == limits[1] else high,
            )
            for i, (low, high) in safe.items()
            if i in first
        }
        for _ in range(2):
            if all(bounds == limits for bounds in guess.values()):
                break
            again = self._try(join, guess)
            if again.join.signature != join.signature or len(again.errors) >= len(trial.errors):
                break
            found = _bounds(again.join, [0, -1], True)
            if all(hull([found[i], bounds]) == bounds for i, bounds in guess.items()):
                return again
            guess = {
                i: (
                    low if found[i][0] >= low else safe[i][0],
                    high if found[i][1] <= high else safe[i][1],
                )
                for i, (low, high) in guess.items()
            }
        return trial

    def _known(self, trial: _Trial) -> tuple[int | None, dict[int, Any]]:
        """The number of steps, and the last values of the slots, as far as Python can tell."""
        join, path, tape = trial.join, trial.join.paths[-1], trial.tape
        signal = path.signal
        count = self.length - self.start if type(self.length) is int else None
        if self.signal is not None or isinstance(self.length, Scalar) or path.has_raised:
            return None, {}
        lasts = {i: x.sources[-1] for i, x in enumerate(join.slots) if x.is_number}
        known = {i: x for i, x in lasts.items() if isinstance(x, NUMBERS)}
        entries = {i: tape.find(x) for i, x in lasts.items()}
        inputs = [
            (i, x) for i, x in enumerate(trial.carried.values) if isinstance(x, Scalar) and x.taped
        ]
        updates = {x.taped[1]: entries[i] for i, x in inputs if x.taped}
        wanted = [entry for entry in entries.values() if entry is not None]
        played = None
        if signal is None and count is not None and count <= _MOST_FOLLOWED:
            played = tape.play(updates, wanted, None, count)
        elif signal is not None:
            stop = tape.find(signal.code) if signal.kinds == {NORMAL, DONE} else None
            played = None if stop is None else tape.play(updates, wanted, stop, _MOST_COUNTED)
            count = played and played[0]
        if played:
            known |= {i: played[1][entry] for i, entry in entries.items() if entry in played[1]}
        return count, known

    def _check_worth(self, join: Join, path: Path, count: int | None) -> None:
        """Refuse, if unrolling is the better way."""
        if path.has_raised or (self.length is None and count is not None and count <= SHORT):
            refuse("This loop is short.")
        if (self.length or count or 0) > _MOST_UNROLLED:  # type: ignore[operator]
            return
        later = {place.id for place in self.read_later}
        kept = {id(memory_of(x.get())) for x in self.read_later if x.id not in path.after}
        for place, layout in join.parts:
            is_read = place.key is not None or place.id in later
            is_read = id(place.owner) in kept if place.key == "stale" else is_read
            conflict = layout.value if type(layout) is Fixed else None
            if type(layout) is Partial and type(path.value(place)) is Maybe:
                conflict = layout.otherwise
            if type(conflict) is Conflict and is_read:
                refuse(conflict.message)

    def _stage(self, trial: _Trial) -> Outcome:
        join, path = trial.join, trial.join.paths[-1]
        count, known = self._known(trial)
        if self.is_optional:
            self._check_worth(join, path, count)
        current().errors += trial.errors
        carried = list(join.slots)
        bounds = _bounds(join, [0, -1], False)
        rows = _appended(trial, count)
        first = [as_array(self.start), *join.outputs(0, carried)]
        with under(path.trace):
            body = path.trace.close(join.outputs(-1, join.slots))
        results = self._while(trial, body, first) if count is None else _scan(body, first, count)
        for i, found in bounds.items():
            results[i] = wrap(
                results[i], carried[i].kind == "python", None if found == widest() else found
            )
        for i, (slot, x) in enumerate(zip(carried, trial.carried.values, strict=True)):
            if slot.sources[-1] is x and isinstance(slot.sources[0], NUMBERS):
                known[i] = slot.sources[0]  # No step changes it, after all.
        values = [known.get(i, x) for i, x in enumerate(results)]
        state = Filling(join.objects, values)
        signal = join.install(state)
        if rows:
            _extend(rows, join, state, join.slots[len(carried) :], count or 0)
        if self.length is None and count is None:  # It ends only by a signal or an error.
            if not (kinds := join.kinds - {NORMAL}):
                raise NoWayOut
            return signal and simplified(signal._replace(kinds=kinds))
        return signal

    def _while(self, trial: _Trial, body: Closure, first: list[Array]) -> list[Any]:
        failed = id(current().failure), ("item", "code")
        codes = [
            layout for place, layout in trial.join.parts if place.id == failed and trial.errors
        ]
        codes.append(trial.join.code)
        length = self.length.read() if isinstance(self.length, Scalar) else self.length

        def goes_on(number: Array, *state: Array) -> Array:
            tests = [] if length is None else [number < length]
            tests += [state[x.slot] == 0 for x in codes if type(x) is Leaf]
            go = tests[0] if tests else as_array(True)
            for test in tests[1:]:
                go &= test
            return go

        def step(_: Array, number: Array, *state: Array) -> list[Any]:
            after = [number + 1, *body(number, *state)]
            return [goes_on(*after), *after]

        go, well = goes_on(*first), is_well()
        if self.signal is not None and type(trial.join.code) is Fixed:  # Every step raises.
            go &= self.signal.code.value == NORMAL
        bounds = bounds_of(self.length)
        params = {"max_steps": bounds and max(bounds[1] - self.start, 1), "checkpoints": None}
        return run_while(step, [go if well is None else go & well, *first], params)[2:]


def _bounds(join: Join, positions: Sequence[int], if_going_on: bool) -> dict[int, Bounds]:
    """Of the integers in the state, by slot, over these paths."""
    found = {}
    for i, slot in enumerate(join.slots):
        if not slot.is_number or slot.aval.dtype != dtypes.default_int():
            continue
        pairs = [(slot.sources[p], join.paths[p].signal) for p in positions]
        ranges = [
            narrowed(x, signal.facts if signal and if_going_on else ())
            for x, signal in pairs
            if x is not ANY
        ]
        if ranges:
            found[i] = hull(ranges)
    return found


def _appended(trial: _Trial, count: int | None) -> list[tuple[Any, Layout]]:
    """Add slots for the values that each step appends to a list."""
    join, rows = trial.join, []
    region = join.paths[-1].region
    if not region.appended:
        return []
    if count is None:
        refuse(_GROWS)
    first = len(join.objects)
    join.start_afresh()
    for target, value in region.appended:
        if region.lists_read[id(target)] > 0:
            refuse("This loop reads a list to which it appends.")
        layout = join.column([*[ANY] * (len(join.paths) - 1), value], "What is appended")
        if type(layout) is Fixed and type(layout.value) is Conflict:
            refuse(layout.value.message)
        rows.append((target, layout))
    join.find_peers()
    carried = {id(memory_of(x)) for x in trial.carried.made.values()}
    for found in join.objects[first:]:
        shared = carried if found.peers or id(found.sources[-1]) in carried else set()
        if region.written & {*shared, *found.older}:
            refuse("This loop changes an array after it has appended it to a list.")
    return rows


def _scan(body: Closure, first: list[Array], count: int) -> list[Any]:
    def step(state: list[Array], _: None) -> tuple[list[Any], list[Any]]:
        results = body(*state)
        return [state[0] + 1, *results[: len(first) - 1]], results[len(first) - 1 :]

    final, stacks = scan_as(step, first, None, name="a loop", shown=step, length=count)
    return [*final[1:], *stacks]


def _extend(
    rows: list[tuple[Any, Layout]], join: Join, state: Filling, slots: list[Slot], count: int
) -> None:
    """Append what each step has stacked. No row costs an operation until it is read."""
    carried = list(state.values[: -len(slots) or None])
    stacks = list(zip(slots, state.values[len(carried) :], strict=True))
    cells = [Cell(x) if slot.aval.ndim else None for slot, x in stacks]

    def row(slot: Slot, stack: Array, cell: Cell | None, position: int) -> Any:
        if slot.kind == "wide" or slot.aval.kind == "k" or (slot.kind == "raw" and cell is None):
            return stack[position]
        return row_of(cell, position) if cell else Row(stack, position, slot.kind == "python")

    for position in range(count):
        values = [row(*pair, cell, position) for pair, cell in zip(stacks, cells, strict=True)]
        filling = Filling(join.objects, carried + values)
        for target, layout in rows:
            append(target, layout.fill(filling))
        if position in (0, count - 1):  # The others can be no older object, nor be carried.
            filling.made |= state.made
            filling.link()
