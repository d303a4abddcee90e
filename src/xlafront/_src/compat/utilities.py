"""The small helpers that libraries borrow from `jax._src.util` and `jax.api_util`."""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from xlafront._src.api.arguments import as_names, as_numbers
from xlafront._src.base import lists
from xlafront._src.base.config import local
from xlafront._src.base.source import function_name
from xlafront._src.values import tree
from xlafront._src.values.types import as_axis

T = TypeVar("T")
Function = Callable[..., Any]


def safe_zip(*columns: Iterable[Any]) -> list[tuple[Any, ...]]:
    return list(zip(*columns, strict=True))


def safe_map(f: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
    return list(itertools.starmap(f, safe_zip(*columns)))


def _unzip(count: int, rows: Iterable[Iterable[Any]]) -> tuple[tuple[Any, ...], ...]:
    return tuple(zip(*rows, strict=True)) or ((),) * count


def split_list(args: Iterable[T], ns: Sequence[int]) -> list[list[T]]:
    return lists.cut(list(args), *ns)


def partition_list(bs: Sequence[bool], l: Sequence[T]) -> tuple[list[T], list[T]]:
    return lists.drop(l, bs), lists.keep(l, bs)


def subvals(items: Iterable[T], replacements: Iterable[tuple[int, T]]) -> tuple[T, ...]:
    changed = list(items)
    for position, item in replacements:
        changed[position] = item
    return tuple(changed)


def cache(max_size: int | None = 4096, trace_context_in_key: bool = True) -> Function:
    """`functools.lru_cache`, with a result for each set of options."""

    def decorate(f: Function) -> Function:
        stored = functools.lru_cache(max_size)(lambda _, /, *args, **kwargs: f(*args, **kwargs))

        @functools.wraps(f)
        def cached(*args: Any, **kwargs: Any) -> Any:
            return stored(local.settings if trace_context_in_key else None, *args, **kwargs)

        vars(cached).update(cache_clear=stored.cache_clear, cache_info=stored.cache_info)
        return cached

    return decorate


class HashablePartial(functools.partial[Any]):
    """A partial application that equals another of the same code and arguments."""

    def _key(self) -> tuple[Any, ...]:
        return (
            getattr(self.func, "__code__", self.func),
            self.args,
            frozenset(self.keywords.items()),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashablePartial) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def wraps(
    wrapped: Function, namestr: str | None = None, docstr: str | None = None, **fields: Any
) -> Function:
    """`functools.wraps`, with templates for the name and the docstring."""

    def decorate(f: Function) -> Function:
        functools.update_wrapper(f, wrapped)
        name, doc = function_name(wrapped), wrapped.__doc__ or ""
        f.__name__ = name if namestr is None else namestr.format(fun=name)
        f.__doc__ = doc if docstr is None else docstr.format(fun=name, doc=doc, **fields)
        return f

    return decorate


def infer_argnums_and_argnames(
    sig: inspect.Signature, argnums: Any, argnames: Any
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The positions of the named parameters, or the names of the numbered ones."""
    numbers, names = as_numbers(argnums), as_names(argnames)
    either_way = [
        (i, p.name)
        for i, p in enumerate(sig.parameters.values())
        if p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    if argnums is None:
        numbers = tuple(i for i, name in either_way if name in names)
    if argnames is None:
        names = tuple(name for i, name in either_way if i in numbers)
    return numbers, names


def flatten_axes(name: str, treedef: Any, axis_tree: Any, **options: bool) -> list[Any]:
    return tree.broadcast_prefix(axis_tree, treedef, name)


def _ensure_index(x: Any) -> int | tuple[int, ...]:
    return as_numbers(x) if isinstance(x, (tuple, list, range)) else operator.index(x)


UTIL: dict[str, Any] = {
    **{f.__name__: f for f in (safe_zip, safe_map, split_list, partition_list, subvals, wraps)},
    "HashablePartial": HashablePartial,
    "cache": cache,
    "canonicalize_axis": as_axis,
    "concatenate": lambda groups: list(itertools.chain.from_iterable(groups)),
    "curry": lambda f: functools.wraps(f)(lambda *a, **k: functools.partial(f, *a, **k)),
    "fun_name": function_name,
    "memoize": cache(None),
    "merge_lists": lambda bs, l0, l1: lists.merge(bs, l1, l0),
    "partial": functools.partial,
    "tuple_delete": lambda t, idx: t[:idx] + t[idx + 1 :],
    "tuple_insert": lambda t, idx, val: (*t[:idx], val, *t[idx:]),
    "unzip2": functools.partial(_unzip, 2),
    "unzip3": functools.partial(_unzip, 3),
}
API_UTIL: dict[str, Any] = {
    "_ensure_index": _ensure_index,
    "_ensure_index_tuple": as_numbers,
    "_ensure_str_tuple": as_names,
    "flatten_axes": flatten_axes,
    "infer_argnums_and_argnames": infer_argnums_and_argnames,
    "safe_map": safe_map,
}
