"""Calls of code that is not converted. What it would do behind the journal's back is refused."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from xlafront._src.plain.calls.containers import check_may_change, set_attribute, set_item
from xlafront._src.plain.calls.members import attribute
from xlafront._src.plain.flow import sequences
from xlafront._src.plain.state import failures, text
from xlafront._src.plain.state.reading import frozen, has_traced, load
from xlafront._src.plain.state.session import current, note_births, refuse
from xlafront._src.plain.state.values import memory_of

UNREPEATABLE = ("random", "_random", "secrets", "time", "uuid", "numpy.random")
_WITHOUT_EFFECTS = ("xlafront.numpy", "xlafront.nn", "xlafront.random", "xlafront.scipy")
_CONTAINERS = (list, dict, set, collections.deque, bytearray)
_ONLY_READ = frozenset([
    "copy", "count", "index", "get", "items", "keys", "values", "union", "intersection",
    "difference", "issubset", "issuperset", "isdisjoint", "most_common", "fromkeys",
])  # fmt: skip
_TAKE_FUNCTIONS = (map, filter, functools.reduce, itertools.starmap, functools.partial)


def within(module: str, packages: tuple[str, ...]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@contextlib.contextmanager
def _unchanged(f: Any, arguments: list[Any]) -> Iterator[None]:
    """Refuse if a library changes these, which the journal would not know about."""
    copies = [x.copy() for x in arguments]
    yield
    for x, old in zip(arguments, copies, strict=True):
        if isinstance(x, np.ndarray):
            is_same = x.tobytes() == old.tobytes()
        else:
            pairs = zip(*[y.values() if isinstance(y, dict) else y for y in (x, old)], strict=False)
            is_same = len(x) == len(old) and all(a is b for a, b in pairs)
        if not is_same:
            if isinstance(x, dict):
                x.clear()
                x.update(old)
            else:
                x[:] = old
            refuse(f"`{getattr(f, '__name__', f)}` changes its argument, which cannot be traced.")


def _older(arguments: Any) -> list[Any]:
    is_older = current().is_older
    return [x for x in arguments if type(x) in (list, dict, np.ndarray) and is_older(memory_of(x))]


def call_transparent(callee: Callable[[Any], Any], f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For the parts of the standard library that take the plain program's values as they are."""
    owner, name = getattr(f, "__self__", None), getattr(f, "__name__", "")
    if owner is None and args and getattr(f, "__objclass__", None) in _CONTAINERS:  # `list.append`
        return callee(attribute(args[0], name))(*args[1:], **kwargs)
    if name == "__setitem__" and type(owner) in (list, dict):
        return set_item(owner, *args, "a container")  # type: ignore[call-arg,arg-type]
    if name == "__setattr__" and owner is not None:
        return set_attribute(owner, *args, "self", False)  # type: ignore[call-arg,arg-type]
    if isinstance(owner, str) and name in ("format", "join"):
        parts = [[*sequences.iterate(x)] for x in args] if name == "join" else args
        return text.later(f, *parts, **kwargs)
    if isinstance(owner, dict) and name == "update":
        return _update(owner, dict(*args, **kwargs))
    if isinstance(owner, _CONTAINERS) and name not in _ONLY_READ:
        check_may_change(owner)
    args = tuple(map(load, args))
    if f in _TAKE_FUNCTIONS and args and args[0] is not None:
        args = (callee(args[0]), *args[1:])
    with _unchanged(f, _older(args) if "heap" in name or "insort" in name else []):
        note_births(box := [f(*args, **kwargs)])
    return load(box.pop())


def _update(target: dict[Any, Any], changes: dict[Any, Any]) -> None:
    for key, value in changes.items():
        set_item(target, key, value, "the dict")


def call_library(f: Any, module: str, /, *args: Any, **kwargs: Any) -> Any:
    """For any other. It gets immutable arrays."""
    session, name = current(), getattr(f, "__name__", type(f).__name__)
    is_traced = has_traced((args, kwargs))
    is_ours, is_pure = within(module, ("xlafront",)), within(module, _WITHOUT_EFFECTS)
    if session.regions and within(module, UNREPEATABLE):
        refuse(
            f"`{name}` would run once while tracing, and not each time that Python gets here. Call "
            "it before the branch or loop, or use xlafront.random."
        )
    if session.may_unroll and not is_ours and not is_traced:
        refuse(f"`{name}` may have side effects.")
    if not is_pure:
        failures.flush()
    given = [*args, *kwargs.values()]
    args, kwargs = frozen((args, kwargs))
    passed = [*args, *kwargs.values()]
    copies = [
        y for x, y in zip(given, passed, strict=True) if x is not y and type(y) in (list, dict)
    ]
    trace = session.trace
    session.trace = (
        None if is_traced else trace
    )  # What it calls back has to return ordinary arrays.
    try:
        with _unchanged(f, [] if is_ours else copies + _older(passed)):
            note_births(box := [f(*args, **kwargs)])
    finally:
        session.trace = trace
    return load(box.pop())
