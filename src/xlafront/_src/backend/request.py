"""What a user can ask of a compilation."""

import dataclasses
from typing import Any

Overrides = tuple[tuple[str, Any], ...]


@dataclasses.dataclass(frozen=True)
class Request:
    """How the user asked for a program to be compiled. Empty tuples leave everything open.

    Attributes:
        donated: the positions of the inputs whose buffers may be reused.
        in_shardings, out_shardings: a sharding or None per input and output.
        options: XLA's compiler options, as (name, value) pairs.
    """

    name: str
    donated: tuple[int, ...] = ()
    in_shardings: tuple[Any, ...] = ()
    out_shardings: tuple[Any, ...] = ()
    options: Overrides = ()
