"""`is`, `in`, chains of comparisons, and comparisons of tuples and lists."""

import functools
from typing import Any

import numpy as np

from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.flow.branches import Truth, both, choose, negation, truth
from xlafront._src.plain.flow.tapes import derived
from xlafront._src.plain.state.bounds import REFLECTED
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import has_traced, load, resolved
from xlafront._src.plain.state.session import current, refuse
from xlafront._src.plain.state.values import (
    NUMBERS,
    Mutable,
    Scalar,
    bounds_of,
    example,
    identity,
    is_traced,
    memory_of,
    raw,
)


def _is_equal(a: Any, b: Any) -> Truth:
    return (a is b and not is_traced(a)) or truth(ordered("eq", a, b))


def ordered(name: str, a: Any, b: Any) -> Any:
    """`==`, `<` and the like."""
    if type(a) not in (list, tuple) or type(a) is not type(b) or not has_traced((a, b)):
        return binary(name, a, b)
    result = binary(name, len(a), len(b))
    for x, y in reversed(list(zip(a, b, strict=False))):  # The first pair that differs decides.
        decides = lambda x=x, y=y: name == "ne" or (name != "eq" and truth(ordered(name, x, y)))
        result = choose(_is_equal(load(x), load(y)), lambda rest=result: rest, decides)  # type: ignore[misc]
    return result


def extreme(name: str, a: Any, b: Any) -> Any:
    """Python's `min` or `max` of two values. The first wins a tie, or against NaN."""
    result = choose(truth(ordered("lt" if name == "min" else "gt", b, a)), lambda: b, lambda: a)
    if type(result) is Scalar and result is not a and result is not b:
        pick, left, right = {"min": min, "max": max}[name], bounds_of(a), bounds_of(b)
        if left and right:
            result.bounds = pick(left[0], right[0]), pick(left[1], right[1])
        derived(result, pick, a, b)
    return result


def _is_same(a: Any, b: Any) -> Truth:
    for x, y in (a, b), (b, a):
        if isinstance(x, Scalar) and type(y) is bool:
            return type(example(x)) is bool and _is_equal(x, y)
    if id(memory_of(b)) in current().links.get(id(memory_of(a)), ()):
        refuse("Whether these two are the same object depends on a traced value.")
    is_whole = lambda x: type(x) is Mutable and not x.steps and x.ndarray is None
    return a.cell is b.cell if is_whole(a) and is_whole(b) else identity(a) is identity(b)


def _contains(container: Any, x: Any) -> Truth:
    kind = type(container)
    if method := users_method(container, "__contains__"):
        return truth(method(x))
    if kind in (Mutable, np.ndarray) and (is_traced(container) or is_traced(x)):
        return truth(raw(binary("eq", container, x)).any())
    is_sequence, is_listed = kind in (list, tuple), kind in (range, set, frozenset, dict)
    if not ((is_sequence and has_traced((container, x))) or (is_listed and has_traced(x))):
        return x in container
    if isinstance(x, Scalar) and all(isinstance(y, NUMBERS) for y in container):
        return _contains(np.array([*container]), x)
    tests = [_is_equal(load(y), x) for y in container]
    return functools.reduce(functools.partial(binary, "or"), tests, False)


def compare(a: Any, name: str, b: Any, *links: Any) -> Any:
    """`links` has the further operators of a chain, each with a function for its right side."""
    if name in REFLECTED:
        result = ordered(name, a, b)
    else:
        x, y = resolved(a), resolved(b)
        result = _is_same(x, y) if name.startswith("is") else _contains(y, x)
        result = negation(result) if "not" in name else result
    return both(result, lambda: compare(b, links[0], links[1](), *links[2:])) if links else result
