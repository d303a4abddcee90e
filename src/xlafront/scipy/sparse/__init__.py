"""Solvers that need only the action of a matrix."""

from xlafront.scipy.sparse import linalg as linalg
