"""What a loop can run over by number: ranges, arrays, lists, and `zip` and the like of those."""

import builtins
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.comparisons import extreme
from xlafront._src.plain.calls.containers import item
from xlafront._src.plain.state.failures import fail
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import load, resolved
from xlafront._src.plain.state.session import new, refuse
from xlafront._src.plain.state.values import (
    Mutable,
    Scalar,
    bounds_of,
    example,
    is_traced,
    kind_of,
    raw,
    wrap,
)
from xlafront._src.values.array import Array

add, subtract, multiply = (functools.partial(binary, name) for name in ("add", "sub", "mul"))


class Steps:
    """`item(0)`, `item(1)` and so on. The length is asked for anew, since a list may change.

    Attributes:
        length: gives an integer, which may be traced, or None for no end.
        is_traced: the items are.
    """

    def __init__(
        self, length: Callable[[], Any], item: Callable[[Any], Any], is_traced: bool = False
    ) -> None:
        self.length, self.item, self.is_traced = length, item, is_traced

    def __iter__(self) -> Iterator[Any]:
        for number in itertools.count():
            length = self.length()
            if isinstance(length, Scalar):
                refuse("Only a `for` statement can run over a traced number of elements.")
            if length is not None and number >= length:
                return
            yield self.item(number)


class _Range(NamedTuple):
    start: Any
    stop: Any
    step: Any

    def item(self, number: Any) -> Any:
        is_unit = type(self.step) is int and abs(self.step) == 1
        offset = number if is_unit else multiply(number, self.step)
        if type(self.start) is int and self.start == 0 and not (is_unit and self.step < 0):
            x = offset
        else:
            x = (subtract if is_unit and self.step < 0 else add)(self.start, offset)
        if not isinstance(x, Scalar):
            return x
        found = Scalar(x.value, True, x.bounds)  # It lies between two integers that fit.
        found.taped = x.taped
        start, stop, step = map(bounds_of, self)
        if start and stop and step and (step[0] > 0 or step[1] < 0):
            low, high = (start[0], stop[1] - 1) if step[0] > 0 else (stop[0] + 1, start[1])
            found.bounds = low, max(low, high)
        return found

    def length(self) -> Any:
        if not any(isinstance(x, Scalar) for x in self):
            return len(range(*self))
        if type(self.step) is int and abs(self.step) == 1:
            count = subtract(*((self.stop, self.start) if self.step > 0 else self[:2]))
        else:
            count = subtract(0, binary("floordiv", subtract(self.start, self.stop), self.step))
        return extreme("max", Scalar(count.value, True, count.bounds), 0)


def _integer(x: Any) -> Any:
    if not is_traced(x := load(x)):
        return range(x).stop
    if kind_of(x) not in "iub" or np.ndim(raw(x)):
        raise TypeError(f"range takes integers, not {x!r}.")
    return x if type(x) is Scalar and x.is_python else wrap(raw(x) + 0, True, bounds_of(x))


def range_(*args: Any) -> range | Steps:
    args = tuple(map(_integer, args))
    if not any(isinstance(x, Scalar) for x in args):
        return range(*args)
    found = _Range(0, args[0], 1) if len(args) == 1 else _Range(*(*args, 1)[:3])
    error = lambda: ValueError("range() arg 3 must not be zero")
    fail(ValueError, raw(binary("eq", found.step, 0)), error)
    length = found.length()
    return Steps(lambda: length, found.item)


def length_of(x: Any) -> Any:
    """`len`."""
    x = resolved(x)
    if type(x) is Steps:
        return x.length()
    if type(x) is Mutable or type(x) is Selected:
        value = raw(x)
        if type(value) is Selected and (extent := value.extents[0]) is not None:
            return wrap(extent.count, True, (0, len(extent)))
        return len(value)
    if isinstance(x, Scalar):
        raise TypeError("A number has no len().")
    method = users_method(x, "__len__")
    return len(x) if method is None else method()


def steps_of(x: Any) -> Steps | None:
    kind = type(x)
    if kind is Steps:
        return x  # type: ignore[no-any-return]
    if kind is range:
        length = len(x)
        at = lambda k: x[k] if type(k) is int else _Range(x.start, x.stop, x.step).item(k)
        return Steps(lambda: length, at)
    if kind in (list, tuple):
        return Steps(lambda: len(x), functools.partial(item, x))
    if kind in (np.ndarray, Mutable, Selected) or isinstance(x, Array):
        length = length_of(x)
        return Steps(lambda: length, functools.partial(item, x), is_traced(x))
    return None


def iterate(x: Any) -> Iterator[Any]:
    """`iter`. The elements of an array are read when their turn comes."""
    x = load(x)
    if type(x) in (np.ndarray, Mutable) and x.ndim:
        return new(iter(steps_of(x)))  # type: ignore[arg-type]
    method = users_method(x, "__iter__")
    return new(iter(x) if method is None else method())


def _shortest(parts: list[Steps]) -> Any:
    lengths = [length for part in parts if (length := part.length()) is not None]
    return functools.reduce(functools.partial(extreme, "min"), lengths) if lengths else None


def _zip(*parts: Steps, strict: bool = False) -> Steps | None:
    lengths = [part.length() for part in parts]
    if strict and not all(type(n) is int and n == lengths[0] for n in lengths):
        return None
    at = lambda k: tuple([part.item(k) for part in parts])
    return Steps(lambda: _shortest([*parts]), at, any(part.is_traced for part in parts))


def _count(start: Any = 0, step: Any = 1) -> Steps:
    return Steps(lambda: None, lambda k: add(start, multiply(k, step) if step != 1 else k))


def _reversed(part: Steps) -> Steps:
    length = part.length()
    last = subtract(length, 1)
    bounds = bounds_of(last)

    def at(k: Any) -> Any:
        position = subtract(last, k)
        if isinstance(position, Scalar):
            position = Scalar(position.value, True, bounds and (0, max(0, bounds[1])))
        return part.item(position)

    return Steps(lambda: length, at, part.is_traced)


def _product(*parts: Steps, repeat: int = 1) -> Steps | None:
    parts *= repeat
    lengths = [part.length() for part in parts]
    if not all(type(n) is int for n in lengths):
        return None

    def at(k: Any) -> tuple[Any, ...]:
        strides = [math.prod(lengths[i + 1 :]) for i in range(len(parts))]
        triples = zip(parts, strides, lengths, strict=True)
        return tuple([p.item(binary("mod", binary("floordiv", k, s), n)) for p, s, n in triples])

    return Steps(lambda: math.prod(lengths), at)


def counted(function: Any, /, *args: Any, **kwargs: Any) -> Steps | None:
    """The steps of a call in the head of a loop, if it is of a known kind."""
    if function is itertools.count:
        return _count(*args, **kwargs)
    if function is np.ndenumerate:
        positions = counted(np.ndindex, example(args[0]).shape)
        at = lambda k: (index := positions.item(k), item(args[0], index))  # type: ignore[union-attr]
        return positions and Steps(positions.length, at, is_traced(args[0]))
    if function is np.ndindex:
        sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        function, args = itertools.product, tuple(map(range_, sizes))
    start = args[1:] if function is builtins.enumerate else ()
    parts: list[Any] = [steps_of(load(x)) for x in args[: len(args) - len(start)]]
    if not parts or None in parts:
        return None
    if function is builtins.enumerate:
        return _zip(_count(*start, **kwargs), *parts)
    if function is itertools.product:  # It would take copies of anything but ranges.
        return _product(*parts, **kwargs) if all(type(x) is range for x in args) else None
    if function is builtins.reversed:
        return _reversed(*parts)
    return _zip(*parts, **kwargs) if function is builtins.zip else None
