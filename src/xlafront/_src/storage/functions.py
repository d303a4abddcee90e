"""Functions among the leaves. A file keeps only their names, so what they hold would be lost."""

import functools
import gc
import sys
import types
from collections.abc import Iterator

import numpy as np

from xlafront._src.base.naming import is_ours
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.values.array import Array

_NUMBERS = (bool, int, float, complex)
_ARRAYS = (Array, Ref, np.ndarray, np.generic)


def is_function(leaf: object) -> bool:
    return callable(leaf) and hasattr(leaf, "__name__")


def _is_global(x: object) -> bool:
    """Whether `x` is part of the program's text, which whoever loads the file has too."""
    if isinstance(x, (type, types.ModuleType, np.ufunc)):
        return True
    if not is_function(x) or isinstance(x, types.MethodType):
        return False
    module = sys.modules.get(getattr(x, "__module__", None) or "")
    path = str(getattr(x, "__qualname__", x.__name__)).split(".")  # type: ignore[attr-defined]
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is x


def _is_ours(x: object) -> bool:
    if isinstance(x, types.FunctionType):
        return x.__code__.co_filename.startswith(PACKAGE_ROOT)
    return is_ours(type(x))


def _parts(x: object) -> list[object]:
    if _is_ours(x) and hasattr(x, "__wrapped__"):  # The rest is caches and options.
        return [x.__wrapped__]
    if isinstance(x, types.FunctionType):
        cells = gc.get_referents(*x.__closure__ or ())
        parts = [*cells, *(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
        # The numbers that the library's closures hold may change from one release to the next.
        return [part for part in parts if not (_is_ours(x) and isinstance(part, _NUMBERS))]
    return gc.get_referents(x)


def _held(function: object) -> Iterator[object]:
    """The arrays and numbers that can be reached from a function, global variables aside."""
    pending, seen = [function], {}
    while pending:
        x = pending.pop()
        if isinstance(x, _ARRAYS + _NUMBERS):
            yield x
        elif id(x) not in seen and not _is_global(x):
            seen[id(x)] = x
            pending += _parts(x)


def held_numbers(function: object) -> list[str]:
    """The Python numbers in a closure, such as an activation's slope, for `load` to compare."""
    return sorted(repr(x) for x in _held(function) if not isinstance(x, _ARRAYS))


def refuse_state(function: object) -> None:
    """Raise for a closure that holds arrays, and for a method or object that holds any values."""
    while _is_ours(function) and hasattr(function, "__wrapped__") and not _is_global(function):
        function = function.__wrapped__
    lost = _ARRAYS if isinstance(function, types.FunctionType) else _ARRAYS + _NUMBERS
    if any(isinstance(x, lost) for x in _held(function)):
        raise TypeError(
            "it is a callable that holds values of its own, and only its name would be kept. "
            "Make them leaves, with tree_util.Partial or by registering its class as a pytree node."
        )
