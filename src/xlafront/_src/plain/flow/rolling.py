"""Stages the remaining steps of a loop as one `scan` or `while`.

The body is traced, its changes are joined with the state before the loop, and it is traced again
from that state, until the layout stays as it is.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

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
from xlafront._src.plain.state.failures import NoWayOut, is_well
from xlafront._src.plain.state.reading import Maybe
from xlafront._src.plain.state.session import Region, current, refuse
from xlafront._src.plain.state.values import (
    NUMBERS,
    Cell,
    Conflict,
    Row,
    Scalar,
    bounds_of,
    fitting,
    memory_of,
)
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

SHORT = 8  # A loop with no more steps is unrolled.
_MOST_TRACES = 12
_MOST_COUNTED = 200_000  # Steps of a `while` whose number Python works out.
_MOST_FOLLOWED = 5_000  # Steps of a `for` after which its own numbers stay known.
_MOST_UNROLLED = 1_000  # Steps of a loop that is unrolled to keep a variable readable.
_GROWS = "A list cannot grow in a loop whose number of steps depends on a traced value."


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
    read_later: Sequence[str]

    def run(self) -> Outcome:
        source = user_source()
        paths = [Path(local.trace, Region(source), self.signal)]
        join = Join(paths, True)
        stacks = self.is_optional and self.signal is None
        for _ in range(_MOST_TRACES):
            self._before = join
            paths = [*paths, traced(self._trace, Region(source, self.is_optional, stacks))]
            join = Join(paths, True)
            if join.signature == self._before.signature:
                return self._stage(join, paths[-1])
        refuse("The state of this loop takes another form at every step.")

    def _trace(self, trace: StagingTrace) -> Outcome:
        join, self._tape = self._before, Tape()
        last = bounds_of(self.length)
        number = Scalar(trace.new_input(as_array(0).aval), True)
        number.bounds = last and fitting(self.start, max(self.start, last[1] - 1))
        self._tape.input(number, self.start)
        self._inputs: list[Any] = [trace.new_input(slot.aval) for slot in join.slots]
        for i, slot in enumerate(join.slots):
            if slot.kind in ("python", "numpy") and isinstance(slot.sources[0], NUMBERS):
                x = Scalar(self._inputs[i], slot.kind == "python")
                self._inputs[i] = self._tape.input(x, slot.sources[0])
        self._carried = Filling(join.objects, self._inputs)
        join.install(self._carried)
        return self.step(number)

    def _known(self, join: Join, path: Path) -> tuple[int | None, dict[int, Any]]:
        """The number of steps, and the last values of the slots, as far as Python can tell."""
        tape, signal = self._tape, path.signal
        count = self.length - self.start if type(self.length) is int else None
        if self.signal is not None or isinstance(self.length, Scalar) or path.has_raised:
            return None, {}
        lasts = {
            i: x.sources[-1] for i, x in enumerate(join.slots) if x.kind in ("python", "numpy")
        }
        known = {i: x for i, x in lasts.items() if isinstance(x, NUMBERS)}
        entries = {i: tape.find(x) for i, x in lasts.items()}
        inputs = [(i, x) for i, x in enumerate(self._inputs) if isinstance(x, Scalar) and x.taped]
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
        for place, layout in join.parts:
            is_read = place.key is not None or place.name.strip("`") in self.read_later
            conflict = layout.value if type(layout) is Fixed else None
            if type(layout) is Partial and type(path.value(place)) is Maybe:
                conflict = layout.otherwise
            if type(conflict) is Conflict and is_read and place.key != "stale":
                refuse(conflict.message)

    def _stage(self, join: Join, path: Path) -> Outcome:
        count, known = self._known(join, path)
        if self.is_optional:
            self._check_worth(join, path, count)
        carried = list(join.slots)
        rows = self._appended(join, path, count)
        first = [as_array(self.start), *join.outputs(0, carried)]
        with under(path.trace):
            body = path.trace.close(join.outputs(-1, join.slots))
        if count is None:
            results = self._while(join, body, first)
        else:
            results = _scan(body, first, count)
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

    def _while(self, join: Join, body: Closure, first: list[Array]) -> list[Any]:
        failure = current().failure
        codes = [join.code, *(x for p, x in join.parts if p.id == (id(failure), ("item", "code")))]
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
        bounds = bounds_of(self.length)
        params = {"max_steps": bounds and max(bounds[1] - self.start, 1), "checkpoints": None}
        return run_while(step, [go if well is None else go & well, *first], params)[2:]

    def _appended(self, join: Join, path: Path, count: int | None) -> list[tuple[Any, Layout]]:
        """Add slots for the values that each step appends to a list."""
        region, rows = path.region, []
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
        carried = {id(memory_of(x)) for x in self._carried.made.values()}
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
