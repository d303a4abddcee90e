"""Names and docstrings for the public functions that factories make."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def named(function: F, name: str, doc: str | None = None, module: str | None = None) -> F:
    """Pickle looks for `name` in `module`, so give that unless it is the factory's own."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or function.__doc__
    function.__module__ = module or function.__module__
    return function
