"""Keeps the options that judge the user's code from judging the library's.

Those options are `numpy_dtype_promotion`, `numpy_rank_promotion` and `debug_indices`. The library
is written with the same operators and functions as its users' programs, but it promotes,
broadcasts and clamps on purpose. So while one of the options is on, `Settings.inside` says whose
code is running:

- None: the user's. Every check applies.
- A name: the library function that the user called. Only the checks made under that name apply,
  and they are the ones on its arguments.
- `RULE`: a rule, a lowering or a rewrite. No check applies.

Being a setting, it is part of every cache key: a trace made for the library never answers for the
user's own call. With the options off it stays None, and the wrappers here only pass the call on.

In the same spirit, `debug_nans` and `debug_infs` judge a library function by its results.
"""

import functools
import sys
import types
from collections.abc import Callable, Collection
from sys import getrefcount
from typing import Any, TypeVar, cast

import numpy as np

from xlafront._src.base import tree
from xlafront._src.base.aliases import aliased
from xlafront._src.base.config import RULE, local, override
from xlafront._src.base.naming import NeverMethod

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_guards: dict[Callable[..., Any], Any] = {}  # From a library function to what users get for it.
_delegates: dict[Callable[..., Any], str] = {}
_pass_through: set[Callable[..., Any]] = set()
_SEQUENCES = (list, tuple)


def judges(name: str) -> bool:
    """Whether a check made by the function `name` is about what the user wrote.

    A name with dots, such as "norm.pdf", goes by any of its parts.
    """
    inside = local.settings.inside
    return inside is None or inside in name.split(".")


def run_as_rule(fun: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call `fun` with no check applied. Hot paths test `Settings.is_strict` before they do this."""
    with override(inside=RULE):
        return fun(*args, **kwargs)


def as_rule(fun: F) -> F:
    """Decorator for a function that applies rules, and none of whose operations are the user's."""

    @functools.wraps(fun)
    def unjudged(*args: Any, **kwargs: Any) -> Any:
        if local.settings.is_strict:
            return run_as_rule(fun, *args, **kwargs)
        return fun(*args, **kwargs)

    return cast(F, unjudged)


def called_back(fun: F, inside: str | None = None) -> F:
    """`fun`, judged as the user's code wherever the library calls it; or as part of `inside`."""

    @functools.wraps(fun, updated=())
    def resumed(*args: Any, **kwargs: Any) -> Any:
        if local.settings.inside == inside:
            return fun(*args, **kwargs)
        with override(inside=inside):
            return fun(*args, **kwargs)

    return cast(F, resumed)


def _is_function(x: Any) -> bool:
    """Dtypes, ufuncs and pytrees can be called too, but a wrapper would hide what they are."""
    is_plain = isinstance(x, (types.FunctionType, types.MethodType, functools.partial))
    return (is_plain or hasattr(x, "__wrapped__")) and tree.structure(x) == tree.LEAF


def _as_argument(x: Any) -> Any:
    """A function among the arguments is the user's, such as the operator of `cg`."""
    if type(x) in (list, tuple) and any(map(_is_function, x)):
        return type(x)(map(_as_argument, x))
    return called_back(x) if _is_function(x) else x


def _has_function(arguments: Any) -> bool:
    return any(_is_function(x) for x in tree.leaves(arguments))


def _passes_watch(x: Any) -> bool:
    """Whether a result is known to have nothing that `debug_nans` or `debug_infs` looks for."""
    settings = local.settings
    try:
        value = np.asarray(x)
        has_nan, has_inf = np.isnan(value).any(), np.isinf(value).any()
    except TypeError:  # It is traced.
        return False
    return not (settings.debug_nans and has_nan) and not (settings.debug_infs and has_inf)


def checks_as(name: str) -> Callable[[F], F]:
    """Decorator for a function that leaves the checks on its arguments to the one called `name`."""

    def decorate(fun: F) -> F:
        _delegates[fun] = name
        return fun

    return decorate


def may_return_operand(fun: F) -> F:
    """Decorator for a function that promises to return an array that already fits as it is."""
    _pass_through.add(fun)
    return fun


def library_function(fun: F, name: str | None = None) -> F:
    """`fun`, with only its arguments judged. It checks them as `name`, by default its own.

    An operand that it returns comes back as an alias; see `base/aliases.py`.
    """
    if fun in _guards:
        return _guards[fun]
    name = name or _delegates.get(fun, fun.__name__)

    def enter(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        keywords = {key: _as_argument(x) for key, x in kwargs.items()}
        with override(inside=name):
            return fun(*map(_as_argument, args), **keywords)

    @functools.wraps(fun)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            if local.settings.is_strict and local.settings.inside is None:
                result = enter(args, kwargs)
            else:
                result = fun(*args, **kwargs)
        except FloatingPointError:
            if not local.settings.watches_values or _has_function((args, kwargs)):
                raise
            # `debug_nans` may have stopped at a value that the function was going to discard.
            with override(debug_nans=False, debug_infs=False):
                result = guarded(*args, **kwargs)
            if not all(map(_passes_watch, tree.leaves(result))):
                raise
        # A new array has two references here. One with more may be an operand.
        if (getrefcount(result) > 2 or type(result) in _SEQUENCES) and fun not in _pass_through:
            return aliased(result)
        return result

    _guards[fun] = guarded
    return cast(F, needs_no_guard(guarded))


def needs_no_guard(fun: F) -> F:
    """Exempt from `library_function` one that has no insides to hide, or hides them itself."""
    _guards[fun] = fun
    return fun


def guard_exports(namespace: dict[str, Any], never_methods: Collection[str] = ()) -> None:
    """Apply `library_function` to each function that a public module exports.

    Args:
        namespace: the module's globals.
        never_methods: the functions that are objects in JAX, and so take no `self` when a class
            has them as attributes.
    """
    for name, fun in list(namespace.items()):
        is_ours = isinstance(fun, types.FunctionType) and fun.__module__.startswith("xlafront.")
        exported = library_function(fun) if is_ours and not name.startswith("_") else fun
        if name in never_methods:
            exported = NeverMethod(exported)
        if exported is fun:
            continue
        namespace[name] = exported
        # Pickles of the first release name the module that defines the function.
        home = getattr(sys.modules.get(fun.__module__), "__dict__", {})
        if fun.__name__ in home and home[fun.__name__] is fun:
            home[fun.__name__] = exported
        # New ones name this module, so that loading one imports it, and finds the wrapper.
        if name == fun.__qualname__:
            exported.__module__ = namespace["__name__"]
