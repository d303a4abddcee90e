"""`sum`, `min`, `any` and the like, and list comprehensions. They are loops like any other."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.comparisons import extreme, ordered
from xlafront._src.plain.calls.containers import append, item, set_item
from xlafront._src.plain.calls.numpy_calls import call_numpy
from xlafront._src.plain.calls.stacking import stacked
from xlafront._src.plain.flow.branches import branch, choose, negation, truth
from xlafront._src.plain.flow.loops import each
from xlafront._src.plain.flow.signals import BREAK, LEFT, Outcome, renamed, surely
from xlafront._src.plain.state.failures import fail
from xlafront._src.plain.state.reading import has_traced, load
from xlafront._src.plain.state.session import new
from xlafront._src.plain.state.values import NUMBERS, Mutable, Scalar, is_python, kind_of, raw, wrap
from xlafront._src.values.array import Array

Emit = Callable[[Any], Outcome]
_FEW = 8  # A list with more numbers becomes an array first.
_NOTHING: Any = object()


class Generated(NamedTuple):
    """A generator expression that is the first argument of a call, in two forms."""

    generator: Callable[[], Any]
    push: Callable[[Emit], Outcome]


def clause(iterable: Any, body: Emit) -> Outcome:
    """A `for` in a comprehension. A `break` ends all of them."""
    return renamed(each(iterable, body), LEFT, BREAK)


def collect(push: Callable[[Emit], Outcome]) -> list[Any]:
    items: list[Any] = new([])
    push(lambda x: append(items, x))
    return items


def _fold(
    items: Any, start: Any, step: Callable[[Any, Any], Any], name: str, until: Any = None
) -> Any:
    state = new([start])

    def emit(x: Any) -> Outcome:
        set_item(state, 0, total := step(load(state[0]), load(x)), f"the result of {name}")
        if until is None:
            return None
        return branch(total if until else negation(total), lambda: surely(BREAK), None)

    items.push(emit) if type(items) is Generated else clause(items, emit)
    return load(state[0])


def _as_array(items: Any) -> tuple[Any, bool]:
    """The items as one traced array, if they are one; and whether they are Python's numbers."""
    items = load(items)
    if isinstance(items, (Mutable, Array, Selected)):
        return items, False
    is_long = type(items) in (list, tuple) and len(items) > _FEW and has_traced(items)
    if is_long and all(isinstance(load(x), (Scalar, *NUMBERS)) for x in items):
        return wrap(stacked(items)), all(map(is_python, items))
    return None, False


def _is_known(items: Any, *others: Any) -> bool:
    return type(load(items)) in (list, tuple, range, np.ndarray) and not has_traced((items, others))


def sum_(items: Any, /, start: Any = 0) -> Any:
    array, as_python = _as_array(items)
    if array is not None:
        return binary("add", start, wrap(raw(array).sum(0), as_python))
    if _is_known(items, start) and all(isinstance(x, NUMBERS) for x in items):
        return sum(items, start)
    return _fold(items, start, lambda total, x: binary("add", total, x), "sum")


def prod(items: Any, /, *, start: Any = 1) -> Any:
    return _fold(items, start, lambda total, x: binary("mul", total, x), "prod")


def fsum(items: Any, /) -> Any:
    return math.fsum(items) if _is_known(items) else sum_(items, 0.0)


def _search(function: Any, items: Any) -> Any:
    array, _ = _as_array(items)
    if array is not None and np.ndim(array) == 1:
        return truth(getattr(raw(array), function.__name__)())
    return _fold(items, function is all, lambda _, x: truth(x), function.__name__, function is any)


def any_(items: Any, /) -> Any:
    return _search(any, items)


def all_(items: Any, /) -> Any:
    return _search(all, items)


def best(name: str, *args: Any, key: Any = None, default: Any = _NOTHING) -> Any:
    """`min` or `max`."""
    items = args[0] if len(args) == 1 else args
    array, as_python = _as_array(items)
    if key is None and default is _NOTHING and array is not None and np.ndim(array) == 1:
        if kind_of(array) == "f":  # Python skips a NaN, unless it comes first.
            first, worst = item(array, 0), np.inf if name == "min" else -np.inf
            array = call_numpy(np.where, call_numpy(np.isnan, array), worst, array)
            found = item(array, call_numpy(getattr(np, f"arg{name}"), array))
            return wrap(
                raw(call_numpy(np.where, binary("ne", first, first), first, found)), as_python
            )
        return wrap(getattr(raw(array), name)(), as_python)

    def step(leader: Any, x: Any) -> Any:
        entry = x if key is None else (key(x), x)
        if leader is _NOTHING or key is None:
            return entry if leader is _NOTHING else extreme(name, leader, x)
        wins = truth(ordered("lt" if name == "min" else "gt", entry[0], leader[0]))
        return choose(wins, lambda: entry, lambda: leader)

    found = _fold(items, _NOTHING, step, name)
    if found is _NOTHING:
        return {"min": min, "max": max}[name]([]) if default is _NOTHING else default
    return found if key is None else load(found[1])


def sorted_(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = [load(x) for x in (items.generator() if type(items) is Generated else items)]
    keys: Any = items if key is None else [key(x) for x in items]
    if not has_traced(keys) or not all(isinstance(x, (Scalar, *NUMBERS)) for x in keys):
        order = sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
        return new([items[i] for i in order])
    keys = stacked(keys)
    unordered = lambda: ValueError("The order that `sorted` gives to a NaN cannot be compiled.")
    fail(ValueError, keys.aval.kind == "f" and (keys != keys).any(), unordered)
    positions = keys.argsort(descending=reverse, stable=True)
    return new(
        [item(items, wrap(positions[i], True, (0, len(items) - 1))) for i in range(len(items))]
    )
