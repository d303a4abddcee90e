"""`debug_indices`: runtime checks of the indices that users give."""

from collections.abc import Iterable

import numpy as np

from xlafront._src.base.source import describe, text_of, user_source
from xlafront._src.base.strictness import as_rule, judges
from xlafront._src.ops.effects.callbacks import raise_when
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.values.array import Array


def check_indices(what: str, entries: Iterable[tuple[Array, int, int, int, bool]]) -> None:
    """Raise `IndexError` at run time for an index out of range.

    Each entry has the indices, their axis, its size, the size of the window at each index, and
    whether negative indices have been wrapped. Only the user's are checked: the library clamps on
    purpose.
    """
    if judges(what):
        for entry in entries:
            _check(what, *entry)


@as_rule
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
