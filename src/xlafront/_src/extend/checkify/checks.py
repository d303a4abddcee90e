"""The checks that users write."""

from typing import Any

from xlafront._src.api.effects.callbacks import host_side
from xlafront._src.api.effects.printing import is_formatted_late, late_format
from xlafront._src.api.trees import as_operands
from xlafront._src.base.source import user_source
from xlafront._src.extend.checkify.errors import Error, FailedCheckError, new_check
from xlafront._src.ops.effects.callbacks import check_p
from xlafront._src.values.array import ArrayLike


def check(
    pred: ArrayLike, msg: str, *fmt_args: Any, debug: bool = False, **fmt_kwargs: Any
) -> None:
    """Assert that `pred` is true, at run time.

    Under `checkify` a failure goes into the `Error`. Anywhere else, even under `jit`, it raises
    `JaxRuntimeError`.

    Args:
        pred: a boolean scalar.
        msg: the message, a format string.
        *fmt_args, **fmt_kwargs: the values for its fields.
        debug: do nothing unless under `checkify`.
    """
    (holds,) = as_operands([pred], lambda _: "The condition of check", refs=False)
    if holds.aval.kind != "b" or holds.ndim:
        raise TypeError(
            f"check takes a scalar pred that is boolean, got {holds.aval}. Reduce it with all()."
        )
    if not isinstance(msg, str):
        raise TypeError(f"The message of check must be a string, got {type(msg).__name__}.")
    fill_in = late_format(msg)
    text = lambda *args, **kwargs: f"{fill_in(*args, **kwargs)} (`check` failed)"
    message, operands = host_side(text, (fmt_args, fmt_kwargs), is_formatted_late)
    callback = new_check(FailedCheckError, message, user_source(), raises=not debug)
    check_p.bind(~holds, *operands, callback=callback, results=(), lanes=())


def debug_check(pred: ArrayLike, msg: str, *fmt_args: Any, **fmt_kwargs: Any) -> None:
    """A `check` that does nothing unless it is under `checkify`.

    Args:
        pred, msg, *fmt_args, **fmt_kwargs: as for `check`.
    """
    check(pred, msg, *fmt_args, debug=True, **fmt_kwargs)


def check_error(error: Error) -> None:
    """Turn an `Error` back into a check, which raises, or goes into an enclosing `checkify`'s.

    Args:
        error: what a checkified function returned. It may be traced, or mapped.
    """
    if not isinstance(error, Error):
        raise TypeError(f"check_error takes an Error as argument, got {type(error).__name__}.")
    error.throw()
