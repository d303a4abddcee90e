import interpax
import jax
import numpy as np

from workloads import data

KNOTS, POINTS = np.linspace(0, 1, 6), np.linspace(0.05, 0.9, 4)


def splines_and_their_gradients():
    curve = lambda y: interpax.interp1d(POINTS, KNOTS, y, method="cubic2")
    surface = interpax.interp2d(POINTS, POINTS[::-1], KNOTS, KNOTS, data(6, 6))
    return jax.jit(jax.jacrev(curve))(data(6)), surface
