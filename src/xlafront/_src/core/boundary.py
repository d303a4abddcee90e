"""The way out of a transformation: errors are tidied, and leaked tracers looked for."""

import collections
import functools
import gc
import sys
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

from xlafront._src.base.config import local
from xlafront._src.base.errors import UnexpectedTracerError
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.base.tracebacks import tidy
from xlafront._src.core.trace import LEAK_ADVICE, Tracer

F = TypeVar("F", bound=Callable[..., Any])


def boundary(fun: F) -> F:
    """Decorator for the functions through which users enter a transformation."""

    @functools.wraps(fun)
    def entered(*args: Any, **kwargs: Any) -> Any:
        try:
            result = fun(*args, **kwargs)
            if local.unchecked:
                check_leaks()
            return result
        except Exception as error:
            local.unchecked = ()
            tidy(error)
            raise

    return cast(F, entered)


def check_leaks() -> None:
    """Raise if the user's program can reach a tracer of a trace that has just finished."""
    traces, local.unchecked = local.unchecked, ()
    escaped = lambda x: issubclass(type(x), Tracer) and x._trace in traces
    if not any(map(escaped, gc.get_referrers(*traces))):
        return
    # Custom rules may rightly keep tracers inside the library, so a tracer has leaked only if a
    # search from the user's variables reaches it.
    pending, seen = collections.deque(_variables()), {}
    while pending:
        path, x = pending.popleft()
        if escaped(x):
            raise UnexpectedTracerError(
                f"Leaked trace: {path:.200} still holds a traced {x.aval}, after "
                f"{x._trace.origin} has returned.{x._history()}\n{LEAK_ADVICE}"
            )
        if id(x) not in seen:
            seen[id(x)] = x
            pending.extend((path + step, part) for step, part in _parts(x) if gc.is_tracked(part))


def _variables() -> Iterator[tuple[str, Any]]:
    frame: Any = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(PACKAGE_ROOT):
            yield from [*frame.f_locals.items(), *frame.f_globals.items()]
        frame = frame.f_back


def _parts(x: Any) -> list[tuple[str, Any]]:
    """What an object refers to, each with the way to write it. The library's are left closed."""
    kind = type(x)
    if issubclass(kind, dict):
        label = lambda key: repr(key) if type(key) in (str, int) else "..."
        return [(f"[{label(key)}]", value) for key, value in list(dict.items(x))]
    if kind in (list, tuple):
        return [(f"[{i}]", item) for i, item in enumerate(x)]
    owner = vars(x).get("__name__") if kind is ModuleType else kind.__module__
    if kind is FunctionType and x.__code__.co_filename.startswith(PACKAGE_ROOT):
        return [("", vars(x).get("__wrapped__"))]
    if kind is FrameType or str(owner).partition(".")[0] == "xlafront":
        return []
    try:
        attributes = list(object.__getattribute__(x, "__dict__").items())
    except (AttributeError, TypeError):
        attributes = []
    named = [(f".{name}", value) for name, value in attributes]
    return named + [("", part) for part in gc.get_referents(x)]
