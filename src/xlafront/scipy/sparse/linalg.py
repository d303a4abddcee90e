"""Iterative solvers, for matrices or for linear functions on pytrees."""

from xlafront._src.linalg.iterative import bicgstab, cg, gmres
