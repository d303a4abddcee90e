"""Where `debug_nans` and `debug_infs` plug in.

Plans and executables are cached by settings, so they are wrapped as they are made, and a call with
the switches off never comes here. The debug layer fills in both functions.
"""

from collections.abc import Callable
from typing import Any

# `operation(primitive, plan)`: an eager plan that also checks its results.
operation: Callable[..., Any]
# `program(jaxpr, forms, request)`: a function of the operands, in place of the executable.
program: Callable[..., Any]
