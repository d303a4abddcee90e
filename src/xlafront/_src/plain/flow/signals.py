"""How control leaves a block. None says that it ran to its end."""

from collections.abc import Callable
from types import CellType
from typing import Any, NamedTuple

from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.plain.state.values import Fact, Scalar

# `LEFT` is a `break` that has reached its own loop, and `DONE` says that the loop's test failed.
NORMAL, BREAK, CONTINUE, RETURN, LEFT, DONE = range(6)


class _Any:
    def __repr__(self) -> str:
        return "ANY"


ANY: Any = _Any()  # The value of something that nobody will read on this path.


class Signal(NamedTuple):
    """One of several `kinds`. If there is more than one, the `code` that says which is traced.

    Attributes:
        value: what is returned.
        dead: the variables that nobody can read once the function has returned.
        facts: what holds if control goes on.
    """

    kinds: frozenset[int]
    code: Any
    value: Any = ANY
    dead: tuple[CellType, ...] = ()
    facts: tuple[Fact, ...] = ()


Outcome = Signal | None
Block = Callable[..., Outcome]


def surely(kind: int, value: Any = ANY, dead: tuple[CellType, ...] = ()) -> Signal:
    return Signal(frozenset([kind]), kind, value, dead)


def simplified(signal: Signal) -> Outcome:
    if len(signal.kinds) > 1:
        return signal
    (kind,) = signal.kinds
    return None if kind == NORMAL else signal._replace(code=kind)


def renamed(signal: Outcome, old: int, new: int) -> Outcome:
    if signal is None or old not in signal.kinds:
        return signal
    kinds, code = signal.kinds - {old} | {new}, signal.code
    if len(kinds) > 1:
        code = Scalar(select(code.value == old, new, code.value))
    return simplified(
        signal._replace(kinds=kinds, code=code, facts=() if new == NORMAL else signal.facts)
    )


def goes_on(signal: Outcome) -> bool:
    """Whether the next statement may run."""
    return signal is None or NORMAL in signal.kinds
