"""Where a function's traces are kept, so that they last exactly as long as the function.

`jit(f)(x)` in a loop traces once, so traces belong to the function and not to its wrapper. A trace
often leads back to its function, through a custom rule or a callback. Held by a global table, even
one with weak keys, it would then keep the function alive for good. So the function holds it.
"""

import functools
import gc
import types
import weakref
from typing import Any

from xlafront._src.api.derivatives.custom_function import CustomFunction
from xlafront._src.api.staging.recompiles import History, Signature
from xlafront._src.base.source import function_name
from xlafront._src.core.jaxpr import Jaxpr

_ATTRIBUTE = "_xlafront_traces"
# Other callables may be frozen, or pytrees of their attributes, so they get no new one. Their
# wrappers hold their history, and it is found here.
_found: "weakref.WeakKeyDictionary[Any, weakref.ref[History]]" = weakref.WeakKeyDictionary()
# It outlasts the wrappers as long as that cannot keep the callable alive.
_held: "weakref.WeakKeyDictionary[Any, History]" = weakref.WeakKeyDictionary()


def _leads_to(target: object, *roots: object) -> bool:
    """Whether the roots keep `target` alive, other than through a class or a module's globals."""
    seen: set[int] = set()
    level = list(roots)
    while level:
        new = {id(x): x for x in level if gc.is_tracked(x) and id(x) not in seen}
        if id(target) in new:
            return True
        seen.update(new)
        level = [part for x in new.values() for part in _parts(x)]
    return False


def _parts(x: object) -> list[object]:
    if type(x) is Jaxpr:  # Its many variables and sources hold nothing of the user's.
        return [*x.primitives, *[value for eqn in x.eqns for value in eqn.params.values()]]
    is_global = issubclass(type(x), (type, types.ModuleType)) or (
        type(x) is dict and "__spec__" in x
    )
    return [] if is_global else gc.get_referents(x)


class _OfObject(History):
    """It leaves `_held` with the first trace that leads back to its object."""

    def add(self, fun: Any, key: Any, new: Signature, runs: bool) -> None:
        if fun in _held and _leads_to(fun, key, *self.traces.values()[-1:]):
            _held.pop(fun, None)
        super().add(fun, key, new, runs)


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
        history = _found[fun]() if fun in _found else None
        if history is None:
            history = _OfObject(function_name(fun))
            _found[fun] = weakref.ref(history)
            if not isinstance(fun, types.MethodType):  # That lasts no longer than its wrappers.
                _held[fun] = history
        return history
    except TypeError:  # It is unhashable, or has no weak references.
        return History(function_name(fun))
