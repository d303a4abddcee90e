"""Tells the user's code, which is converted, from that of libraries, which is not."""

import functools
import os
import re
import sys
import sysconfig
from types import FunctionType
from typing import Any

from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.plain.state.session import current

_LIBRARIES = (PACKAGE_ROOT, sysconfig.get_path("stdlib") + os.sep, "<frozen ")


@functools.lru_cache(4096)
def _is_users_file(path: str) -> bool:
    return not path.startswith(_LIBRARIES) and not re.search(r"\b(site|dist)-packages\b", path)


def package_of(x: Any) -> str:
    return (getattr(x, "__module__", None) or "").partition(".")[0]


def is_users_function(function: Any) -> bool:
    """An installed package counts as the user's if the outermost function belongs to it."""
    if type(function) is not FunctionType:
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return _is_users_file(function.__code__.co_filename) or package == current().package


def _is_users_own(kind: type) -> bool:
    package = package_of(kind)
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or "<unknown>"
    return package == current().package or (
        package not in sys.stdlib_module_names and _is_users_file(path)
    )


def is_users_class(kind: type) -> bool:
    """Whether it has no methods from a library, apart from Python's own."""
    is_neutral = lambda base: package_of(base) in sys.stdlib_module_names
    return _is_users_own(kind) and all(_is_users_own(x) or is_neutral(x) for x in kind.__mro__)


def users_method(x: Any, name: str) -> Any:
    """The special method of an object, converted and bound, if the user wrote it."""
    function: Any = getattr(type(x), name, None)
    if not is_users_function(function):
        return None
    return (current().convert(function) or function).__get__(x)
