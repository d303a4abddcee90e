"""`for` and `while`: which steps Python runs, and when the rest is rolled into a staged loop."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.base.errors import TracerIntegerConversionError, UntraceableError
from xlafront._src.base.source import warn
from xlafront._src.core.stage import evaluates_eagerly
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.flow.branches import Truth, then
from xlafront._src.plain.flow.paths import run
from xlafront._src.plain.flow.rolling import SHORT, Rolling
from xlafront._src.plain.flow.sequences import iterate, steps_of
from xlafront._src.plain.flow.signals import (
    BREAK,
    CONTINUE,
    DONE,
    LEFT,
    NORMAL,
    Block,
    Outcome,
    Signal,
    goes_on,
    renamed,
    surely,
)
from xlafront._src.plain.flow.tapes import derived
from xlafront._src.plain.state.reading import load
from xlafront._src.plain.state.session import Place, current, refuse, root_of, variable, variables
from xlafront._src.plain.state.values import Conflict, Scalar, Unsettled, is_traced

# The variables that a loop reads, and those that are read outside it.
Uses = tuple[Sequence[str], Sequence[str]]

_MOST_COPIES = 64  # Of a statement, by all the short loops around it together.
_SHORT_IF_EAGER = 200  # Without `jit`, rolling costs a compilation.
_MOST_KNOWN_STEPS = 200_000  # Beyond them, even loops over known values are rolled.
_MOST_GUARDED = 2_000  # Unrolled steps of an iterator after a traced `break`.
_LONG = 1_000
_PEELS = 2


def _holds_traced(x: Any) -> bool:
    if type(x) is np.ndarray:
        cell = current().shadows.get(id(root_of(x)))
        return cell is not None and cell.value is not None
    return is_traced(x)


def _places(body: Block, names: Sequence[str]) -> list[Place]:
    return [variable(cell, name) for name, cell in variables(body).items() if name in names]


def _reads_traced(body: Block, names: Sequence[str]) -> bool:
    return any(_holds_traced(place.get()) for place in _places(body, names))


def _unless(test: Truth) -> Outcome:
    """The signal that ends a loop if its test fails."""
    if not isinstance(test, Scalar):
        return None if test else surely(DONE)
    code = Scalar(select(test.value, NORMAL, DONE))
    code = derived(code, lambda go: NORMAL if go else DONE, test)
    return Signal(frozenset([NORMAL, DONE]), code, facts=test.implies[True])


def _own(signal: Outcome) -> Outcome:
    """The signal of a loop's body, once the loop has taken what is meant for it."""
    return signal and renamed(renamed(signal, CONTINUE, NORMAL), BREAK, LEFT)


def _finish(signal: Outcome, orelse: Block | None) -> Outcome:
    return renamed(then(renamed(signal, DONE, NORMAL), orelse), LEFT, NORMAL)


def _may_be_settled_by_peeling(error: Exception) -> bool:
    """A first step may replace a None or a zero. It does not make an index known."""
    is_final = isinstance(error, (UntraceableError, TracerIntegerConversionError))
    return type(error) is Unsettled or not is_final


def _roll_or_refuse(rolling: Rolling, peels: int = _PEELS) -> Outcome:
    try:
        return rolling.run()
    except Exception as error:
        if not peels or not _may_be_settled_by_peeling(error):
            raise
    step, start, length = rolling.step, rolling.start, rolling.length
    signal = rolling.signal
    if length is not None:
        signal = then(signal, lambda: _unless(binary("lt", start, length)))
    rest = lambda signal: Rolling(step, start + 1, length, signal, False, ())
    go_on = lambda signal: _roll_or_refuse(rest(signal), peels - 1) if goes_on(signal) else signal
    return then(signal, lambda: go_on(step(start)))


def _is_worth_rolling(done: int, left: int | None, has_work: bool) -> bool:
    session = current()
    if not session.regions and evaluates_eagerly():
        return has_work and (done if left is None else left) > _SHORT_IF_EAGER
    if not has_work and session.steps < _MOST_KNOWN_STEPS:
        return False
    return left is None or left > SHORT or (left > 1 and left * session.unrolled > _MOST_COPIES)


def _repeat(
    step: Callable[[Any], Outcome],
    length: Callable[[], Any],
    signal: Outcome,
    has_work: bool,
    read_later: Sequence[Place],
) -> Outcome:
    session = current()
    tries, work, unrolled = _PEELS + 1, session.work, session.unrolled
    for number in itertools.count():
        count = length()
        if not goes_on(signal) or (type(count) is int and number >= count):
            break
        if isinstance(count, Scalar) or (count is None and signal is not None):
            return _roll_or_refuse(Rolling(step, number, count, signal, False, ()))
        left = count and count - number
        has_work = has_work or session.work > work
        if tries and _is_worth_rolling(number, left, has_work):
            try:
                return Rolling(step, number, count, signal, True, read_later).run()
            except Exception as error:
                tries = tries - 1 if _may_be_settled_by_peeling(error) else 0
                if not tries and (left or 0) > _LONG and not evaluates_eagerly():
                    warn(f"A loop of {count} steps is unrolled, so it compiles slowly. {error}")
        session.steps += 1
        session.unrolled = unrolled * (count or 1)
        try:
            signal = step(number) if signal is None else then(signal, lambda k=number: step(k))
        finally:
            session.unrolled = unrolled
    return signal


def each(iterable: Any, body: Block, uses: Uses | None = None) -> Outcome:
    """Run `body(item)`. The signal may be `LEFT` or `DONE`."""
    steps = steps_of(load(iterable))
    if steps is not None:
        reads, outside = uses or (body.__code__.co_freevars, ())
        read_later = _places(body, outside)
        has_work = steps.is_traced or _reads_traced(body, reads)
        step = lambda number: _own(run(body, steps.item(number)))
        return renamed(_repeat(step, steps.length, None, has_work, read_later), DONE, NORMAL)
    signal, guarded = None, 0
    for x in iterate(iterable):
        guarded += signal is not None
        if guarded > _MOST_GUARDED:
            refuse("A traced value cannot end a loop over a long iterator. Use `while` or `range`.")
        if not goes_on(signal := then(signal, lambda x=x: _own(run(body, x)))):
            break
    if hasattr(iterable, "__next__") and signal is not None and len(signal.kinds) > 1:
        message = "How far this iterator has advanced depends on a traced value."
        current().write(current().staleness(iterable), Conflict(message))
    return signal


def for_loop(iterable: Any, body: Block, orelse: Block | None, uses: Uses) -> Outcome:
    return _finish(each(iterable, body, uses), orelse)


def while_loop(test: Callable[[], Any], body: Block, orelse: Block | None, uses: Uses) -> Outcome:
    check = lambda: _unless(run(test))  # type: ignore[arg-type]
    step = lambda _: then(_own(run(body)), check)
    signal = _repeat(
        step, lambda: None, check(), _reads_traced(body, uses[0]), _places(body, uses[1])
    )
    return _finish(signal, orelse)
