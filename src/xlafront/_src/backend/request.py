"""What a user can ask of a compilation."""

import dataclasses
import enum
from typing import Any

Overrides = tuple[tuple[str, Any], ...]


class CompilerEffortLevel(enum.Enum):
    """How hard XLA tries: a value for `optimization_level` or `memory_fitting_level`.

    Give those two among the `compiler_options` of `jit`, as a member or as its name.
    """

    UNKNOWN = 0
    O0 = 9
    O1 = 19
    O2 = 29
    O3 = 39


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
    in_layouts: tuple[Any, ...] = ()
    out_layouts: tuple[Any, ...] = ()
