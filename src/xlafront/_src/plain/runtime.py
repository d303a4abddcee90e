"""All that rewritten code calls."""

# ruff: noqa: F401, UP029
from builtins import BaseException, dict, list, next, set, slice
from collections.abc import Callable
from types import FunctionType
from typing import Any

from xlafront._src.plain.calls.arithmetic import binary, unary
from xlafront._src.plain.calls.comparisons import compare
from xlafront._src.plain.calls.containers import Attributes, Items, item
from xlafront._src.plain.calls.dispatch import callee, consumer, counted
from xlafront._src.plain.calls.folds import Generated, clause, collect
from xlafront._src.plain.calls.managers import managed
from xlafront._src.plain.calls.members import attribute
from xlafront._src.plain.calls.updates import attribute_target, item_target, updated
from xlafront._src.plain.flow import signals
from xlafront._src.plain.flow.branches import (
    both,
    branch,
    check,
    choose,
    decided,
    either,
    negation,
    result,
    then,
    truth,
)
from xlafront._src.plain.flow.loops import for_loop, while_loop
from xlafront._src.plain.flow.sequences import iterate
from xlafront._src.plain.state.failures import caught, handling, raised
from xlafront._src.plain.state.reading import has_traced, load, resolved
from xlafront._src.plain.state.session import (
    NO_RESULT,
    Unbound,
    current,
    entry,
    new,
    refuse,
    variable,
    variables,
)
from xlafront._src.plain.state.text import field, joined, one_of

BREAK, CONTINUE = signals.surely(signals.BREAK), signals.surely(signals.CONTINUE)
assertion = AssertionError


def enter(own: Callable[[], Any], shared: Callable[[], Any]) -> None:
    """At the start of a function, with its own variables and those that it declares `nonlocal`."""
    session = current()
    if session.regions:
        for cell in variables(own).values():
            new(cell)
    for name, cell in variables(shared).items():
        session.touch(place := variable(cell, name))
        session.stores[place.id] = place


def enter_globals(inside: FunctionType, *names: str) -> None:
    session, namespace = current(), inside.__globals__
    for name in names:
        if name in namespace:
            session.touch(place := entry(namespace, name, f"`{name}`"))
            session.stores[place.id] = place
        elif session.regions:
            refuse(f"The global `{name}` must exist before a traced value decides to assign it.")


def returning(value: Any, private: Callable[[], Any]) -> signals.Signal:
    return signals.surely(signals.RETURN, value, tuple(variables(private).values()))


def deleted(old: Any, name: str) -> Unbound:
    if type(old) is Unbound:
        raise old.error()
    return Unbound(name)


def defined(function: FunctionType) -> Any:
    """A nested function. If a library calls it under a transformation, it starts a new call."""
    return current().traceable(function)


def subject(x: Any) -> Any:
    if has_traced(x) and not isinstance(x, (tuple, list, dict)):
        refuse("A traced value cannot be the subject of a `match`. Use `if` and `elif`.")
    return x
