"""Calling jaxlib without letting it import JAX.

Some of jaxlib's C++ tries to import `jax.core`, for a type that we never read, and does without if
that fails. An installed JAX would take a second to load, and change process-wide settings.
"""

import builtins
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")


def _import(name: str, *args: Any) -> ModuleType:
    if name.partition(".")[0] == "jax" and "jax" not in sys.modules:
        raise ModuleNotFoundError("xlafront does not import JAX.", name=name)
    return builtins.__import__(name, *args)


def _call(function: Callable[..., T], *args: object) -> T:
    return function(*args)


# C code imports through the `__import__` of the Python function that called it. So this copy of
# `_call`, with builtins of its own, affects no other code and no other thread.
without_importing_jax = FunctionType(_call.__code__, {"__builtins__": {"__import__": _import}})
