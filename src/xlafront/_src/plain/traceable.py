"""`traceable`, and the way into and out of its outermost call."""

import contextlib
import functools
import gc
import inspect
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.errors import UntraceableError
from xlafront._src.base.generics import P
from xlafront._src.base.source import describe, function_name
from xlafront._src.base.tracebacks import end_at_users_line
from xlafront._src.core.boundary import boundary
from xlafront._src.plain import runtime
from xlafront._src.plain.calls import protocols
from xlafront._src.plain.calls.dispatch import entered
from xlafront._src.plain.rewrite.functions import converted
from xlafront._src.plain.state import failures
from xlafront._src.plain.state.owners import is_users_class
from xlafront._src.plain.state.reading import frozen, has_traced, is_node, load, mapped
from xlafront._src.plain.state.session import Session, current_or_none, root_of
from xlafront._src.plain.state.text import Late
from xlafront._src.plain.state.values import NUMBERS, Traced, raw, wrap
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

protocols.install()


def _borrow(session: Session, x: Any, seen: set[int]) -> None:
    """Find the real arrays in an object that is passed as it is."""
    if id(x) in seen:
        return
    seen.add(id(x))
    if isinstance(x, np.ndarray):
        session.borrowed[id(root_of(x))] = root_of(x)
    elif isinstance(x, (list, tuple, dict)):
        for part in x.values() if isinstance(x, dict) else x:
            _borrow(session, part, seen)
    elif is_users_class(type(x)) and hasattr(x, "__dict__"):
        _borrow(session, vars(x), seen)


def _by_value(session: Session, x: Any) -> Any:
    x = raw(x) if isinstance(x, Traced) else x
    if isinstance(x, Array):
        return wrap(x, x.weak_type)
    if type(x) is np.ndarray and x.dtype in dtypes.KINDS:
        return np.array(as_array(x)._known(), order="C")
    _borrow(session, x, set())
    return x


def _as_result(x: Any, seen: set[int]) -> Any:
    if type(x) is Late:
        bool(x)
    is_numeric = isinstance(x, (np.ndarray, np.generic)) and x.dtype in dtypes.KINDS
    if isinstance(x, Traced) or is_numeric or type(x) in NUMBERS:
        return as_array(raw(x))
    if is_users_class(type(x)) and hasattr(x, "__dict__") and not is_node(x) and id(x) not in seen:
        seen.add(id(x))
        settle = lambda y: _as_result(y, seen) if not isinstance(y, NUMBERS) else y
        vars(x).update(
            {key: mapped(settle, value) for key, value in vars(x).items() if _needs_freezing(value)}
        )
    return x


def _needs_freezing(x: Any) -> bool:
    return has_traced(x) or (is_users_class(type(x)) and hasattr(x, "__dict__"))


def _run(session: Session, fun: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    args, kwargs = mapped(functools.partial(_by_value, session), load((args, kwargs)), copies=True)
    try:
        result = entered(fun)(*args, **kwargs)
        result = mapped(functools.partial(_as_result, seen=set()), result)
    except failures.NoWayOut:
        result = None
    except Exception as error:
        if failures.is_the_programs(error):
            end_at_users_line(error)
        raise
    for place in session.stores.values():  # What outlives the call holds ordinary arrays.
        with contextlib.suppress(LookupError, UnboundLocalError, *failures.REFUSALS):
            if has_traced(value := place.get()):
                place.set(frozen(value))
    failures.flush()
    return result


def _lost_writes(session: Session) -> Iterator[tuple[Any, str]]:
    for key, cell in session.shadows.items():
        if cell.value is not None and key in session.shadowed_at and key not in session.borrowed:
            name, source = session.shadowed_at[key]
            yield weakref.ref(cell.memory), f"`{name}` at {describe(source)}"


def _outermost(fun: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    package = (getattr(fun, "__module__", None) or "").partition(".")[0]
    convert = functools.partial(converted, runtime=runtime)
    session = Session(convert, _wrapped, package if type(fun) is FunctionType else "__main__")
    with session.active():
        result = _run(session, fun, args, kwargs)
    writes = list(_lost_writes(session))
    vars(session).clear()
    if any(array() is not None for array, _ in writes):
        gc.collect()
    for array, where in writes:
        if array() is not None:
            raise UntraceableError(
                f"The write to {where} would be lost: it is traced, but the NumPy array outlives "
                f"the call of {function_name(fun)}. Pass the array as an argument, and return it."
            )
    return result


def _wrapped(fun: Callable[P, Any]) -> Callable[P, Any]:
    @functools.wraps(fun)
    def traced_call(*args: Any, **kwargs: Any) -> Any:
        session = current_or_none()
        if session is not None and session.trace is local.trace:
            return entered(fun)(*args, **kwargs)
        return boundary(_outermost)(fun, args, kwargs)

    return traced_call


def traceable(fun: Callable[P, Any]) -> Callable[P, Any]:
    """Let a function of plain Python and NumPy run under `jit`, `vmap` and `grad`.

    It may branch and loop on traced values, write to arrays in place, call NumPy and `math`, print
    and raise, and so may the functions that it calls. The result is what Python gives on NumPy
    arrays, in xlafront's dtypes, or else an `errors.UntraceableError` that names the line. The
    manual's page on plain Python has the limits.

    Args:
        fun: a function whose source can be found, in a file or a notebook.

    Returns:
        A function that takes its arrays by value, so that the caller's never change, and returns
        ordinary immutable arrays.

    Example:
        >>> @xf.traceable
        ... def root(a):
        ...     x = 1.0
        ...     while abs(x * x - a) > 1e-6:
        ...         x = (x + a / x) / 2
        ...     return x
        >>> print(xf.jit(xf.grad(root))(4.0).round(4))
        0.25
    """
    if not callable(fun):
        raise TypeError(f"traceable takes a function, got {type(fun).__name__}.")
    if inspect.isgeneratorfunction(fun) or inspect.iscoroutinefunction(fun):
        raise UntraceableError(
            f"traceable cannot take {function_name(fun)}, which has `yield` or is `async`: it "
            "would go on after its call has returned. Decorate the function that consumes it."
        )
    return _wrapped(fun)


traceable.__module__ = "xlafront"
