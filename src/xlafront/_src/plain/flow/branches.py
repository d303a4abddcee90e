"""`if`, and all else that chooses between two blocks."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.source import user_source
from xlafront._src.control.cond import bind_cond
from xlafront._src.core.stage import Closure
from xlafront._src.core.trace import under
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.plain.flow.joining import Join
from xlafront._src.plain.flow.layouts import Filling
from xlafront._src.plain.flow.paths import run, traced
from xlafront._src.plain.flow.predication import predicated
from xlafront._src.plain.flow.signals import (
    NORMAL,
    RETURN,
    Block,
    Outcome,
    goes_on,
    simplified,
    surely,
)
from xlafront._src.plain.flow.tapes import derived
from xlafront._src.plain.state.bounds import assuming
from xlafront._src.plain.state.failures import raised
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import ATOMS, Maybe, load
from xlafront._src.plain.state.session import NO_RESULT, Region, refuse
from xlafront._src.plain.state.values import Scalar, is_traced, raw, wrap
from xlafront._src.values import dtypes
from xlafront._src.values.convert import as_array

Truth = bool | Scalar


def truth(x: Any) -> Truth:
    if type(x) in ATOMS:
        return bool(x)
    x = load(x)
    if not is_traced(x):
        method = users_method(x, "__bool__")
        return bool(x) if method is None else truth(method())
    if type(x) is Scalar and x.is_python and x.value.dtype == dtypes.bool_:
        return x
    value = as_array(raw(x))
    if value.size != 1:
        return bool(np.zeros(value.shape))  # Raises NumPy's error.
    value = value.reshape(()) if value.ndim else value
    test: Truth = derived(wrap(value if value.dtype == dtypes.bool_ else value != 0, True), bool, x)
    if isinstance(test, Scalar) and isinstance(x, Scalar):
        test.implies = x.implies
    return test


def negation(test: Truth) -> Truth:
    if not isinstance(test, Scalar):
        return not test
    opposite: Scalar = derived(Scalar(~test.value, True), operator.not_, test)
    opposite.implies = test.implies[::-1]
    return opposite


def decided(test: Truth, where: str) -> bool:
    if isinstance(test, Scalar):
        refuse(f"A traced value cannot steer {where}.")
    return test


def branch(test: Truth, on_true: Block | None, on_false: Block | None) -> Outcome:
    if not isinstance(test, Scalar):
        block = on_true if test else on_false
        return None if block is None else run(block)
    source, paths, going_on = user_source(), [], []
    for block, facts in zip((on_true, on_false), test.implies[::-1], strict=True):
        with assuming(facts):
            paths.append(path := traced(lambda _, x=block: x and run(x), Region(source)))  # type: ignore[misc]
        if goes_on(path.signal) and not path.has_raised:
            going_on.append(facts + (path.signal.facts if path.signal else ()))
    join, sides = Join(paths), []
    for position, path in enumerate(paths):
        with under(path.trace):
            sides.append(path.trace.close(join.outputs(position, join.slots)))
    signal = join.install(Filling(join.objects, _choose(test, *sides)))
    return signal._replace(facts=going_on[0]) if signal and len(going_on) == 1 else signal


def _choose(test: Scalar, on_true: Closure, on_false: Closure) -> list[Any]:
    # `debug_nans` must not see the side that is not taken.
    results = None if local.settings.watches_values else predicated(test.value, on_true, on_false)
    if results is None:
        results = bind_cond(convert(test.value, dtypes.int32), [on_false, on_true], [])
    return results


def then(signal: Outcome, rest: Block | None) -> Outcome:
    """Run `rest`, unless control has left already."""
    if rest is None or (signal is not None and NORMAL not in signal.kinds):
        return signal
    if signal is None:
        return run(rest)
    left = simplified(signal._replace(kinds=signal.kinds - {NORMAL}))
    test = Scalar(signal.code.value == NORMAL)
    test.implies = (), signal.facts
    return branch(test, rest, lambda: left)


def result(signal: Outcome) -> Any:
    """What a function returns."""
    assert signal is not None and signal.kinds == {RETURN}
    value = signal.value
    is_none = value is NO_RESULT or (type(value) is Maybe and value.value is None)
    return None if is_none else load(value)


def choose(test: Truth, on_true: Callable[[], Any], on_false: Callable[[], Any]) -> Any:
    if not isinstance(test, Scalar):
        return on_true() if test else on_false()
    returning = lambda value: lambda: surely(RETURN, value())
    return result(branch(test, returning(on_true), returning(on_false)))


def _short_circuit(first: Any, second: Callable[[], Any], needs: bool) -> Any:
    """`first`, unless its truth is what the second operand `needs`."""
    test, seen = truth(first), []
    sides = [lambda: seen.append(second()) or seen[0], lambda: first]  # type: ignore[func-returns-value]
    value = choose(test, *sides[:: 1 if needs else -1])
    if seen and all(type(x) is Scalar for x in (test, seen[0], value)) and value is not first:
        facts = test.implies[needs] + seen[0].implies[needs]  # type: ignore[union-attr]
        value = Scalar(value.value, value.is_python, value.bounds)
        value.implies = ((), facts) if needs else (facts, ())
    return value


def both(first: Any, second: Callable[[], Any]) -> Any:
    return _short_circuit(first, second, True)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return _short_circuit(first, second, False)


def check(test: Truth, error: Callable[[], AssertionError]) -> None:
    """`assert`."""

    def throw() -> None:
        raise raised(error())

    branch(test, None, throw)
