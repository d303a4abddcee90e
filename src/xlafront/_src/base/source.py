"""Where in the user's program something happened."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from xlafront._src.base.config import local

# The code object, the instruction's offset in it, and the name scope. One is recorded per
# equation, so the line number is worked out only when somebody asks.
Source = tuple[CodeType | None, int, str]

PACKAGE_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def user_source() -> Source:
    """The innermost frame that is not the library's."""
    frame: Any = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE_ROOT):
            return code, frame.f_lasti, local.scope
        frame = frame.f_back
    return None, 0, local.scope


def line_of(source: Source) -> int:
    code, offset, _ = source
    if code is None:
        return 0
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(lines, None) or code.co_firstlineno


def describe(source: Source | None) -> str:
    """`file.py:line (function)`."""
    if source is None or source[0] is None:
        return "an unknown line"
    return f"{source[0].co_filename}:{line_of(source)} ({source[0].co_name})"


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
    """Label the operations traced inside, for profiles and pictures of the program."""
    if not isinstance(name, str):
        raise TypeError(f"named_scope takes a string, not {type(name).__name__}.")
    outer = local.scope
    local.scope = f"{outer}/{name}" if outer else name
    try:
        yield
    finally:
        local.scope = outer


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun`, run in a `named_scope` of the given name, or of its own."""
    return named_scope(function_name(fun) if name is None else name)(fun)
