"""Minimization by quasi-Newton methods."""

from xlafront._src.library.scipy.optimize import (
    OptimizeResults as OptimizeResults,
    minimize as minimize,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
