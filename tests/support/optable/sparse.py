"""Sparse arrays, against dense ones, and `odeint`."""

import numpy as np

from support.optable import Op
from xlafront.experimental import sparse
from xlafront.experimental.ode import odeint

ROWS, COLUMNS, STARTS = np.int32([0, 0, 2, 2]), np.int32([1, 3, 0, 1]), np.int32([0, 2, 2, 4])
TIMES = np.float32([0, 0.5, 1])
SHAPES = [[(4,), (4, 2)], [(4,), (4,)]]


def bcoo(data):
    return sparse.BCOO((data, np.stack([ROWS, COLUMNS], 1)), shape=(3, 4))


def bcsr(data):
    return sparse.BCSR((data, COLUMNS, STARTS), shape=(3, 4))


def dense(data):
    matrix = np.zeros((3, 4), data.dtype)
    matrix[ROWS, COLUMNS] = data
    return matrix


def product(make):
    return lambda data, x: make(data) @ x


OPS = [
    Op("sparse.BCOO @", product(bcoo), product(dense), SHAPES, ("float32",), order=1),
    Op("sparse.BCSR @", product(bcsr), product(dense), SHAPES, ("float32",), order=1),
    Op("ode.odeint", lambda y: odeint(lambda y, _: -y, y, TIMES),
       lambda y: np.outer(np.exp(-TIMES), y), [[(2,)]], ("float32",), order=0, tolerance=5),
]  # fmt: skip
