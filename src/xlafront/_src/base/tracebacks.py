"""What an exception shows on its way out: the user's line, and none of the library's frames."""

import contextlib
import re
import sys
from types import TracebackType
from typing import Any, TypeVar

from xlafront._src.base import real_jax
from xlafront._src.base.config import reporting
from xlafront._src.base.errors import JaxprTypeError
from xlafront._src.base.source import PACKAGE_ROOT, Source, describe, text_of, user_source

E = TypeVar("E", bound=BaseException)

# The kinds that the library raises on purpose, with a sentence as their one argument.
_REFUSALS = (TypeError, ValueError, IndexError, NameError, RuntimeError, OverflowError)
_HIDDEN = "(xlafront's frames are hidden; XLAFRONT_TRACEBACK_FILTERING=off shows them.)"
_BACKWARD = "In the backward pass of "


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _is_ours(entry: TracebackType) -> bool:
    return entry.tb_frame.f_code.co_filename.startswith(PACKAGE_ROOT)


def _is_refusal(error: BaseException) -> bool:
    """Whether the message is the library's. That of a user's exception is never changed."""
    sentence = isinstance(error, _REFUSALS) and [*map(type, error.args)] == [str]
    return sentence and all(map(_is_ours, _entries(error)[-1:]))


def _quote(source: Source) -> str:
    text = text_of(source)
    return describe(source) + (f": {text:.100}" if text else "")


def _add_note(error: BaseException, note: str) -> None:
    with contextlib.suppress(AttributeError, TypeError):  # A user's exception may be frozen.
        error.add_note(note)


def with_line(error: E, source: Source | None = None) -> E:
    """End the library's message with the user's line, unless it names one already.

    That is the innermost line that the error has passed, or else `source`, or else the caller's.
    """
    if _is_refusal(error) and not re.search(r":\d+ \(\S+\)", error.args[0]):
        passed = [entry for entry in _entries(error) if not _is_ours(entry)]
        if passed:
            source = passed[-1].tb_frame.f_code, passed[-1].tb_lasti, "", ()
        source = source or user_source()
        if source[0] is not None:
            error.args = (f"{error.args[0]}\nAt {describe(source)}.",)
    return error


def blame_forward_line(error: Exception, source: Source | None) -> None:
    """Say which line's derivative a backward pass was working on."""
    said = _BACKWARD in str((error.args[:1], getattr(error, "__notes__", "")))
    if source is None or source[0] is None or said or isinstance(error, FloatingPointError):
        return
    if _is_refusal(error):
        if not all(map(_is_ours, _entries(error))):  # The error comes from a line of a custom rule.
            with_line(error)
        error.args = (f"{error.args[0]}\n{_BACKWARD}{_quote(source)}",)
    else:
        _add_note(error, _BACKWARD + _quote(source))


def _drop_frames(error: BaseException) -> bool:
    entries, kept = _entries(error), None
    for entry in reversed(entries):
        if not _is_ours(entry):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    BaseException.with_traceback(error, kept)
    return any(map(_is_ours, entries))


def end_at_users_line(error: BaseException) -> None:
    """For an error that the library raised on Python's behalf, whose message has to stay."""
    if passed := [entry for entry in _entries(error) if not _is_ours(entry)]:
        passed[-1].tb_next = None


def tidy(error: BaseException) -> None:
    """Prepare an exception for the user. Follow it with a bare `raise`, which adds no frame."""
    with_line(error)
    mode = reporting("traceback_filtering")
    if mode == "off" or isinstance(error, JaxprTypeError):
        # A `JaxprTypeError` is the library's own fault, so the library's frames matter.
        return
    if error.__cause__ is not None:
        _drop_frames(error.__cause__)
    handled = _entries(error.__context__) if error.__context__ else []
    if handled and all(map(_is_ours, handled)):
        # The library raised and caught the earlier error itself.
        BaseException.__setattr__(error, "__suppress_context__", True)
    announce = mode in ("auto", "remove_frames") and _HIDDEN not in getattr(error, "__notes__", ())
    if _drop_frames(error) and announce:
        _add_note(error, _HIDDEN)


def _meets_real_jax(error: BaseException) -> bool:
    """Whether an error is about one library's array in the hands of the other."""
    text = str(error)
    is_about_types = isinstance(error, (TypeError, AttributeError)) or "JAX type" in text
    clues = "xlafront._src.", "ArrayImpl"
    return is_about_types and real_jax.ADVICE not in text and any(clue in text for clue in clues)


def tidy_uncaught_errors() -> None:
    """Wrap `sys.excepthook`, unless traceback filtering is off.

    Array functions have no handler of their own, since one would slow every call.
    """
    if reporting("traceback_filtering") == "off":
        return
    previous = sys.excepthook

    def hook(kind: Any, error: BaseException, traceback: Any) -> None:
        if real_jax.is_loaded() and _meets_real_jax(error):
            _add_note(error, real_jax.ADVICE)
        if isinstance(error, Exception) and any(map(_is_ours, _entries(error))):
            tidy(error)
            traceback = error.__traceback__
        previous(kind, error, traceback)

    sys.excepthook = hook
