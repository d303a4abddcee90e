"""Fit the damping of a van der Pol oscillator through an adaptive solver: a plain while_loop."""

import argparse
from collections.abc import Callable
from typing import Any

import xlafront as xf
import xlafront.numpy as xnp

TRUE_DAMPING, TOLERANCE = 1.5, 1e-5
TIMES = xnp.linspace(0.5, 4.0, 8)


def solve(slope: Callable[[Any], Any], y: Any, end: Any) -> Any:
    """The Bogacki-Shampine 3(2) method. Nothing bounds its number of steps."""

    def attempt(state: Any) -> Any:
        t, y, dt = state
        dt = xnp.minimum(dt, end - t)
        k1 = slope(y)
        k2 = slope(y + dt * k1 / 2)
        k3 = slope(y + dt * k2 * 3 / 4)
        new = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
        error = dt * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(new)) / 72
        # The step size is a choice of the solver, not a part of the solution.
        ratio = xf.lax.stop_gradient(xnp.abs(error).max() / TOLERANCE)
        accept = ratio <= 1
        next_dt = dt * xnp.clip(0.9 * ratio ** (-1 / 3), 0.2, 5)
        return xnp.where(accept, t + dt, t), xnp.where(accept, new, y), next_dt

    return xf.lax.while_loop(lambda state: state[0] < end, attempt, (0.0, y, 0.01))[1]


def trajectory(damping: Any) -> Any:
    slope = lambda y: xnp.stack([y[1], damping * (1 - y[0] ** 2) * y[1] - y[0]])
    return xf.vmap(lambda end: solve(slope, xnp.array([2.0, 0.0]), end))(TIMES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    observed = trajectory(TRUE_DAMPING)
    misfit = xf.jit(xf.value_and_grad(lambda d: xnp.mean((trajectory(d) - observed) ** 2)))
    damping = xnp.float32(0.5)
    for step in range(parser.parse_args().steps):
        loss, gradient = misfit(damping)
        if step % 10 == 0:
            print(f"step {step:3d}  damping {damping:.4f}  loss {loss:.2e}")
        damping -= 0.3 * gradient
    print(f"fitted damping {damping:.4f} (true {TRUE_DAMPING})")


if __name__ == "__main__":
    main()
