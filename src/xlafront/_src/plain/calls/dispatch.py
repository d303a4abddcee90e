"""Decides what a call calls: the user's code converted, a stand-in, or a library as it is."""

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.debug.breakpoint import breakpoint as debug_breakpoint
from xlafront._src.plain.calls.builtin_calls import BUILTINS, FOLDS, ORDERINGS
from xlafront._src.plain.calls.folds import Generated
from xlafront._src.plain.calls.libraries import UNREPEATABLE, call_library, call_transparent, within
from xlafront._src.plain.calls.math_calls import call_math
from xlafront._src.plain.calls.numpy_calls import call_numpy
from xlafront._src.plain.flow import sequences
from xlafront._src.plain.state import failures
from xlafront._src.plain.state.owners import is_users_class, is_users_function, users_method
from xlafront._src.plain.state.reading import mapped
from xlafront._src.plain.state.session import current, new, note_births, refuse
from xlafront._src.plain.state.values import Traced
from xlafront._src.values.array import Array

Function = Callable[..., Any]

# They look at the frame that calls them.
_IN_FRAME = frozenset([
    super, locals, globals, vars, dir, eval, exec, breakpoint, slice, id, sys.exc_info, sys.exit,
])  # fmt: skip
# They only pass values around, and so get them as they are.
_TRANSPARENT = frozenset([
    "builtins", "itertools", "functools", "_functools", "operator", "_operator", "collections",
    "_collections", "dataclasses", "typing", "types", "enum", "contextlib", "_bisect", "_heapq",
    "heapq", "statistics", "fractions", "re", "string", "_sitebuiltins",
])  # fmt: skip
_DEBUGGERS = ("pdb", "ipdb", "IPython.core.debugger", "pudb", "debugpy")
_HAVE_EFFECTS = ("numpy.testing", "numpy.lib._npyio_impl", "numpy.ma", "numpy.polynomial")
_PLAIN_CALLABLES = (type, FunctionType, type(len), type(object.__setattr__), type(np.sum))
_WRITES = frozenset(["STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF", "STORE_SLICE"])


def _module_of(f: Any) -> str:
    owner = getattr(f, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        f = owner if isinstance(owner, type) else type(owner)
    return getattr(f, "__module__", None) or type(f).__module__


def _without_source(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """Such a function runs as it is, if nothing that it does would have to be seen."""
    session, code = current(), f.__code__
    stores = any(x.opname in _WRITES for x in dis.get_instructions(code))
    is_generated = f.__name__.startswith("__")  # By `dataclass`, for example.
    writes = session.regions and not is_generated and (stores or "append" in code.co_names)
    complaint = (
        f"The source of `{f.__name__}` cannot be found, so it cannot be converted. Define it in a "
        "file or a notebook, and do not edit the file while the program runs."
    )
    if writes or ("print" in code.co_names and local.trace.parent is not None):
        refuse(complaint)
    args, kwargs = mapped(lambda x: x, (args, kwargs))
    try:
        note_births(box := [f(*args, **kwargs)])
    except failures.REFUSALS as error:
        refuse(f"{complaint} Without that: {error}")
    return box[0]


def users_callee(f: FunctionType) -> Function:
    return current().convert(f) or functools.partial(_without_source, f)


@functools.cache
def _wrapper_code(decorator: Callable[[Any], Any]) -> CodeType:
    return decorator(print).__code__  # type: ignore[no-any-return]


def entered(f: Any) -> Function:
    """The callee of what has been decorated. It is converted even if it is a library's."""
    is_plain = type(f) is FunctionType and not f.__code__.co_filename.startswith(PACKAGE_ROOT)
    return users_callee(f) if is_plain else callee(f)  # type: ignore[no-any-return]


def _construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    make: Any = kind.__new__
    made = new(make(kind) if make is object.__new__ else callee(make)(kind, *args, **kwargs))
    if isinstance(made, kind):
        callee(made.__init__)(*args, **kwargs)  # type: ignore[misc]
    return made


def _is_hashable(f: Any) -> bool:
    return isinstance(f, _PLAIN_CALLABLES)


def callee(f: Any) -> Any:
    kind = type(f)
    if kind is FunctionType:
        if f.__code__ is _wrapper_code(current().traceable):
            return entered(f.__wrapped__)  # type: ignore[attr-defined]
        if is_users_function(f):
            return users_callee(f)
    elif kind is MethodType and type(f.__func__) is FunctionType:
        if is_users_function(f.__func__) or hasattr(f.__func__, "__wrapped__"):
            return functools.partial(callee(f.__func__), f.__self__)
    elif kind is functools.partial:
        return functools.partial(callee(f.func), *f.args, **f.keywords)
    elif kind is np.vectorize:
        return functools.partial(call_numpy, np.vectorize.__call__, f)
    elif isinstance(f, type):
        if type(f).__call__ is type.__call__ and is_users_function(f.__init__):  # type: ignore[misc,comparison-overlap]
            return functools.partial(_construct, f)
    elif method := users_method(f, "__call__"):
        return method
    return _library_callee(f)


def _library_callee(f: Any) -> Any:
    if not callable(f) or isinstance(f, (Traced, Array)):
        return f
    module = _module_of(f)
    if within(module, _DEBUGGERS) or f is debug_breakpoint:
        return f
    if _is_hashable(f):
        if f in _IN_FRAME:
            return f
        if f in ORDERINGS:
            ordering = ORDERINGS[f]
            return lambda *args, key=None, **rest: ordering(*args, key=key and callee(key), **rest)
        if f in BUILTINS:
            return BUILTINS[f]
    if module.startswith("xlafront._src.plain."):
        return f
    if module in ("math", "cmath"):
        return functools.partial(call_math, f)
    is_numpy = within(module, ("numpy", "scipy")) and getattr(f, "__name__", "") != "rvs"
    if is_numpy and not within(module, UNREPEATABLE + _HAVE_EFFECTS):
        return functools.partial(call_numpy, f)
    if module in _TRANSPARENT or (
        isinstance(f, type) and (is_users_class(f) or issubclass(f, (BaseException, tuple)))
    ):
        return functools.partial(call_transparent, callee, f)
    return functools.partial(call_library, f, module)


def consumer(f: Any) -> Function:
    """The callee, where the first argument is a generator expression."""
    function = callee(f)
    if _is_hashable(f) and (f in FOLDS or f in ORDERINGS):
        return function  # type: ignore[no-any-return]

    def call(first: Generated, /, *args: Any, **kwargs: Any) -> Any:
        return function(first.generator(), *args, **kwargs)

    return call


def counted(f: Any) -> Function:
    """The callee, in the head of a loop."""

    def call(*args: Any, **kwargs: Any) -> Any:
        steps = sequences.counted(f, *args, **kwargs)
        return callee(f)(*args, **kwargs) if steps is None else steps

    return call
