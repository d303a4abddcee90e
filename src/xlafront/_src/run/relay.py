"""Small operations between large ones, as the addition in `x / (x.sum() + 1)`.

NumPy would have to wait for the sum, while XLA's threads fall asleep, and then upload its result.
So the first few operations on what has been reduced from a large array are left to XLA.
"""

import weakref
from collections.abc import Sequence
from typing import Any

from xlafront._src.runtime import xla

STEPS_ON_XLA = 3  # After so many in a row, it is a small computation of its own.
CALLS_BEFORE_RELAY = 2  # What runs only once or twice is not worth a compilation.

# By the `id` of a live buffer: how many more steps XLA takes from it, and what removes the entry.
marks: dict[int, tuple[int, "weakref.ref[xla.Buffer]"]] = {}


def mark(result: Any, steps: int) -> Any:
    """Note that XLA should take this many more steps from an array that it is computing."""
    if steps and result._host is None:
        key, entries = id(result._buffer), marks
        entries[key] = steps, weakref.ref(result._buffer, lambda _: entries.pop(key, None))
    return result


def steps_left(args: Sequence[Any]) -> int:
    """Zero unless an operand has been marked, and nobody has read it since."""
    return max([marks.get(id(x._buffer), (0,))[0] for x in args if x._host is None], default=0)
