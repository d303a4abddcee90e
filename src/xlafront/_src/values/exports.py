"""The wrapper that users get for each function of the array library.

It marks where the library's code begins for the strict options (`base/strictness.py`), lets
`debug_nans` and `debug_infs` judge the function by its results, and returns no operand as it is.
"""

import functools
import types
from collections.abc import Callable, Collection
from sys import getrefcount
from typing import Any, TypeVar, cast

import numpy as np

from xlafront._src.base.config import local, override
from xlafront._src.base.naming import NeverMethod, is_ours, publish
from xlafront._src.base.strictness import called_back
from xlafront._src.values import tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.forms import new_form

F = TypeVar("F", bound=Callable[..., Any])

_guards: dict[Callable[..., Any], Any] = {}  # From a library function to its wrapper.
_delegates: dict[Callable[..., Any], str] = {}
_pass_through: set[Callable[..., Any]] = set()
_SEQUENCES = (list, tuple)
exported: dict[object, object] = {}  # From a library function to what a public module has for it.


def _references_to_a_new_local() -> int:
    """Python 3.14 no longer counts the argument of `getrefcount`. A debugger may add to it."""
    new = object()
    return min(getrefcount(new), 2)


_UNSHARED = _references_to_a_new_local()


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


def _on_home_mesh(x: Any) -> Any:
    """A new array that NumPy has made, as it would be had the devices of `set_mesh` made it."""
    if type(x) in _SEQUENCES:
        return type(x)(map(_on_home_mesh, x))
    if isinstance(x, ConcreteArray) and x._form is x.aval and local.trace.parent is None:
        return x if x._host is None else ConcreteArray(x.aval, new_form(x.aval), None, x._host)
    return x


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


def retried(error: IndexError, fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A selection such as `x[mask]` has no size, but serves many functions in its own way."""
    retry = getattr(error, "retry", None)
    if retry is None or (result := retry(fun, args, kwargs)) is NotImplemented:
        raise error
    return result


def library_function(fun: F, name: str | None = None) -> F:
    """`fun`, with only its arguments judged. It checks them as `name`, by default its own.

    An operand that it returns comes back as an alias; see `values/aliases.py`.
    """
    if fun in _guards:
        return _guards[fun]
    name = name or _delegates.get(fun, fun.__name__)

    def enter(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        keywords = {key: _as_argument(x) for key, x in kwargs.items()}
        is_settled = kwargs.get("out_sharding") is not None
        with override(
            inside=name, strict_shardings=local.settings.strict_shardings and not is_settled
        ):
            return fun(*map(_as_argument, args), **keywords)

    @functools.wraps(fun)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            if local.settings.is_strict and local.settings.inside is None:
                result = enter(args, kwargs)
            else:
                result = fun(*args, **kwargs)
        except IndexError as error:
            result = retried(error, fun, *args, **kwargs)
        except FloatingPointError:
            if not local.settings.watches_values or _has_function((args, kwargs)):
                raise
            # `debug_nans` may have stopped at a value that the function was going to discard.
            with override(debug_nans=False, debug_infs=False):
                result = guarded(*args, **kwargs)
            if not all(map(_passes_watch, tree.leaves(result))):
                raise
        if local.settings.mesh_is_home and not any(result is x for x in args):
            result = _on_home_mesh(result)
        if getrefcount(result) > _UNSHARED or type(result) in _SEQUENCES:  # It may be an operand.
            return result if fun in _pass_through else aliased(result)
        return result

    _guards[fun] = guarded
    return cast(F, needs_no_guard(guarded))


def needs_no_guard(fun: F) -> F:
    """Exempt from `library_function` one that has no insides to hide, or hides them itself."""
    _guards[fun] = fun
    return fun


def guard_exports(namespace: dict[str, Any], never_methods: Collection[str] = ()) -> None:
    """Apply `library_function` to each function that a public module exports, and `publish` it.

    Args:
        namespace: the module's globals.
        never_methods: the functions that are objects in JAX, and so take no `self` when a class
            has them as attributes.
    """
    for name, fun in list(namespace.items()):
        if name.startswith("_") or not isinstance(fun, types.FunctionType) or not is_ours(fun):
            continue
        guarded = library_function(fun)
        if guarded is not fun and fun not in exported:  # Pickle finds it under no other name.
            guarded.__module__, guarded.__qualname__ = namespace["__name__"], name
        namespace[name] = exported[fun] = NeverMethod(guarded) if name in never_methods else guarded
    publish(namespace)
