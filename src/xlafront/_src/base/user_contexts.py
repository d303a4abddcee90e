"""Values of the user's own that traces depend on, as they do on options."""

import contextlib
from collections.abc import Hashable, Iterator
from typing import Any

from xlafront._src.base.config import Switch, ThreadState, local, override, set_globally

# A context, and the type and value that it has. With the type, `1` and `True` are told apart.
Entries = frozenset[tuple[Hashable, type, Hashable]]


class UserContext:
    """What `make_user_context` returns."""

    def __init__(self, default_value: Hashable) -> None:
        self._default = default_value

    def _found_in(self, entries: Entries, otherwise: Any) -> Any:
        return next((value for owner, _, value in entries if owner is self), otherwise)

    def _put_in(self, entries: Entries, value: Hashable) -> Entries:
        try:
            own = {(self, type(value), value)}
        except TypeError:
            raise TypeError(
                f"The value of a user context is part of cache keys, so it must be hashable; got "
                f"{value!r:.60}."
            ) from None
        return frozenset(entry for entry in entries if entry[0] is not self) | own

    @property
    def value(self) -> Any:
        """That of the innermost `with` block in this thread, or else the global one."""
        return self._found_in(local.settings.user_values, self.get_global())

    def get_global(self) -> Any:
        return self._found_in(ThreadState.settings.global_user_values, self._default)

    def set_global(self, new_value: Hashable) -> None:
        """Set the value for all threads."""
        entries = self._put_in(ThreadState.settings.global_user_values, new_value)
        set_globally(global_user_values=entries)

    def __call__(self, new_value: Hashable) -> Switch:
        return contextlib.contextmanager(self._holding)(new_value)

    def _holding(self, value: Hashable) -> Iterator[None]:
        """The other contexts' values are read on entry, which may be long after the call."""
        with override(user_values=self._put_in(local.settings.user_values, value)):
            yield


def make_user_context(default_value: Hashable = None) -> UserContext:
    """Make a value that jitted functions may read, and are traced again for when it changes.

    Args:
        default_value: its value at first. Values must be hashable.

    Returns:
        An object with a `value`. Call it for a context manager that changes the value in this
        thread, or use its `set_global`.

    Example:
        >>> factor = xf.make_user_context(1)
        >>> scale = xf.jit(lambda x: x * factor.value)
        >>> with factor(10):
        ...     print(scale(2))
        20
        >>> print(scale(2))
        2
    """
    return UserContext(default_value)
