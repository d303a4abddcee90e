"""Gives traced values their operators, for code that is not converted."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.plain.calls.arithmetic import ARITHMETIC, OPERATORS, binary, unary
from xlafront._src.plain.calls.containers import item, set_item
from xlafront._src.plain.calls.members import attribute, traced_attribute
from xlafront._src.plain.calls.numpy_calls import call_numpy
from xlafront._src.plain.calls.updates import updated
from xlafront._src.plain.flow.branches import decided, truth
from xlafront._src.plain.flow.sequences import iterate
from xlafront._src.plain.state.session import refuse
from xlafront._src.plain.state.values import Mutable, Scalar, Traced
from xlafront._src.values.convert import as_array


def _ufunc(_: Traced, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    return call_numpy(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)


def _getattr(self: Traced, name: str) -> Any:
    if name.startswith("_") or name in ("aval", "steps"):
        raise AttributeError(name)
    return traced_attribute(self, name)


def _hash(self: Traced) -> int:
    refuse("A traced value cannot be a key of a dict or a member of a set.")


def _needs_value(function: Callable[..., Any]) -> Callable[..., Any]:
    """The tracer gives its value, or explains why it has none."""
    return lambda self, *args, **kwargs: function(as_array(self), *args, **kwargs)


def install() -> None:
    members: dict[str, Any] = {
        "__array_ufunc__": _ufunc,
        "__array_function__": lambda _, f, types, args, kwargs: call_numpy(f, *args, **kwargs),
        "__array__": _needs_value(np.asarray),
        "__getattr__": _getattr,
        "__getitem__": item,
        "__bool__": lambda x: decided(truth(x), "code that is not converted, such as a library's"),
        "__hash__": _hash,
        "__copy__": lambda self: attribute(self, "copy")(),
        "__deepcopy__": lambda self, _: attribute(self, "copy")(),
    }
    for function in int, float, complex, operator.index:
        members[f"__{function.__name__}__"] = _needs_value(function)
    for name in "neg", "pos", "abs", "invert":
        members[f"__{name}__"] = functools.partialmethod(lambda x, name: unary(name, x), name)
    for name in OPERATORS:
        members[f"__{name}__"] = lambda x, y, name=name: binary(name, x, y)
    for name in ARITHMETIC:
        members[f"__r{name}__"] = lambda x, y, name=name: binary(name, y, x)
        members[f"__i{name}__"] = lambda x, y, name=name: updated(name, x, y, "an array")
    of_arrays = {
        "__iter__": iterate,
        "__len__": lambda x: len(x.read()),
        "__setitem__": lambda x, index, value: set_item(x, index, value, "an array"),
    }
    for kind, added in (Traced, members), (Scalar, {"__iter__": None}), (Mutable, of_arrays):
        for name, member in added.items():  # type: ignore[attr-defined]
            setattr(kind, name, member)
