"""Strings and other values that can be completed only at run time, and `print`."""

import copy
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.effects.callbacks import Callback, always, debug_print_p
from xlafront._src.plain.state.failures import is_well
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import is_node, load, mapped
from xlafront._src.plain.state.session import current, refuse
from xlafront._src.plain.state.values import Scalar, is_traced, raw
from xlafront._src.values import tree
from xlafront._src.values.array import Array

Values = Iterator[np.ndarray]


class Late:
    """A value that `finish` makes, from the values that the `operands` have at run time."""

    def __init__(self, operands: list[Array], finish: Callable[[Values], Any]) -> None:
        self.operands, self.finish = operands, finish

    def _refuse(self, *_: Any) -> NoReturn:
        refuse("A string with a traced value in it can only be printed, or raised in an exception.")

    __bool__ = __len__ = __iter__ = __eq__ = __str__ = __format__ = __getitem__ = _refuse
    __hash__ = _refuse

    def __repr__(self) -> str:
        return "<text with traced values>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(name)
        return functools.partial(later, getattr(str, name), self)


def as_python(value: np.ndarray) -> Any:
    """The float that has the fewest digits, so that 0.1 stays 0.1."""
    number = value.item()
    return type(number)(str(value[()])) if value.dtype.kind in "fc" else number


def _late(x: Any) -> Any:
    if not is_traced(x):
        return x.copy() if isinstance(x, np.ndarray) else x
    value = raw(x)
    if type(value) is Selected:
        masks = [
            np.ones(n, bool) if e is None else e.mask
            for n, e in zip(value.data.shape, value.extents, strict=True)
        ]
        operands = [value.data, *map(raw, masks)]
        return Late(operands, lambda xs: next(xs)[np.ix_(*[next(xs) for _ in masks])])
    if isinstance(x, Scalar) and x.is_python:
        return Late([value], lambda xs: as_python(next(xs)))
    return Late([value], lambda xs: next(xs)[()])


def snapshot(x: Any) -> Late:
    """A value as it is now, with containers that may change afterwards."""
    parts: list[Late] = []

    def note(y: Any) -> Any:
        y = _late(y)
        if type(y) is Late:
            parts.append(y)
            return _Hole(y.finish)
        return y

    template = _filled(mapped(note, x), lambda hole: hole)
    finish = lambda values: _filled(template, lambda hole: hole.finish(values))
    return Late([operand for part in parts for operand in part.operands], finish)


class _Hole:
    def __init__(self, finish: Callable[[Values], Any]) -> None:
        self.finish = finish


def _filled(x: Any, fill: Callable[[_Hole], Any]) -> Any:
    """A copy of all containers, in the order of `mapped`. It needs no session."""
    kind = type(x)
    if kind is _Hole:
        return fill(x)
    if kind is dict:
        return {key: _filled(value, fill) for key, value in x.items()}
    if kind in (list, tuple):
        return kind([_filled(item, fill) for item in x])
    leaves, treedef = tree.flatten(x, lambda y: y is not x)
    if not any(type(leaf) is _Hole for leaf in tree.leaves(x)):
        return x
    return treedef.unflatten([_filled(leaf, fill) for leaf in leaves])


def later(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`: now if the arguments are known, and else at run time."""
    late = snapshot((args, kwargs))

    def finish(values: Values) -> Any:
        args, kwargs = late.finish(values)
        return function(*args, **kwargs)

    known = [x._known() for x in late.operands]
    if all(value is not None for value in known):
        return finish(iter(known))  # type: ignore[arg-type]
    return Late(late.operands, finish)


def as_text(function: Callable[[Any], str], x: Any) -> Any:
    """`str(x)`, `repr(x)` or `ascii(x)`."""
    x = load(x)
    method = users_method(x, "__str__") if function is str else None
    if method is None and (function is not str or type(x).__str__ is object.__str__):
        method = users_method(x, "__repr__")
    if method is not None and type(result := method()) is Late:
        return result
    if hasattr(x, "__dataclass_fields__") and not isinstance(x, type) and not is_node(x):
        return later(lambda fields: function(_with_fields(x, fields)), vars(x))
    return later(function, x) if method is None else result


def _with_fields(x: Any, fields: dict[str, Any]) -> Any:
    x = copy.copy(x)
    vars(x).update(fields)
    return x


def field(value: Any, conversion: str | None, spec: Any) -> Any:
    """A replacement field of an f-string."""
    if method := users_method(value, "__format__"):
        return method(spec)
    if conversion or (type(spec) is str and not spec and not is_traced(value)):
        value = as_text({"r": repr, "a": ascii}.get(conversion or "s", str), value)
    return later(format, value, spec)


def joined(*parts: Any) -> Any:
    return later("".join, parts)


def one_of(test: Any, on_true: str, on_false: str) -> Any:
    return later(lambda is_true: on_true if is_true else on_false, test)


def combined(name: str, left: Any, right: Any) -> Any:
    """An operator on strings."""
    return later(getattr(operator, name), left, right)


def print_(
    *args: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: bool = False
) -> None:
    parts = [as_text(str, x) for x in args]
    if local.trace.parent is None and is_well() is None:
        print(*parts, sep=sep, end=end, file=file, flush=flush)
        return
    late, options = snapshot((parts, sep, end)), np.get_printoptions()
    stream = None if file is sys.stdout else file

    def show(_: Any, *values: np.ndarray) -> tuple[()]:
        with np.printoptions(**options):
            parts, sep, end = late.finish(iter(values))
        print(*parts, sep=sep, end=end, file=stream, flush=flush)
        return ()

    session, well = current(), is_well()
    session.work += len(getattr(local.trace, "eqns", ())) > _MANY_EQUATIONS
    when = always() if well is None else well
    debug_print_p.bind(when, *late.operands, callback=Callback(show, "print"), results=(), lanes=())


_MANY_EQUATIONS = 500  # Beyond that, even a loop that only prints known values is worth rolling.
