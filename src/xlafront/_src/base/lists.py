"""Selecting from and merging lists by boolean masks, as every pass does."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Mask = tuple[bool, ...]


def keep(items: Iterable[T], mask: Iterable[bool]) -> list[T]:
    return [item for item, kept in zip(items, mask, strict=True) if kept]


def drop(items: Iterable[T], mask: Iterable[bool]) -> list[T]:
    return [item for item, dropped in zip(items, mask, strict=True) if not dropped]


def merge(mask: Iterable[bool], if_true: Iterable[Any], if_false: Iterable[Any]) -> list[Any]:
    """The inverse of `keep` and `drop`."""
    sides = iter(if_false), iter(if_true)
    return [next(sides[bit]) for bit in mask]


def spread(mask: Iterable[bool], items: Iterable[Any], fill: Any = None) -> list[Any]:
    """The inverse of `keep`, with `fill` in the gaps."""
    source = iter(items)
    return [next(source) if bit else fill for bit in mask]


def either(first: Iterable[bool], *others: Iterable[bool]) -> Mask:
    return tuple(map(any, zip(first, *others, strict=True)))


def cut(items: Sequence[T], *sizes: int) -> list[list[T]]:
    """Consecutive groups of the given sizes, then the rest."""
    groups, start = [], 0
    for size in sizes:
        groups.append(list(items[start : start + size]))
        start += size
    return [*groups, list(items[start:])]


def inverse_permutation(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
