"""Where in the user's program something happened."""

import contextlib
import functools
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from xlafront._src.base.config import local
from xlafront._src.base.generics import P, R

# The code object, the instruction's offset in it, the name scope, and what transformations have
# noted. One is recorded per equation, so the line number is worked out only when somebody asks.
Source = tuple[CodeType | None, int, str, tuple[Any, ...]]

# A library function's trace serves all its callers, so it takes its line from whatever holds it.
LIBRARY: Source = (None, 0, "", ())
BACKWARD = "backward"  # The note on each equation of a backward pass.


class Derivative(NamedTuple):
    """The note on an equation that helps to differentiate an operation."""

    operation: str


class Lanes(NamedTuple):
    """The note on an equation that a `vmap` has batched: its batch axis, by array shape."""

    vmap: object
    name: Hashable
    axes: dict[tuple[int, ...], int]


PACKAGE_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def user_source() -> Source:
    """The innermost frame that is not the library's."""
    frame: Any = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE_ROOT):
            return code, frame.f_lasti, local.scope, ()
        frame = frame.f_back
    return None, 0, local.scope, ()


def noted(source: Source, note: Any) -> Source:
    return source[0], source[1], source[2], (*source[3], note)


def within(outer: Source | None, source: Source | None) -> Source:
    """The location of an equation that is nested in one at `outer`."""
    code, offset, scope, notes = source or LIBRARY
    if outer is None:
        return code, offset, scope, notes
    if not scope.startswith(outer[2]):  # A jitted function knows only its own scopes.
        scope = f"{outer[2]}/{scope}" if scope else outer[2]
    return (outer[0], outer[1], scope, notes) if code is None else (code, offset, scope, notes)


@contextlib.contextmanager
def located(source: Source | None, scope: str | None = None) -> Iterator[None]:
    """Give the operations traced inside a location (None: their own), and perhaps a scope."""
    outer = local.source, local.scope
    local.source, local.scope = source, local.scope if scope is None else scope
    try:
        yield
    finally:
        local.source, local.scope = outer


def line_of(source: Source) -> int:
    code, offset, *_ = source
    if code is None:
        return 0
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(lines, None) or code.co_firstlineno


def describe(source: Source | None) -> str:
    """`file.py:line (function)`."""
    if source is None or source[0] is None:
        return "an unknown line"
    return f"{source[0].co_filename}:{line_of(source)} ({source[0].co_name})"


def text_of(source: Source) -> str:
    """The line itself, if its file can be read."""
    return linecache.getline(source[0].co_filename, line_of(source)).strip() if source[0] else ""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's line."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_ROOT):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def function_name(fun: Any) -> str:
    while isinstance(fun, functools.partial):
        fun = fun.func
    name = getattr(fun, "__name__", None)
    return name if isinstance(name, str) else type(fun).__name__


@contextlib.contextmanager
def named_scope(name: str) -> Iterator[None]:
    """Context manager: label the operations traced inside with the string `name`.

    Profiles and pictures of the program show the label. Nested scopes are joined by slashes.
    """
    if not isinstance(name, str):
        raise TypeError(f"named_scope takes a string, not {type(name).__name__}.")
    outer = local.scope
    local.scope = f"{outer}/{name}" if outer else name
    try:
        yield
    finally:
        local.scope = outer


def named_call(fun: Callable[P, R], *, name: str | None = None) -> Callable[P, R]:
    """`fun`, run inside a `named_scope` of its own name or of `name`."""
    return named_scope(function_name(fun) if name is None else name)(fun)
