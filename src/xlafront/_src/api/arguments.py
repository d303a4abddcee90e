"""Choosing arguments by number or name, and keying caches on static ones."""

import contextlib
import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from xlafront._src.api.trees import FlatFunction, leaf_names, positional_names
from xlafront._src.base.source import function_name
from xlafront._src.values import tree

F = TypeVar("F")


def as_numbers(argnums: Any) -> tuple[int, ...]:
    if argnums is None:
        return ()
    return tuple(map(operator.index, argnums if isinstance(argnums, Iterable) else [argnums]))


def as_names(argnames: Any) -> tuple[str, ...]:
    names = (
        () if argnames is None else (argnames,) if isinstance(argnames, str) else tuple(argnames)
    )
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"Argument names must be strings, got {argnames!r}.")
    return names


def resolve_arguments(
    fun: Any, argnums: Any, argnames: Any, option: str
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Both the numbers and the names of the chosen parameters, if only one is given."""
    numbers, names = as_numbers(argnums), as_names(argnames)
    if not numbers and not names:
        return (), ()
    try:
        parameters = list(inspect.signature(fun).parameters.values())
    except (TypeError, ValueError):
        return numbers, names
    kinds = {p.kind for p in parameters}
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        for number in numbers:
            if not -len(positional) <= number < len(positional):
                raise ValueError(
                    f"{option}_argnums has {number}, but {function_name(fun)} takes only "
                    f"{len(positional)} positional arguments."
                )
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        for name in names:
            if all(p.name != name for p in parameters):
                raise ValueError(
                    f"{option}_argnames has {name!r}, which is not a parameter of "
                    f"{function_name(fun)}. Choose from: {', '.join(p.name for p in parameters)}."
                )
    # With both, the signature may be that of a function that `fun` wraps.
    if argnums is not None and argnames is not None:
        return numbers, names
    chosen = [
        (i, p.name)
        for i, p in enumerate(positional)
        if p.kind is p.POSITIONAL_OR_KEYWORD and (i in numbers or p.name in names)
    ]
    return (
        tuple(dict.fromkeys([*numbers, *(i for i, _ in chosen)])),
        tuple(dict.fromkeys([*names, *(name for _, name in chosen)])),
    )


def positions_in(numbers: Sequence[int], count: int) -> list[int]:
    """The numbers, made non-negative, that refer to one of `count` arguments."""
    return [number % count for number in numbers if -count <= number < count]


def prefix_per_leaf(fun: Any, prefixes: tuple[Any, ...], args_tree: Any, what: str) -> list[Any]:
    """From a tree prefix for each positional argument, an entry for each leaf."""
    subtrees = args_tree.children()
    if len(prefixes) != len(subtrees):
        names = positional_names(fun, len(subtrees))
        lacking = names[len(prefixes) :]
        raise ValueError(
            f"{what} has {len(prefixes)} entries, but the call passes {len(subtrees)} by "
            f"position ({', '.join(names):.100}). "
            + (f"There is none for {', '.join(lacking):.100}. " if lacking else "")
            + "Give one entry per argument."
        )
    entries = []
    for position, (prefix, subtree) in enumerate(zip(prefixes, subtrees, strict=True)):
        try:
            entries += tree.broadcast_prefix(prefix, subtree, "it")
        except ValueError as error:
            name = positional_names(fun, len(subtrees))[position]
            raise ValueError(f"{what} does not fit the argument {name}; {error}") from None
    return entries


def static_key(value: Any) -> tuple[Any, ...]:
    """A key that tells apart what `==` does not: 1, True and 1.0; 0.0 and -0.0."""
    kind = type(value)
    if isinstance(value, (float, complex, np.inexact)):
        return kind, repr(value)
    if isinstance(value, tuple):
        return kind, *map(static_key, value)
    if kind is frozenset:
        return kind, frozenset(map(static_key, value))
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__") and kind is not type:
        # The key is the dataclass, by its own equality, and the types of its plain fields.
        plain = (int, float, complex, tuple, frozenset, np.number)
        return kind, value, *(_type_key(x) for x in vars(value).values() if isinstance(x, plain))
    return kind, value


def _type_key(value: Any) -> Any:
    if isinstance(value, (tuple, frozenset)):
        return tuple(map(_type_key, value))
    return static_key(value) if isinstance(value, (int, float, complex, np.number)) else None


def wraps(fun: Any) -> Callable[[F], F]:
    """`functools.wraps`, but of a callable object's attributes only the public ones."""

    def decorate(wrapper: Any) -> Any:
        with contextlib.suppress(AttributeError, TypeError):
            functools.update_wrapper(wrapper, fun, updated=())
        attributes = {} if inspect.isclass(fun) else getattr(fun, "__dict__", {})
        for name, value in attributes.items():
            if (inspect.isfunction(fun) or name[:1] != "_") and not hasattr(wrapper, name):
                vars(wrapper)[name] = value
        return wrapper

    return decorate


def flatten_call(
    fun: Callable[..., Any], args: Any, kwargs: dict[str, Any], numbers: Any = (), names: Any = ()
) -> tuple[FlatFunction, list[Any], Callable[[], list[str]]]:
    """`fun` on the leaves of its arguments that are not static, those leaves, and their names."""
    static = {*positions_in(numbers, len(args)), *names}
    everything: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    places = [place for place in everything if place not in static]
    leaves, in_tree = tree.flatten(tuple(everything[place] for place in places))

    def call(*dynamic: Any) -> Any:
        given = everything | dict(zip(places, dynamic, strict=True))
        return fun(*(given[i] for i in range(len(args))), **{name: given[name] for name in kwargs})

    def labels() -> list[str]:
        positional = positional_names(fun, len(args))
        shown = [positional[place] if isinstance(place, int) else place for place in places]
        return leaf_names(shown, in_tree.children())

    return FlatFunction(call, in_tree, function_name(fun)), leaves, labels
