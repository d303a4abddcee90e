"""Items and attributes: reading them, and writing them so that the journal knows."""

import collections
import dataclasses
import operator
from typing import Any

import numpy as np

from xlafront._src.library.numpy import grids
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.stacking import stacked
from xlafront._src.plain.flow.branches import branch, choose, truth
from xlafront._src.plain.state.failures import fail, flush
from xlafront._src.plain.state.owners import is_users_function, users_method
from xlafront._src.plain.state.reading import ATOMS, frozen, has_traced, load, mapped, resolved
from xlafront._src.plain.state.session import (
    Place,
    Unbound,
    current,
    entry,
    new,
    note_births,
    refuse,
)
from xlafront._src.plain.state.values import (
    NUMBERS,
    Mutable,
    Row,
    Scalar,
    bounds_of,
    example,
    is_python,
    is_traced,
    kind_of,
    memory_of,
    raw,
    spoil_aliases,
    wrap,
)
from xlafront._src.values.array import Array

_SEQUENCES: Any = (list, tuple, range, collections.deque)
_MOST_CHOICES = 64  # Elements of a list among which a traced index chooses one by one.


def _position(index: Any, sequence: Any, action: str) -> Any:
    """A traced index into a list, checked and counted from the start."""
    size, bounds = len(sequence), bounds_of(index)
    if kind_of(index) not in "iub":
        raise TypeError(f"{type(sequence).__name__} indices must be integers or slices")
    if bounds and bounds[0] >= 0 and bounds[1] < size:
        return index
    value = raw(index) + 0
    error = lambda: IndexError(f"{type(sequence).__name__} {action}index out of range")
    fail(IndexError, (value < -size) | (value >= size) if size else True, error)
    return wrap(value % size, True, (0, size - 1))


def _is_table(rows: Any) -> bool:
    """Whether it has only numbers of one sort, or only lists of them that have one length."""
    if all(isinstance(x, (list, tuple)) and len(x) == len(rows[0]) > 0 for x in rows):
        rows = [y for x in rows for y in x]
    return all(isinstance(x, (*NUMBERS, Scalar)) for x in rows)


def _chosen(sequence: Any, index: Any) -> Any:
    """The element of a list at a traced index."""
    position, items = _position(index, sequence, ""), [load(x) for x in sequence]
    if _is_table(items):
        is_flat = not isinstance(items[0], (list, tuple))
        as_python = all(map(is_python, items if is_flat else [y for x in items for y in x]))
        found = stacked(items).at[raw(position)].get(mode="clip", wrap_negative_indices=False)
        if is_flat:
            return wrap(found, as_python)
        # A row is a tuple, since a write to it would not reach the list.
        return tuple([Row(found, i, as_python) for i in range(len(found))])
    if current().may_unroll or len(items) > _MOST_CHOICES:
        operator.index(index)

    def among(low: int, high: int) -> Any:
        middle = (low + high) // 2
        sides = lambda: among(low, middle), lambda: among(middle, high)
        return (
            items[low] if high - low == 1 else choose(truth(binary("lt", position, middle)), *sides)
        )

    return among(0, len(items))


def item(x: Any, index: Any) -> Any:
    x = resolved(x)
    if type(x) is np.ndarray:
        if type(index) is int or not has_traced(index):
            part = x[mapped(lambda y: y, index)]
            return new(part) if type(part) is np.ndarray and part.base is None else part
        return indexing.read(x, index)
    if isinstance(x, (Mutable, Array, Selected)):
        return indexing.read(x, index)
    if isinstance(x, Scalar):
        return wrap(raw(x).reshape(np.shape(example(x)[index])))
    if method := users_method(x, "__getitem__"):
        return method(index)
    if isinstance(x, _SEQUENCES):
        if is_traced(index := load(index)):
            return _chosen(x, index)
        return new(x[index]) if type(index) is slice else load(x[index])
    if isinstance(x, dict):
        if isinstance(x, collections.defaultdict) and index not in x:
            check_may_change(x)
        return load(x[index])
    if (x is np.r_ or x is np.c_) and has_traced(index):
        parts = [
            y if type(y) is slice else stacked(y)
            for y in (index if type(index) is tuple else [index])
        ]
        return wrap((grids.r_ if x is np.r_ else grids.c_)[tuple(parts)])
    note_births(box := [x[index if x is np.s_ else frozen(index)]])
    return load(box[0])


def check_may_change(container: Any) -> None:
    """Before a change of a container's structure."""
    if current().is_older(container):
        refuse(
            f"This {type(container).__name__} cannot grow, shrink or be reordered under a "
            "condition that depends on a traced value. Use an array of a fixed size."
        )
    spoil_aliases(container, f"a {type(container).__name__}")


def append(target: list[Any], value: Any) -> None:
    session = current()
    if session.is_older(target) and session.regions[-1].stacks:
        session.regions[-1].appended.append((target, value))
    else:
        check_may_change(target)
        target.append(value)


def _store(place: Place, value: Any, name: str) -> None:
    session = current()
    spoil_aliases(place.owner, name)
    session.write(place, value)
    if type(value) not in ATOMS:
        session.stores[place.id] = place


def set_item(x: Any, index: Any, value: Any, name: str) -> None:
    x = indexing.writable(resolved(x), index, value)
    if type(x) is Mutable:
        indexing.write(x, index, value, name)
    elif isinstance(x, np.ndarray):
        spoil_aliases(memory_of(x), name)
        x[mapped(lambda y: y, index)] = mapped(lambda y: y, value)
    elif method := users_method(x, "__setitem__"):
        method(index, value)
    elif isinstance(x, (list, collections.deque)) and type(index) is not slice:
        _set_element(x, load(index), value, name)
    elif isinstance(x, dict) and index in x:
        _store(entry(x, index, f"`{name}[{index!r}]`"), value, name)
    elif isinstance(x, Ref):
        flush()
        x[frozen(index)] = frozen(value)
    elif isinstance(x, (Array, Scalar, tuple, str)):
        example(x)[frozen(index)] = value  # Raises.
    else:
        check_may_change(x)
        x[index] = value
        if isinstance(x, dict):
            _store(entry(x, index, name), value, name)


def _set_element(x: Any, index: Any, value: Any, name: str) -> None:
    if not is_traced(index):
        if not -len(x) <= operator.index(index) < len(x):
            x[index] = value  # Raises.
        return _store(entry(x, int(index) % len(x), f"`{name}[{index}]`"), value, name)
    if current().may_unroll or len(x) > _MOST_CHOICES:
        operator.index(index)
    position = _position(index, x, "assignment ")
    for i in range(len(x)):
        branch(truth(binary("eq", position, i)), lambda i=i: _set_element(x, i, value, name), None)
    return None


def set_attribute(x: Any, name: str, value: Any, owner: str, is_hooked: bool = True) -> None:
    """Unless `is_hooked`, as `object.__setattr__` does it."""
    x, found = resolved(x), getattr(type(x), name, None)
    if isinstance(x, (Mutable, np.ndarray)) and name in ("real", "imag"):
        if (target := indexing.writable(x, value)) is not x:
            indexing.overwrite(target, x, owner)  # From now on its parts are the shadow's.
        return set_item(getattr(target, name), ..., value, owner)
    if is_traced(x) or (isinstance(x, np.ndarray) and indexing.writable(x, value) is not x):
        refuse(f"The attribute `{name}` of the array `{owner}` cannot be assigned.")
    if is_hooked and (method := users_method(x, "__setattr__")) and not dataclasses.is_dataclass(x):
        method(name, value)
    elif isinstance(found, property) and is_users_function(found.fset):
        (current().convert(found.fset) or found.fset)(x, value)  # type: ignore[arg-type,misc]
    else:
        label = f"{owner}.{name}"
        if current().is_older(x) and not hasattr(x, name):
            refuse(f"`{label}` must exist before a traced value decides whether it is assigned.")
        put: Any = (type(x) if is_hooked else object).__setattr__
        get = lambda: getattr(x, name, Unbound(label))
        _store(Place(x, name, f"`{label}`", get, lambda y: put(x, name, y)), value, label)
    return None


class Items:
    """The target of `x[index] = value` and `del x[index]`."""

    def __init__(self, x: Any, name: str) -> None:
        self.x, self.name = x, name

    def __setitem__(self, index: Any, value: Any) -> None:
        set_item(self.x, index, value, self.name)

    def __delitem__(self, index: Any) -> None:
        check_may_change(self.x)
        del self.x[index]


class Attributes:
    """The target of `x.name = value` and `del x.name`."""

    def __init__(self, x: Any, name: str) -> None:
        vars(self).update(x=x, name=name)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(vars(self)["x"], name, value, vars(self)["name"])

    def __delattr__(self, name: str) -> None:
        check_may_change(vars(self)["x"])
        delattr(vars(self)["x"], name)
