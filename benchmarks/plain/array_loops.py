"""Loops whose steps work on arrays: stencils, a triangular loop and an adaptive solver."""

import numpy as np

from plain.timing import plain_row


def heat(u):
    for _ in range(300):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


def heat_by_hand(xf, u):
    def advance(_, u):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

    return xf.lax.fori_loop(0, 300, advance, u)


def settle(u):
    while np.abs(u[2:] + u[:-2] - 2 * u[1:-1]).max() > 1e-4:
        u[1:-1] = (u[2:] + u[:-2] + 2 * u[1:-1]) / 4
    return u[u > 0].mean()


def settle_by_hand(xf, u):
    is_rough = lambda u: abs(u[2:] + u[:-2] - 2 * u[1:-1]).max() > 1e-4
    smooth = lambda u: u.at[1:-1].set((u[2:] + u[:-2] + 2 * u[1:-1]) / 4)
    u = xf.lax.while_loop(is_rough, smooth, u)
    return u.mean(where=u > 0)


def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - (lower[i, :j] * lower[j, :j]).sum()
            lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]
    return lower


def cholesky_by_hand(xf, a):
    where, columns = xf.numpy.where, xf.numpy.arange(len(a))

    def row(i, lower):
        def entry(j, lower):
            rest = a[i, j] - where(columns < j, lower[i] * lower[j], 0).sum()
            return lower.at[i, j].set(where(i == j, xf.numpy.sqrt(rest), rest / lower[j, j]))

        return xf.lax.fori_loop(0, i + 1, entry, lower)

    return xf.lax.fori_loop(0, len(a), row, xf.numpy.zeros_like(a))


def oscillator(y):
    """Heun's method on the Van der Pol equation, with Euler's as the estimate of the error."""
    slope = lambda y: np.array([y[1], 2 * (1 - y[0] ** 2) * y[1] - y[0]])
    t, h, y = 0.0, 0.01, y.astype(np.float64)
    while t < 30:
        h = min(h, 30.001 - t)
        first = slope(y)
        second = slope(y + h * first)
        error = np.abs(second - first).max() * h / 2
        if error < 1e-4:
            t, y = t + h, y + h * (first + second) / 2
        h *= min(2.0, 0.9 * np.sqrt(1e-4 / (error + 1e-12)))
    return y


def oscillator_by_hand(xf, y):
    np = xf.numpy
    slope = lambda y: np.array([y[1], 2 * (1 - y[0] ** 2) * y[1] - y[0]])

    def attempt(state):
        t, h, y = state
        h = np.minimum(h, 30.001 - t)
        first = slope(y)
        second = slope(y + h * first)
        error = abs(second - first).max() * h / 2
        t = np.where(error < 1e-4, t + h, t)
        y = np.where(error < 1e-4, y + h * (first + second) / 2, y)
        return t, h * np.minimum(2.0, 0.9 * np.sqrt(1e-4 / (error + 1e-12))), y

    return xf.lax.while_loop(lambda state: state[0] < 30, attempt, (0.0, 0.01, y))[2]


def _noise(*shape):
    return (np.random.RandomState(0).randn(*shape).astype(np.float32),)


def _positive_definite():
    (x,) = _noise(200, 200)
    return (x @ x.T / 200 + np.eye(200, dtype=np.float32),)


_start = lambda: (np.float32([2, 0]),)
ROWS = [
    plain_row("heat, 256 x 256", heat, heat_by_hand, lambda: _noise(256, 256), 1),
    plain_row("relaxation, 1,000", settle, settle_by_hand, lambda: _noise(1000), 1, 1e-2),
    plain_row("Cholesky, 200", cholesky, cholesky_by_hand, _positive_definite, 1),
    plain_row("adaptive solver", oscillator, oscillator_by_hand, _start, 1, 1e-2),
]
