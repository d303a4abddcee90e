"""A training step on four virtual CPU devices, partitioned by the compiler and by hand."""

import functools
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Result, Row, best_time, fingerprint, peak_bytes

LAYERS, WIDTH, BATCH = 8, 128, 64
FOUR_DEVICES = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}


def training(xf: Any, by_hand: bool) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A residual MLP whose batch and hidden units are each split in two."""
    modules = ("numpy", "nn", "lax")
    xnp, nn, lax = (importlib.import_module(f"{xf.__name__}.{name}") for name in modules)
    mesh, P = xf.sharding.Mesh(np.reshape(xf.devices(), (2, 2)), ("data", "model")), xf.P
    specs = [(P(None, "model"), P("model", None))] * LAYERS, P("data")

    def local_loss(params: Any, x: Any) -> Any:
        for up, down in params:
            normal = x / xnp.sqrt(xnp.mean(x * x, -1, keepdims=True) + 1e-6)
            update = nn.gelu(normal @ up) @ down
            x = x + (lax.psum(update, "model") if by_hand else update)
        return lax.pmean(xnp.mean(x * x), "data") if by_hand else xnp.mean(x * x)

    manual = xf.shard_map(local_loss, mesh=mesh, in_specs=specs, out_specs=P())

    def step(params: Any, x: Any) -> Any:
        loss, grads = xf.value_and_grad(manual if by_hand else local_loss)(params, x)
        return loss, xf.tree.map(lambda p, g: p - 0.01 * g, params, grads)

    rng = np.random.default_rng(0)
    draw = lambda *shape: rng.normal(size=shape).astype(np.float32) / shape[0] ** 0.5
    params = [(draw(WIDTH, 4 * WIDTH), draw(4 * WIDTH, WIDTH)) for _ in range(LAYERS)]
    shardings = xf.tree.map(lambda spec: xf.NamedSharding(mesh, spec), specs)
    args = xf.device_put((params, draw(BATCH, WIDTH)), shardings)
    return xf.jit(step), xf.block_until_ready(args)


def running(xf: Any, by_hand: bool) -> Result:
    step, args = training(xf, by_hand)
    call = lambda: xf.block_until_ready(step(*args))
    memory = peak_bytes(step.lower(*args).compile())
    return Result(best_time(call), fingerprint(xf, call()), memory)


def tracing(xf: Any, by_hand: bool) -> Result:
    step, args = training(xf, by_hand)
    xf.jit(lambda x: x).lower(args[1])
    start = time.perf_counter()
    lowered = step.lower(*args)
    seconds = time.perf_counter() - start
    return Result(seconds, fingerprint(xf, lowered.compile()(*args)))


ROWS = [
    Row(
        f"{what} on 4 devices, {'shard_map' if by_hand else 'automatic'}",
        functools.partial(measure, by_hand=by_hand),
        target,
        env=FOUR_DEVICES,
    )
    for what, measure, target in [("Sharded step", running, 0.95), ("Sharded trace", tracing, 5)]
    for by_hand in (False, True)
]
