"""Bounded caches, all of which `clear_caches` empties."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_caches: "weakref.WeakValueDictionary[int, Cache[Any, Any]]" = weakref.WeakValueDictionary()


class Cache(Generic[K, V]):
    """A mapping that forgets its oldest entries.

    A hit does no bookkeeping, so `get` is a bare dict lookup: several caches sit on paths that
    take only a microsecond or two.
    """

    __slots__ = ("__weakref__", "_entries", "_limit", "get")

    def __init__(self, limit: int) -> None:
        self._entries: dict[K, V] = {}
        self._limit = limit
        self.get = self._entries.get
        _caches[id(self)] = self

    def put(self, key: K, value: V) -> V:
        entries = self._entries
        if len(entries) >= self._limit:
            for old in list(entries)[: self._limit // 4 + 1]:
                with contextlib.suppress(KeyError):  # Another thread may be evicting too.
                    del entries[old]
        entries[key] = value
        return value

    def values(self) -> list[V]:
        """Oldest first."""
        return list(self._entries.values())

    def discard(self, is_unwanted: Callable[[V], bool]) -> None:
        for key, value in list(self._entries.items()):
            if is_unwanted(value):
                self._entries.pop(key, None)

    def clear(self) -> None:
        self._entries.clear()

    def __len__(self) -> int:
        return len(self._entries)


class SizedCache(Cache[K, tuple[V, int]]):
    """Holds pairs of a value and its size. The limit is on their total, but the newest stays."""

    def put(self, key: K, value: tuple[V, int]) -> tuple[V, int]:
        room = self._limit - value[1]
        for old, (_, size) in reversed(list(self._entries.items())):
            if (room := room - size) < 0:
                self._entries.pop(old, None)
        self._entries[key] = value
        return value


def clear_caches() -> None:
    """Forget every trace and executable held in memory."""
    for reference in _caches.valuerefs():
        if (cache := reference()) is not None:
            cache.clear()
