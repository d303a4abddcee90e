"""`x += y` and its like, which change an array or a list in place."""

import collections.abc
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.containers import (
    append,
    check_may_change,
    item,
    set_attribute,
    set_item,
)
from xlafront._src.plain.calls.members import attribute
from xlafront._src.plain.calls.numpy_writes import store_result
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import ATOMS, mapped, resolved
from xlafront._src.plain.state.values import Mutable, memory_of, spoil_aliases

_CHANGEABLE = collections.abc.MutableSequence, collections.abc.MutableSet, dict


def updated(name: str, old: Any, value: Any, label: str) -> Any:
    """The new value of the target."""
    if type(old) in ATOMS:
        return binary(name, old, value)
    old, in_place = resolved(old), getattr(operator, f"__i{name}__")
    if type(indexing.writable(old, value)) is Mutable:
        store_result(old, binary(name, old, value), name, label)
        return old
    if isinstance(old, np.ndarray):
        spoil_aliases(memory_of(old), label)
        return in_place(old, mapped(lambda x: x, value))
    if method := users_method(old, f"__i{name}__"):
        return method(value)
    if type(old) is list and name == "add" and type(value) in (list, tuple):
        for x in [*value]:
            append(old, x)
        return old
    if isinstance(old, _CHANGEABLE):
        check_may_change(old)
        return in_place(old, value)
    return binary(name, old, value)


def item_target(x: Any, index: Any, label: str) -> Callable[[str, Any], None]:
    """Reads `x[index]` before the right side is evaluated, as Python does."""
    old = item(x, index)

    def finish(name: str, value: Any) -> None:
        new = updated(name, old, value, label)
        is_array = isinstance(x, (Mutable, np.ndarray))
        if not (is_array and new is old and memory_of(old) is memory_of(x)):
            set_item(x, index, new, label)

    return finish


def attribute_target(x: Any, field: str, label: str) -> Callable[[str, Any], None]:
    old = attribute(x, field)

    def finish(name: str, value: Any) -> None:
        new = updated(name, old, value, f"{label}.{field}")
        if not isinstance(x, (Mutable, np.ndarray)):
            set_attribute(x, field, new, label)

    return finish
