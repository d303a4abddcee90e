"""Iterative solvers, for matrices or for linear functions on pytrees."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.linalg.iterative import bicgstab, cg, gmres

_guard_exports(globals())
