"""Effects that format a message at run time: `debug.print`, `debug.log` and `debug.check`."""

import functools
import logging
import string
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.effects.callbacks import (
    bind_debug,
    host_side,
    is_numeric,
    refuse_partitioned,
)
from xlafront._src.api.trees import as_operands
from xlafront._src.base.errors import CheckError
from xlafront._src.base.source import describe, user_source
from xlafront._src.ops.effects.callbacks import debug_print_p, raise_when
from xlafront._src.ops.reduce.reductions import reduce_or


class _Formatter(string.Formatter):
    """Applies a format spec to each element of an array, where NumPy would refuse it."""

    def format_field(self, value: Any, format_spec: str) -> Any:
        if isinstance(value, np.ndarray) and value.ndim and format_spec:
            each = lambda element: format(element.item(), format_spec)
            return np.array2string(value, formatter={"all": each})
        return format(value, format_spec)


def late_format(fmt: str) -> Callable[..., str]:
    """`fmt.format` for run time, with the print options that NumPy has now."""
    options = np.get_printoptions()

    def apply(values: Sequence[Any], named: dict[str, Any]) -> str:
        try:
            return fmt.format(*values, **named)
        except TypeError:
            return _Formatter().vformat(fmt, values, named)

    def fill_in(*values: Any, **named: Any) -> str:
        if np.get_printoptions() == options:  # Setting them takes longer than all the rest.
            return apply(values, named)
        with np.printoptions(**options):
            return apply(values, named)

    return fill_in


def is_formatted_late(leaf: Any) -> bool:
    """Python numbers are printed as written, not as their 32-bit roundings."""
    return not isinstance(leaf, (int, float, complex)) and is_numeric(leaf)


def _check_format(who: str, fmt: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    advice = 'Pass a plain string and then the values, as in ("x = {x}", x=x).'
    if not isinstance(fmt, str):
        raise TypeError(f"{who} takes a format string, got {type(fmt).__name__}. {advice}")
    if "Traced<" in fmt:
        raise ValueError(f"{who} got an f-string, which was formatted while tracing. {advice}")
    used: set[int | str] = set()

    class Probe(string.Formatter):
        def get_field(self, field_name: str, *_: Any) -> Any:
            first = field_name.replace("[", ".").partition(".")[0]
            used.add(int(first) if first.isdigit() else first)
            return "", first

        def format_field(self, value: Any, format_spec: str) -> Any:
            return ""

    Probe().format(fmt)
    given = {*range(len(args)), *kwargs}
    if used - given:
        raise ValueError(f"{who}: {fmt!r} refers to {used - given}, which was not passed.")
    if given - used:
        raise ValueError(f"{who}: {fmt!r} does not use the arguments {given - used}. {advice}")


def _printer(who: str, write: Callable[[str], Any], doc: str) -> Callable[..., Any]:
    def formatted(
        fmt: str | None = None,
        *args: Any,
        ordered: bool = False,
        partitioned: bool = False,
        skip_format_check: bool = False,
        **kwargs: Any,
    ) -> Any:
        refuse_partitioned(partitioned)
        if fmt is None:
            return functools.partial(formatted, skip_format_check=skip_format_check)
        if not skip_format_check:
            _check_format(who, fmt, args, kwargs)

        fill_in = late_format(fmt)
        show = lambda *values, **named: write(fill_in(*values, **named))
        bind_debug(debug_print_p, show, repr(fmt), (args, kwargs), is_formatted_late)
        return None

    formatted.__doc__ = doc
    return formatted


debug_print = _printer(
    "debug.print",
    lambda text: sys.stdout.write(text + "\n"),
    """Print `fmt.format(*args, **kwargs)` at run time.

    The lines are those of the plain Python program, in its order, under every transformation.

    Args:
        fmt: a format string that uses every argument. An f-string with a traced value is refused.
        *args, **kwargs: the values for its fields. A spec such as `{:.2f}` formats each element.
        ordered: has no effect, as the lines are always ordered.
        partitioned: must be False.
        skip_format_check: do not check `fmt` against the arguments while tracing.

    Returns:
        None. Without `fmt`, a function that takes it and the values.

    Example:
        >>> @xf.jit
        ... def f(x):
        ...     xf.debug.print("x = {x:.1f}", x=x)
        >>> f(xnp.array([0.25, 3.0]))
        x = [0.2 3.0]
    """,
)
debug_log = _printer(
    "debug.log",
    lambda text: logging.getLogger("xlafront.debug").info("%s", text),
    """Like `debug.print`, to the logger `xlafront.debug` at level INFO.

    Args:
        fmt, *args, **kwargs, ordered, partitioned, skip_format_check: as for `debug.print`.

    Returns:
        None. Without `fmt`, a function that takes it and the values.
    """,
)


def debug_check(pred: Any, fmt: str, /, *args: Any, **kwargs: Any) -> None:
    """Raise `CheckError(fmt.format(*args, **kwargs))` at run time, unless all of `pred` is true.

    It is an effect, like `debug.print`. On one device, a check that passes never calls the host.

    Args:
        pred: a boolean scalar or array.
        fmt: the message, a format string as for `debug.print`.
        *args, **kwargs: the values for its fields.

    Example:
        >>> @xf.jit
        ... def root(x):
        ...     xf.debug.check(x >= 0, "{x} is negative", x=x)
        ...     return xnp.sqrt(x)
        >>> try:
        ...     root(-1.0)
        ... except xf.errors.CheckError as error:
        ...     print(str(error).splitlines()[0])
        -1.0 is negative
    """
    _check_format("debug.check", fmt, args, kwargs)
    (holds,) = as_operands([pred], lambda _: "The condition of debug.check", refs=False)
    if holds.aval.kind != "b":
        raise TypeError(f"The condition of debug.check must be boolean, got {holds.aval}.")
    source = user_source()
    fill_in = late_format(fmt)

    def error(*values: Any, **named: Any) -> CheckError:
        return CheckError(f"{fill_in(*values, **named)}\n  checked at {describe(source)}")

    make_error, operands = host_side(error, (args, kwargs), is_formatted_late)
    raise_when(reduce_or(~holds, range(holds.ndim)), make_error, *operands)
