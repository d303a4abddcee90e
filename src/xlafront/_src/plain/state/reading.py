"""Reading a value: every variable, attribute and item passes through `load`."""

import dataclasses
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.core.trace import Tracer
from xlafront._src.plain.state.failures import fail
from xlafront._src.plain.state.owners import is_users_class
from xlafront._src.plain.state.session import Unbound, current, new, refuse, root_of
from xlafront._src.plain.state.values import (
    Conflict,
    Mutable,
    Scalar,
    Traced,
    is_traced,
    memory_of,
    raw,
)
from xlafront._src.plain.state.views import shadow
from xlafront._src.values import tree

ATOMS = frozenset([bool, int, float, complex, str, type(None), np.float64, np.int64, type])


@dataclasses.dataclass(eq=False)
class Maybe:
    """What a variable holds if only some paths have given it a `value`."""

    is_set: Scalar
    value: Any
    otherwise: Unbound | Conflict


def resolved(x: Any) -> Any:
    """What the program means by a stored value, or the error that reading it is."""
    kind = type(x)
    if kind in ATOMS:
        return x
    if kind is Maybe:
        if type(x.otherwise) is Conflict:
            x.otherwise.refuse()
        fail(UnboundLocalError, ~x.is_set.value, x.otherwise.error)
        return resolved(x.value)
    if kind is Unbound:
        raise x.error()
    if kind is Conflict:
        x.refuse()
    session = current()
    if session.stale and (complaint := session.stale.get(id(memory_of(x)), (x, None))[1]):
        complaint.refuse()
    if kind is np.ndarray and session.shadows:
        cell = session.shadows.get(id(root_of(x)))
        return x if cell is None or cell.value is None else shadow(x)
    if kind is Mutable and x.ndarray is not None and x.cell.value is None:
        return x.ndarray
    if session.is_older(x) and hasattr(kind, "__next__") and not isinstance(x, io.IOBase):
        refuse("An iterator cannot advance under a condition that depends on a traced value.")
    if kind is list:
        for region in session.regions:
            region.lists_read[id(x)] += 1
    return x


def load(x: Any) -> Any:
    if type(x) in ATOMS:
        return x
    x = resolved(x)
    if isinstance(x, (Traced, Tracer)):
        current().work += 1
    return x


def is_node(x: Any) -> bool:
    """Whether it is a pytree that may hold the plain program's values. A library's may not."""
    kind = type(x)
    if kind in (list, tuple, dict) or (isinstance(x, tuple) and hasattr(x, "_fields")):
        return True
    return kind in tree.node_types and (isinstance(x, dict) or is_users_class(kind))


def mapped(fun: Callable[[Any], Any], x: Any, copies: bool = False) -> Any:
    """Load all values in a container, and apply `fun` to them.

    A container in which nothing changes is returned as it is, unless `copies`.
    """
    x = x if copies else load(x)
    kind = type(x)
    if kind is slice:
        return slice(*mapped(fun, (x.start, x.stop, x.step)))
    if not is_node(x):
        return fun(x)
    if kind in (list, tuple, dict):
        old, treedef = list(x.values()) if kind is dict else x, None
    else:
        old, treedef = tree.flatten(x, lambda y: y is not x)
    parts = [fun(y) if type(y) in ATOMS else mapped(fun, y, copies) for y in old]
    if not copies and all(a is b for a, b in zip(old, parts, strict=True)):
        return x
    if treedef is not None:
        return new(treedef.unflatten(parts))
    return new(dict(zip(x, parts, strict=True)) if kind is dict else kind(parts))


def has_traced(x: Any) -> bool:
    found = []
    mapped(lambda y: found.append(is_traced(y)) or y, x)  # type: ignore[func-returns-value]
    return any(found)


def frozen(x: Any) -> Any:
    """With immutable arrays in place of the traced ones, for a library."""
    return mapped(lambda y: raw(y) if isinstance(y, Traced) else y, x)
