"""Gradients of long loops: run time, compile time and memory, beside JAX's scan and Equinox.

JAX cannot differentiate a while loop, so for the ODE it scans over a bound on the steps. xlafront
and Equinox keep the same number of checkpoints.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Result, Row, best_time, fingerprint, peak_bytes, time_compiled

STEPS, BOUND, CHECKPOINTS = 10_000, 2048, 32


def simulation(xf: Any, library: str) -> tuple[Callable[..., Any], Any]:
    """A ring of 1,000 coupled pendulums."""
    xnp = xf.numpy

    def loss(stiffness: Any) -> Any:
        def step(state: Any, _: Any) -> Any:
            x, v = state
            pull = stiffness * (xnp.roll(x, 1) + xnp.roll(x, -1) - 2 * x)
            v = 0.9995 * v + 1e-3 * (pull - xnp.sin(x))
            return (x + 1e-3 * v, v), None

        start = xnp.sin(xnp.arange(1000.0)), xnp.zeros(1000)
        scan = xf.lax.scan
        if library == "xlafront":
            scan = functools.partial(scan, checkpoints=CHECKPOINTS)
        elif library == "Equinox":
            import equinox.internal as eqxi

            scan = functools.partial(eqxi.scan, kind="checkpointed", checkpoints=CHECKPOINTS)
        return (scan(step, start, None, length=STEPS)[0][0] ** 2).sum()

    return loss, np.float32(2)


def ode(xf: Any, library: str) -> tuple[Callable[..., Any], Any]:
    """Adaptive Heun steps on a small neural ODE."""
    xnp, end = xf.numpy, 10.0

    def loss(w: Any) -> Any:
        slope = lambda y: xnp.tanh(y @ w) - 0.3 * y

        def attempt(state: Any) -> Any:
            t, y, dt = state
            dt = xnp.minimum(dt, end - t)
            k1 = slope(y)
            k2 = slope(y + dt * k1)
            ratio = xf.lax.stop_gradient(xnp.abs(dt * (k2 - k1) / 2).max() / 3e-5)
            y = xnp.where(ratio <= 1, y + dt * (k1 + k2) / 2, y)
            return xnp.where(ratio <= 1, t + dt, t), y, dt * xnp.clip(0.9 * ratio**-0.5, 0.2, 5)

        running = lambda state: state[0] < end
        start = xnp.float32(0), xnp.cos(xnp.arange(512.0)).reshape(16, 32), xnp.float32(0.01)
        if library == "xlafront":
            final = xf.lax.while_loop(running, attempt, start, checkpoints=CHECKPOINTS)
        elif library == "Equinox":
            import equinox.internal as eqxi

            options = {"kind": "checkpointed", "checkpoints": CHECKPOINTS, "max_steps": BOUND}
            final = eqxi.while_loop(running, attempt, start, **options)
        else:
            step = lambda s, _: (xf.lax.cond(running(s), attempt, lambda s: s, s), None)
            final = xf.lax.scan(step, start, length=BOUND)[0]
        return (final[1] ** 2).mean()

    return loss, (np.random.RandomState(0).randn(32, 32) / 8).astype(np.float32)


def gradient(model: Any, compiling: bool, xf: Any, library: str | None = None) -> Result:
    loss, parameter = model(xf, library or xf.__name__)
    xf.jit(lambda x: x + 1)(parameter).block_until_ready()
    start = time.perf_counter()
    compiled = xf.jit(xf.grad(loss)).lower(parameter).compile()
    seconds = time.perf_counter() - start
    call = lambda: compiled(parameter).block_until_ready()
    return Result(
        seconds if compiling else best_time(call), fingerprint(xf, call()), peak_bytes(compiled)
    )


def with_equinox(model: Any, compiling: bool) -> Result:
    import equinox.internal  # noqa: F401 (not part of the time)
    import jax

    return gradient(model, compiling, jax, "Equinox")


def masked_attention(xf: Any) -> Result:
    xnp, rng = xf.numpy, np.random.RandomState(0)

    def loss(q: Any, k: Any, v: Any) -> Any:
        scores = xnp.where(xnp.tri(256, dtype=bool), q @ k.mT / 8, -1e9)
        return (xf.nn.relu(xf.nn.softmax(scores) @ v) ** 2).mean()

    return time_compiled(xf, xf.grad(loss, (0, 1, 2)), *rng.randn(3, 16, 256, 64).astype("f4"))


ROWS = [
    Row(
        f"{name}, {'to compile' if compiling else 'to run'}",
        functools.partial(gradient, model, compiling),
        peers={"Equinox": functools.partial(with_equinox, model, compiling)},
        tolerance=5e-3,
    )
    for name, model in [
        ("Gradient of a 10,000-step simulation", simulation),
        ("Gradient of an adaptive ODE solve", ode),
    ]
    for compiling in (False, True)
] + [Row("Gradient of masked attention with a ReLU", masked_attention, 1)]
