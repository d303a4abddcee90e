"""Tiered compilation: the wait for early results, and what it costs a longer run."""

import functools
import importlib
import os
import time
from collections.abc import Callable
from typing import Any

from harness import Result, Row, fingerprint

from workloads import networks
from workloads.models import transformer
from workloads.networks import Job, sampler

TIERED = {"XLAFRONT_TIERED": "1"}
UNTIERED = "xlafront untiered"


def decoder(xf: Any, length: int) -> Job:
    return transformer(xf, length=length)


def encoder(xf: Any, length: int, layers: int = 12, width: int = 48, batch: int = 2) -> Job:
    """A classifier of sequences, with one fused projection, RMS normalization and gated units."""
    xnp, draw, heads = xf.numpy, sampler(), 3
    shapes = {"qkv": (1, 3), "out": (1, 1), "gate": (1, 2), "up": (1, 2), "down": (2, 1)}
    block = lambda: {name: draw(m * width, n * width) for name, (m, n) in shapes.items()}
    norm = lambda x: x * xf.lax.rsqrt(xnp.mean(x * x, -1, keepdims=True) + 1e-6)

    def loss(params: Any, x: Any, labels: Any) -> Any:
        for p in params["blocks"]:
            projected = (norm(x) @ p["qkv"]).reshape(*x.shape[:2], 3 * heads, -1)
            q, k, v = xnp.split(projected.swapaxes(1, 2), 3, axis=1)
            mixed = xf.nn.softmax(q @ k.swapaxes(2, 3) / q.shape[-1] ** 0.5) @ v
            x = x + mixed.swapaxes(1, 2).reshape(x.shape) @ p["out"]
            h = norm(x)
            x = x + (xf.nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]
        return networks.cross_entropy(xf, norm(x.mean(1)) @ params["head"], labels)

    params = {"blocks": [block() for _ in range(layers)], "head": draw(width, 10)}
    inputs = draw(batch, length, width, unit=True), networks.labels_for(batch)
    return networks.sgd(xf, loss), params, *inputs


def imported(frontend: str) -> Any:
    for part in "numpy", "nn", "lax":
        importlib.import_module(f"{frontend}.{part}")
    return importlib.import_module(frontend)


def first_result(model: Callable[..., Job], lengths: tuple[int, ...], frontend: str) -> Result:
    """One call at each length, of which the last is timed."""
    xf = imported(frontend)
    step = xf.jit(model(xf, lengths[0])[0])
    for length in lengths:
        _, *args = model(xf, length)
        start = time.perf_counter()
        result = xf.block_until_ready(step(*args))
        seconds = time.perf_counter() - start
    return Result(seconds, fingerprint(xf, result))


def thousand_results(model: Callable[[Any], Job], frontend: str) -> Result:
    """A thousand steps of training. An early step is compared, since rounding errors grow."""
    xf = imported(frontend)
    fun, params, *data = model(xf)
    start = time.perf_counter()
    step, data, losses = xf.jit(fun), xf.device_put(data), []
    for _ in range(1000):
        params, loss = step(params, *data)
        losses.append(float(loss))
    return Result(time.perf_counter() - start, losses[:5])


def first_row(name: str, model: Callable[..., Job], *lengths: int) -> Row:
    run = functools.partial(first_result, model, lengths)
    return Row(f"Tiered: {name}", run, 15, cold=True, env=TIERED)


def thousand_row(name: str, model: Callable[[Any], Job]) -> Row:
    run = functools.partial(thousand_results, model)

    def untiered() -> Result:
        del os.environ["XLAFRONT_TIERED"]
        return run("xlafront")

    name, peers = f"Tiered: 1,000 results, {name}", {UNTIERED: untiered}
    return Row(name, run, 1 / 1.1, peers, cold=True, env=TIERED, baseline=UNTIERED)


ROWS = [
    first_row("cold first result, 12-layer decoder", decoder, 32),
    first_row("cold first result, 12-layer encoder", encoder, 24),
    first_row("a new length, 12-layer decoder", decoder, 32, 48),
    first_row("a new length, 12-layer encoder", encoder, 24, 17),
    thousand_row("12-layer decoder", functools.partial(transformer, batch=1)),
    thousand_row("MLP", networks.mlp),
]
