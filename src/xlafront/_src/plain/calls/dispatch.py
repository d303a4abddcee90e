"""Decides what a call calls: the user's code converted, a stand-in, or a library as it is."""

import collections
import contextlib
import dis
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.debug.breakpoint import breakpoint as debug_breakpoint
from xlafront._src.plain.calls.builtin_calls import BUILTINS, FOLDS, ORDERINGS
from xlafront._src.plain.calls.containers import check_may_change, set_attribute, set_item
from xlafront._src.plain.calls.folds import Generated
from xlafront._src.plain.calls.math_calls import call_math
from xlafront._src.plain.calls.members import attribute
from xlafront._src.plain.calls.numpy_calls import call_numpy
from xlafront._src.plain.flow import sequences
from xlafront._src.plain.state import failures, text
from xlafront._src.plain.state.owners import is_users_class, is_users_function, users_method
from xlafront._src.plain.state.reading import frozen, has_traced, load, mapped
from xlafront._src.plain.state.session import current, new, note_births, refuse
from xlafront._src.plain.state.values import Traced, memory_of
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
_UNREPEATABLE = ("random", "_random", "secrets", "time", "uuid", "numpy.random")
_HAVE_EFFECTS = ("numpy.testing", "numpy.lib._npyio_impl", "numpy.ma", "numpy.polynomial")
_WITHOUT_EFFECTS = (
    "xlafront.numpy",
    "xlafront.nn",
    "xlafront.random",
    "xlafront.scipy",
    "xlafront._src.library",
)
_CONTAINERS = (list, dict, set, collections.deque, bytearray)
_ONLY_READ = frozenset([
    "copy", "count", "index", "get", "items", "keys", "values", "union", "intersection",
    "difference", "issubset", "issuperset", "isdisjoint", "most_common", "fromkeys",
])  # fmt: skip
_TAKE_FUNCTIONS = (map, filter, functools.reduce, itertools.starmap, functools.partial)
_WRITES = frozenset(["STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF", "STORE_SLICE"])


def _module_of(f: Any) -> str:
    owner = getattr(f, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        f = owner if isinstance(owner, type) else type(owner)
    return getattr(f, "__module__", None) or type(f).__module__


def _within(module: str, packages: tuple[str, ...]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _without_source(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """Such a function runs as it is, if nothing that it does would have to be seen."""
    session, code = current(), f.__code__
    writes = "append" in code.co_names or any(
        x.opname in _WRITES for x in dis.get_instructions(code)
    )
    complaint = (
        f"The source of `{f.__name__}` cannot be found, so it cannot be converted. Define it in a "
        "file or a notebook, and do not edit the file while the program runs."
    )
    is_generated = f.__name__.startswith("__")  # By `dataclass`, for example.
    is_tracing = local.trace.parent is not None
    if (writes and session.regions and not is_generated) or (
        "print" in code.co_names and is_tracing
    ):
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
            x.update(old) if isinstance(x, dict) else x.__setitem__(slice(None), old)
            refuse(f"`{getattr(f, '__name__', f)}` changes its argument, which cannot be traced.")


def _older(arguments: Any) -> list[Any]:
    is_older = current().is_older
    return [x for x in arguments if type(x) in (list, dict, np.ndarray) and is_older(memory_of(x))]


def _call_transparent(f: Any, /, *args: Any, **kwargs: Any) -> Any:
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


def _call_library(f: Any, module: str, /, *args: Any, **kwargs: Any) -> Any:
    session, name = current(), getattr(f, "__name__", type(f).__name__)
    is_ours, is_pure = _within(module, ("xlafront",)), _within(module, _WITHOUT_EFFECTS)
    if session.regions and _within(module, _UNREPEATABLE):
        refuse(
            f"`{name}` would run once while tracing, and not each time that Python gets here. Call "
            "it before the branch or loop, or use xlafront.random."
        )
    if session.may_unroll and not is_ours and not has_traced((args, kwargs)):
        refuse(f"`{name}` may have side effects.")
    if not is_pure:
        failures.flush()
    given = [*args, *kwargs.values()]
    args, kwargs = frozen((args, kwargs))
    passed = [*args, *kwargs.values()]
    copies = [
        y for x, y in zip(given, passed, strict=True) if x is not y and type(y) in (list, dict)
    ]
    with _unchanged(f, [] if is_ours else copies + _older(passed)):
        note_births(box := [f(*args, **kwargs)])
    return load(box.pop())


def _is_hashable(f: Any) -> bool:
    return isinstance(f, (type, FunctionType, type(len), type(object.__setattr__))) or type(
        f
    ) is type(np.sum)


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
    if _within(module, _DEBUGGERS) or f is debug_breakpoint:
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
    is_numpy = _within(module, ("numpy", "scipy")) and getattr(f, "__name__", "") != "rvs"
    if is_numpy and not _within(module, _UNREPEATABLE + _HAVE_EFFECTS):
        return functools.partial(call_numpy, f)
    if module in _TRANSPARENT or (
        isinstance(f, type) and (is_users_class(f) or issubclass(f, (BaseException, tuple)))
    ):
        return functools.partial(_call_transparent, f)
    return functools.partial(_call_library, f, module)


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


def managed(manager: Any) -> Any:
    """The operand of a `with`."""
    module = type(manager).__module__
    is_passive = (
        _within(module, ("numpy", "xlafront", "warnings"))
        or type(manager) is contextlib.nullcontext
    )
    code = getattr(getattr(manager, "gen", None), "gi_code", None)
    is_ours = code is not None and code.co_filename.startswith(PACKAGE_ROOT)
    return manager if is_passive or is_ours else _Watched(manager)


class _Watched:
    """A context manager whose `__exit__` may act on an exception."""

    def __init__(self, manager: Any) -> None:
        self.manager = manager

    def __enter__(self) -> Any:
        entered = callee(self.manager.__enter__)()
        current().handlers.append(lambda: BaseException)
        return entered

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        current().handlers.pop()
        is_handled = callee(self.manager.__exit__)(kind, error, traceback)
        return is_handled and not failures.is_refusal(error)
