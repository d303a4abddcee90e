"""What takes the place of Python's own functions."""

import copy
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.core.trace import Tracer
from xlafront._src.plain.calls import folds, math_calls
from xlafront._src.plain.calls.arithmetic import OPERATORS, binary, unary
from xlafront._src.plain.calls.containers import item, set_attribute, set_item
from xlafront._src.plain.calls.members import attribute
from xlafront._src.plain.flow.branches import truth
from xlafront._src.plain.flow.sequences import iterate, length_of, range_
from xlafront._src.plain.state import text
from xlafront._src.plain.state.owners import is_users_class, users_method
from xlafront._src.plain.state.reading import load, mapped
from xlafront._src.plain.state.session import new, note_births
from xlafront._src.plain.state.values import Mutable, Traced, example, is_traced


def _on_traced(function: Any, ours: Callable[..., Any], special: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if args and (method := users_method(args[0], special)):
            return method(*args[1:], **kwargs)
        args = tuple(map(load, args))
        return (ours if any(map(is_traced, args)) else function)(*args, **kwargs)

    return call


def _isinstance(x: Any, kinds: Any) -> bool:
    if type(x) is text.Late:
        return isinstance("", kinds)
    return isinstance(example(x), kinds) or (type(x) is Mutable and issubclass(Tracer, kinds))


def _type(*args: Any) -> Any:
    return type(example(args[0])) if len(args) == 1 else type(*args)


def _getattr(x: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(x, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _pow(x: Any, y: Any, modulus: Any = None) -> Any:
    if modulus is None or any(map(is_traced, (x, y, modulus))):
        power = binary("pow", x, y)
        return power if modulus is None else binary("mod", power, modulus)
    return pow(x, y, modulus)


def _str(*args: Any, **kwargs: Any) -> Any:
    return text.as_text(str, args[0]) if len(args) == 1 and not kwargs else str(*args, **kwargs)


def _copy(x: Any) -> Any:
    x = load(x)
    return attribute(x, "copy")() if type(x) is Mutable else new(copy.copy(x))


def _deepcopy(x: Any, memo: dict[int, Any] | None = None) -> Any:
    """A real array that is shadowed has to be found first, or its old contents would be copied."""
    memo, seen = {} if memo is None else memo, set()

    def find(y: Any) -> None:
        if id(y) in seen:
            return
        seen.add(id(y))
        if (loaded := load(y)) is not y or isinstance(y, Traced):
            memo[id(y)] = _copy(loaded)
        elif isinstance(y, (list, tuple, dict)) or (
            is_users_class(type(y)) and hasattr(y, "__dict__")
        ):
            parts = y if isinstance(y, (list, tuple, dict)) else vars(y)
            for part in parts.values() if isinstance(parts, dict) else parts:
                find(part)

    find(x)
    result = copy.deepcopy(x, memo)
    for made in memo.values():
        new(made)
    return result


def _collected(kind: type, *args: Any) -> Any:
    """`list` or `tuple`."""
    if args and type(args[0]) is folds.Generated:
        return new(kind(folds.collect(args[0].push)))
    note_births(box := [kind(*map(iterate, args))])
    return box[0]


# These take a `Generated`.
FOLDS: dict[Any, Callable[..., Any]] = {
    sum: folds.sum_,
    any: folds.any_,
    all: folds.all_,
    math.prod: folds.prod,
    math.fsum: folds.fsum,
    list: functools.partial(_collected, list),
    tuple: functools.partial(_collected, tuple),
}
# These take one too, and a `key`.
ORDERINGS: dict[Any, Callable[..., Any]] = {
    min: functools.partial(folds.best, "min"),
    max: functools.partial(folds.best, "max"),
    sorted: folds.sorted_,
}
BUILTINS: dict[Any, Callable[..., Any]] = {
    **FOLDS,
    **{function: functools.partial(binary, name) for name, function in OPERATORS.items()},
    abs: functools.partial(unary, "abs"),
    bool: lambda x=False: truth(x),
    complex: _on_traced(complex, math_calls.to_complex, "__complex__"),
    divmod: lambda x, y: (binary("floordiv", x, y), binary("mod", x, y)),
    float: _on_traced(float, math_calls.to_float, "__float__"),
    format: lambda x, spec="": text.field(x, None, spec),
    getattr: _getattr,
    hasattr: lambda x, name: hasattr(example(x), name),
    int: _on_traced(int, functools.partial(math_calls.to_int, int), "__int__"),
    isinstance: _isinstance,
    len: length_of,
    pow: _pow,
    print: text.print_,
    range: range_,
    repr: functools.partial(text.as_text, repr),
    round: _on_traced(round, math_calls.round_, "__round__"),
    setattr: lambda x, name, value: set_attribute(x, name, value, "an object"),
    str: _str,
    type: _type,
    object.__setattr__: lambda x, name, value: set_attribute(x, name, value, "an object", False),
    operator.getitem: item,
    operator.setitem: lambda x, index, value: set_item(x, index, value, "an object"),
    copy.copy: _copy,
    copy.deepcopy: _deepcopy,
    np.array2string: functools.partial(text.later, np.array2string),
    np.array_str: functools.partial(text.later, np.array_str),
    np.shares_memory: lambda *args: np.shares_memory(*mapped(np.asarray, args)),
}
