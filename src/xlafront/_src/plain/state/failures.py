"""Errors that happen at run time.

A call to the host inside a loop would make the loop many times slower, even if it never happens.
So the program only keeps the number of the first error, and the values for its message. Loops stop
and prints are silent once there is one, and it is raised at the end.
"""

import ast
import collections
import contextlib
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from xlafront._src.base.errors import JAXIndexError, JAXTypeError
from xlafront._src.base.source import Source, describe, line_of, user_source
from xlafront._src.ops.effects.callbacks import Callback, check_p
from xlafront._src.ops.pointwise.elementwise import select, stop_gradient_p
from xlafront._src.plain.state.session import current, entry, refuse
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

REFUSALS = (JAXTypeError, JAXIndexError)


def is_refusal(error: BaseException | None) -> bool:
    """Whether it comes from tracing. A selection that needs its size raises an `IndexError`."""
    return isinstance(error, REFUSALS) or (type(error) is IndexError and hasattr(error, "retry"))


class NoWayOut(BaseException):
    """Every path through a branch has raised, so nothing after it runs."""


class _Error(NamedTuple):
    make: Callable[..., BaseException]
    slots: Sequence[Hashable]
    source: Source


def _raise_at(error: BaseException, source: Source) -> NoReturn:
    """Raise from a frame that a traceback shows as the user's line."""
    if source[0] is None:
        raise error
    module = ast.increment_lineno(ast.parse("raise error"), line_of(source) - 1)
    for node in ast.walk(module):
        vars(node).update(col_offset=-1, end_col_offset=-1)
    code = compile(module, source[0].co_filename, "exec").replace(co_name=source[0].co_name)
    exec(code, {"error": error.with_traceback(None)})
    raise error


def _is_handled(kind: type[BaseException]) -> bool:
    return any(issubclass(kind, kinds()) for kinds in current().handlers)


def fail(
    kind: type[BaseException],
    failed: Any,
    make: Callable[..., BaseException],
    *operands: Any,
    source: Source | None = None,
) -> None:
    """Raise `make(*values of the operands)`, which is of this `kind`, if `failed` is true."""
    session, failed, values = current(), as_array(failed), [*map(as_array, operands)]
    known = failed._known()
    if known is not None and not known:
        return
    if known is not None and all(x._known() is not None for x in values) and source is None:
        raise make(*[x._known() for x in values])
    source = source or user_source()
    if _is_handled(kind):
        refuse(
            f"Whether {kind.__name__} is raised at {describe(source)} depends on a traced value, "
            "so no `try` or `with` can act on it. Test for the condition with `if` instead."
        )
    state = session.failure
    is_first = failed if (well := is_well()) is None else failed & well
    seen: collections.Counter[Hashable] = collections.Counter()
    slots = []
    for x in values:  # All errors share the slots, so that a loop's state settles.
        seen[x.dtype, x.shape] += 1
        slots.append(slot := (x.dtype, x.shape, seen[x.dtype, x.shape]))
        old = state.setdefault(slot, as_array(np.zeros(x.shape, x.dtype)))
        x = stop_gradient_p.bind(x) if x.aval.kind in "fc" else x
        session.write(entry(state, slot, "an error"), select(is_first, x, old))
    session.errors.append(_Error(make, slots, source))
    code = select(is_first, len(session.errors), state["code"])
    session.write(entry(state, "code", "an error"), code)


def require(failed: Array, make: Callable[..., Exception], *operands: Array) -> None:
    """`fail`, as selections call it."""
    fail(type(make(*[0] * len(operands))), failed, make, *operands)


def is_well() -> Array | None:
    """Whether no error has happened so far. None if there cannot have been one."""
    code = current().failure["code"]
    return code == 0 if isinstance(code, Array) else None


def flush() -> None:
    """Raise the error now, if there is one."""
    session = current()
    if (well := is_well()) is None:
        return
    errors, slots = session.errors, list(session.failure)

    def throw(_: Any, *values: np.ndarray) -> NoReturn:
        state = dict(zip(slots, values, strict=True))
        error = errors[state["code"] - 1]
        _raise_at(error.make(*[state[slot] for slot in error.slots]), error.source)

    callback = Callback(throw, "traceable")
    check_p.bind(~well, *session.failure.values(), callback=callback, results=(), lanes=())
    session.write(entry(session.failure, "code", "an error"), 0)


@contextlib.contextmanager
def handling(kinds: Callable[[], Any]) -> Iterator[None]:
    """Around the body of a `try`."""
    handlers = current().handlers
    handlers.append(kinds)
    try:
        yield
    finally:
        handlers.pop()


def caught() -> None:
    """At the start of an `except`. It must not hide a refusal: Python would not have raised."""
    if is_refusal(sys.exception()) or isinstance(sys.exception(), NoWayOut):
        raise


def raised(error: Any) -> Any:
    """The operand of a `raise`."""
    error = error() if isinstance(error, type) else error
    current().last_raised = error
    return error


def is_the_programs(error: BaseException) -> bool:
    """Whether Python would raise it too, on this path. The others may come from tracing."""
    if is_refusal(error):
        return False
    is_usual = isinstance(error, (ArithmeticError, LookupError, ValueError, NameError, SystemExit))
    return error is current().last_raised or (is_usual and not isinstance(error, OverflowError))
