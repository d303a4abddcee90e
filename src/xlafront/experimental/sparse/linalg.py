"""Solvers for sparse matrices."""

from xlafront._src.extend.sparse.linalg import (
    lobpcg_standard as lobpcg_standard,
    spsolve as spsolve,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
