"""`if`, and all else that chooses between two blocks."""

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
from xlafront._src.plain.flow.signals import NORMAL, RETURN, Block, Outcome, simplified, surely
from xlafront._src.plain.flow.tapes import derived
from xlafront._src.plain.state.failures import raised
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import ATOMS, load
from xlafront._src.plain.state.session import Region, refuse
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
    value = as_array(raw(x))
    if value.size != 1:
        return bool(np.zeros(value.shape))  # Raises NumPy's error.
    value = value.reshape(()) if value.ndim else value
    return derived(wrap(value if value.dtype == dtypes.bool_ else value != 0, True), bool, x)  # type: ignore[no-any-return]


def negation(test: Truth) -> Truth:
    if isinstance(test, Scalar):
        return derived(Scalar(~test.value, True), lambda x: not x, test)  # type: ignore[no-any-return]
    return not test


def decided(test: Truth, where: str) -> bool:
    if isinstance(test, Scalar):
        refuse(f"A traced value cannot steer {where}.")
    return test


def branch(test: Truth, on_true: Block | None, on_false: Block | None) -> Outcome:
    if not isinstance(test, Scalar):
        block = on_true if test else on_false
        return None if block is None else run(block)
    source = user_source()
    paths = [
        traced(lambda _, block=block: block and run(block), Region(source))  # type: ignore[misc]
        for block in (on_true, on_false)
    ]
    join, sides = Join(paths), []
    for position, path in enumerate(paths):
        with under(path.trace):
            sides.append(path.trace.close(join.outputs(position, join.slots)))
    return join.install(Filling(join.objects, _choose(test, *sides)))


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
    return branch(Scalar(signal.code.value == NORMAL), rest, lambda: left)


def result(signal: Outcome) -> Any:
    """What a function returns."""
    assert signal is not None and signal.kinds == {RETURN}
    return load(signal.value)


def choose(test: Truth, on_true: Callable[[], Any], on_false: Callable[[], Any]) -> Any:
    if not isinstance(test, Scalar):
        return on_true() if test else on_false()
    returning = lambda value: lambda: surely(RETURN, value())
    return result(branch(test, returning(on_true), returning(on_false)))


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(truth(first), second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(truth(first), lambda: first, second)


def check(test: Truth, error: Callable[[], AssertionError]) -> None:
    """`assert`."""

    def throw() -> None:
        raise raised(error())

    branch(test, None, throw)
