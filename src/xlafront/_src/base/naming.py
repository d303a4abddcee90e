"""How public functions present themselves: their names, and whether they become methods."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def named(function: F, name: str, doc: str | None = None, module: str | None = None) -> F:
    """Pickle looks for `name` in `module`, so give that unless it is the factory's own."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or function.__doc__
    function.__module__ = module or function.__module__
    return function


def is_ours(x: object) -> bool:
    return str(getattr(x, "__module__", "")).partition(".")[0] == "xlafront"


def is_private(x: object) -> bool:
    return str(getattr(x, "__module__", "")).startswith("xlafront._src.")


def publish(namespace: dict[str, Any]) -> None:
    """Make a public module, given by its globals, the home of the functions and classes it exports.

    Pickles, reprs and tracebacks then name that module, which unlike a private one never moves.
    """
    for name, x in namespace.items():
        if is_private(x) and getattr(x, "__qualname__", None) == name:
            x.__module__ = namespace["__name__"]


class NeverMethod:
    """A function that stays itself as an attribute of a class: `activation = relu`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "NeverMethod":
        return self  # With this method, `inspect` and `help` take it for a function.

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def __repr__(self) -> str:
        return repr(self._function)
