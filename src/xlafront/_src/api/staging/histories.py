"""Where a function's traces are kept, so that they last exactly as long as the function.

`jit(f)(x)` in a loop traces once, so traces belong to the function and not to its wrapper. A trace
often leads back to its function, through a custom rule or a callback. Held by a global table, even
one with weak keys, it would then keep the function alive for good. So the function holds it.
"""

import functools
import types
import weakref
from typing import Any

from xlafront._src.api.derivatives.custom_function import CustomFunction
from xlafront._src.api.staging.recompiles import History
from xlafront._src.base.source import function_name

_ATTRIBUTE = "_xlafront_traces"
# A bound method lasts no longer than the wrappers that hold it, and they hold its history too.
_of_methods: "weakref.WeakKeyDictionary[Any, weakref.ref[History]]" = weakref.WeakKeyDictionary()
# Other objects may be frozen, or pytrees of their attributes, so they get no new one.
_of_objects: "weakref.WeakKeyDictionary[Any, History]" = weakref.WeakKeyDictionary()


class _Kept:
    """A function's history, as its attribute. It names its owner: `functools.wraps` copies it."""

    def __init__(self, owner: Any) -> None:
        self.owner, self.history = weakref.ref(owner), History(function_name(owner))

    def __reduce__(self) -> Any:
        return tuple, ()  # A pickle or a deep copy of the function starts afresh.


def history_of(fun: Any) -> History:
    if isinstance(fun, (types.FunctionType, functools.partial, CustomFunction)):
        kept = vars(fun).get(_ATTRIBUTE)
        if not isinstance(kept, _Kept) or kept.owner() is not fun:
            kept = vars(fun)[_ATTRIBUTE] = _Kept(fun)
        return kept.history
    try:
        if not isinstance(fun, types.MethodType):
            return _of_objects.get(fun) or _of_objects.setdefault(fun, History(function_name(fun)))
        history = _of_methods[fun]() if fun in _of_methods else None
        if history is None:
            history = History(function_name(fun))
            _of_methods[fun] = weakref.ref(history)
        return history
    except TypeError:  # It is unhashable, or has no weak references.
        return History(function_name(fun))
