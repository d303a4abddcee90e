"""Iterative solvers, for matrices or for linear functions on pytrees."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.linalg.iterative import bicgstab as bicgstab, cg as cg, gmres as gmres

_guard_exports(globals())
