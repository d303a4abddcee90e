"""`debug_indices`: runtime checks of the indices that users give."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from xlafront._src.base.source import PACKAGE_ROOT, describe, text_of, user_source
from xlafront._src.ops.callbacks import raise_when
from xlafront._src.ops.reductions import reduce_or
from xlafront._src.values.array import Array

_FORWARDERS = ("methods.py", "refs.py")  # They pass a user's index on as it is.


def _given_by_user() -> bool:
    """Whether the user called the function that is checking: the library clamps on purpose."""
    frame: Any = sys._getframe(2)
    own = frame.f_code.co_filename
    while frame is not None and (file := frame.f_code.co_filename).startswith(PACKAGE_ROOT):
        if file != own and os.path.basename(file) not in _FORWARDERS:
            return False
        frame = frame.f_back
    return True


def check_indices(what: str, entries: Iterable[tuple[Array, int, int, int, bool]]) -> None:
    """Raise `IndexError` at run time for an index out of range.

    Each entry has the indices, their axis, its size, the size of the window at each index, and
    whether negative indices have been wrapped.
    """
    if _given_by_user():
        for entry in entries:
            _check(what, *entry)


def _check(what: str, indices: Array, axis: int, size: int, window: int, wrapped: bool) -> None:
    source = user_source()
    outside = lambda i: (i < 0) | (i > size - window)

    def error(values: np.ndarray) -> IndexError:
        position = np.argwhere(outside(values))[0].tolist()
        index = int(values[tuple(position)])
        index -= size * (wrapped and index < 0)
        subject = f"index {index}" if window == 1 else f"a window of {window} at index {index}"
        lines = [
            f"{subject} is out of bounds for axis {axis} with size {size}, in {what} at "
            f"{describe(source)}",
            *[f"    {text}" for text in [text_of(source)] if text],
            *[f"  at position {position} of the indices"] * bool(position),
        ]
        return IndexError("\n".join(lines))

    raise_when(reduce_or(outside(indices), range(indices.ndim)), error, indices)
