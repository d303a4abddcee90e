"""Iterative solvers, for matrices or for linear functions on pytrees."""

from xlafront._src.library.linalg.iterative import bicgstab as bicgstab, cg as cg, gmres as gmres
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
