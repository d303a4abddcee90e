"""The kinds of failure, and `Error`, the value that records which check failed first."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from xlafront._src.base.source import Source, describe
from xlafront._src.core.stage import evaluates_eagerly
from xlafront._src.core.trace import Tracer, concrete_value
from xlafront._src.ops.effects.callbacks import Check, check_p
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.convert import as_array

PASSED = -1  # The code of an `Error` in which no check failed.


class JaxException(Exception):
    """What `Error.get_exception` returns. The subclasses are the categories of checks."""


class FailedCheckError(JaxException):
    """The condition of a `check` was false."""


class NaNError(JaxException):
    """An operation's result held a NaN."""


class DivisionByZeroError(JaxException):
    """A divisor held a zero."""


class OOBError(JaxException):
    """An index was out of bounds."""


class BatchedError(JaxException):
    """The failures in the lanes of a mapped `Error`. `error_mapping` has them by lane."""

    def __init__(self, error_mapping: dict[tuple[int, ...], Exception]) -> None:
        super().__init__(error_mapping)
        self.error_mapping = error_mapping

    def __str__(self) -> str:
        return "\n".join(
            f"at mapped index {', '.join(map(str, lane))}: {error}"
            for lane, error in self.error_mapping.items()
        )


class JaxRuntimeError(ValueError):
    """Raised for a failed check: by `Error.throw`, or by a `check` that nothing has checkified."""


ErrorCategory: TypeAlias = type[JaxException]
user_checks: frozenset[ErrorCategory] = frozenset([FailedCheckError])
nan_checks: frozenset[ErrorCategory] = frozenset([NaNError])
div_checks: frozenset[ErrorCategory] = frozenset([DivisionByZeroError])
index_checks: frozenset[ErrorCategory] = frozenset([OOBError])
float_checks: frozenset[ErrorCategory] = nan_checks | div_checks
automatic_checks: frozenset[ErrorCategory] = float_checks | index_checks
all_checks: frozenset[ErrorCategory] = automatic_checks | user_checks


def _to_raise(failure: Exception) -> JaxRuntimeError:
    error = JaxRuntimeError(str(failure))
    for note in getattr(failure, "__notes__", ()):
        error.add_note(note)
    return error


def new_check(
    category: ErrorCategory, message: Callable[..., str], source: Source, raises: bool = True
) -> Check:
    """A check whose failure is described by `message(*values)`.

    Without `raises`, it does nothing unless it is checkified.
    """

    def make_error(*values: np.ndarray) -> Exception:
        failure = category(message(*values))
        failure.add_note(f"checked at {describe(source)}")
        return failure

    def fail(_: object, *values: np.ndarray) -> tuple[()]:
        if raises:
            raise _to_raise(make_error(*values))
        return ()

    return Check(fail, make_error, source, category)


class Error:
    """Which check of a checkified function failed first, if any did. It is a pytree of arrays.

    Under `vmap` it has an entry for each lane.
    """

    __slots__ = ("_checks", "_code", "_values")

    def __init__(self, checks: Sequence[Check], code: Any, values: Sequence[Sequence[Any]]) -> None:
        """`code` is a position in `checks`. Each check has the `values` that its message shows."""
        self._checks, self._code, self._values = tuple(checks), code, values

    def get_exception(self) -> Exception | None:
        """The failure, whose class is its category, or None. The error must not be traced."""
        advice = "Return the Error from the transformed function, or pass it to check_error."
        codes = concrete_value(as_array(self._code), "Reading an Error", advice)
        failures = {}
        read: Callable[[Any], Any] = lambda x: cast(ConcreteArray, as_array(x))._peek()  # Keys too.
        for lane in map(tuple, np.argwhere(codes != PASSED).tolist()):
            values = [read(x)[(*lane, ...)] for x in self._values[codes[lane]]]
            failures[lane] = self._checks[codes[lane]].make_error(*values)
        return BatchedError(failures) if failures and codes.ndim else failures.get(())

    def get(self) -> str | None:
        """The failure's message, or None. The error must not be traced."""
        failure = self.get_exception()
        return None if failure is None else str(failure)

    def throw(self) -> None:
        """Raise `JaxRuntimeError` if a check failed. See `check_error`."""
        code = as_array(self._code)
        if evaluates_eagerly() and not isinstance(code, Tracer):
            if (failure := self.get_exception()) is not None:
                raise _to_raise(failure)
            return
        for number, (check, values) in enumerate(zip(self._checks, self._values, strict=True)):
            operands = [code == number, *map(as_array, values)]
            check_p.bind(*operands, callback=check, results=(), lanes=code.shape)

    def __repr__(self) -> str:
        is_known = not isinstance(self._code, Tracer) and hasattr(self._code, "__array__")
        return f"Error({self.get() if is_known else self._code})"


tree.register_node(
    Error,
    lambda error: ((error._code, error._values), error._checks),
    lambda checks, children: Error(checks, *children),
)

init_error: Error = Error((), np.int32(PASSED), [])
