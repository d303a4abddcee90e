"""The cost of the frontend itself: importing, tracing, eager work and effects."""

import contextlib
import functools
import importlib
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Result, Row, best_time, fingerprint

from workloads.models import transformer


def importing(name: str) -> Result:
    program = (
        f"import time; start = time.perf_counter(); import {name}.numpy as xnp; "
        "print(time.perf_counter() - start, xnp.pi)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", program]).split() for _ in range(5)]
    return Result(min(float(run[0]) for run in runs), float(runs[0][1]))


def tracing(xf: Any) -> Result:
    """The first trace in a process, as users meet it. Only the runtime is started beforehand."""
    step, params, tokens = transformer(xf)
    params, tokens = xf.block_until_ready(xf.device_put((params, tokens)))
    xf.jit(lambda x: x).lower(tokens)
    importlib.import_module(xf.__name__ + ".nn")
    start = time.perf_counter()
    lowered = xf.jit(step).lower(params, tokens)
    seconds = time.perf_counter() - start
    return Result(seconds, fingerprint(xf, lowered.compile()(params, tokens)))


def first_eager_ops(xf: Any) -> Result:
    xnp = xf.numpy
    xf.devices()
    start = time.perf_counter()
    x = xnp.arange(60.0).reshape(5, 12)
    y = xnp.sin(x) * 2 + 1
    total = float((y @ y.T)[1:, 0].sum() + xnp.maximum(y, 0).mean())
    return Result(time.perf_counter() - start, total)


def branching(xnp: Any, x: Any) -> Any:
    for step in range(50):
        x = xnp.tanh(x) * 1.5 + 0.1 if x.sum() > step % 3 else xnp.sin(x) - x * 0.5
    return (x * x).sum()


START = np.linspace(-1, 2, 16, dtype=np.float32)


def eager_gradient(xf: Any) -> Result:
    gradient, x = xf.grad(functools.partial(branching, xf.numpy)), xf.numpy.asarray(START)
    return Result(best_time(lambda: gradient(x).block_until_ready()), gradient(x))


def autograd_gradient() -> Result:
    import autograd
    import autograd.numpy

    gradient = autograd.grad(functools.partial(branching, autograd.numpy))
    return Result(best_time(lambda: gradient(START)), gradient(START))


def torch_gradient() -> Result:
    import torch

    x = torch.tensor(START, requires_grad=True)
    gradient = lambda: torch.autograd.grad(branching(torch, x), x)[0]
    return Result(best_time(gradient), gradient().numpy())


def _printing(xf: Any, call: Callable[[], Any]) -> Callable[[], str]:
    def run() -> str:
        with contextlib.redirect_stdout(io.StringIO()) as text:
            xf.block_until_ready(call())
            xf.effects_barrier()
        return text.getvalue()

    return run


def ordered_print(xf: Any) -> Result:
    def step(c: Any, _: Any) -> Any:
        xf.debug.print("{}", c, ordered=True)
        return c + 1, None

    loop = xf.jit(lambda c: xf.lax.scan(step, c, length=10_000)[0])
    run = _printing(xf, lambda: loop(0.0))
    return Result(best_time(run), list(map(float, run().split())))


def mapped_print(lanes: int, xf: Any) -> Result:
    xs = np.arange(lanes, dtype=np.float32)
    xf.jit(lambda x: x + 1)(xs).block_until_ready()
    show = xf.jit(xf.vmap(lambda x: xf.debug.print("{}", x, ordered=True)))
    start = time.perf_counter()
    compiled = show.lower(xs).compile()
    seconds = time.perf_counter() - start
    return Result(seconds, list(map(float, _printing(xf, lambda: compiled(xs))().split())))


def demo_step(xf: Any) -> Result:
    """The demo's own training loop, with its import pointed at the frontend."""
    if xf.__name__ != "xlafront":
        sys.modules.update({"xlafront": xf, "xlafront.numpy": xf.numpy})
    demo = importlib.import_module("char_transformer")
    data = xf.numpy.asarray(np.random.RandomState(0).randint(0, 96, 50_000))
    fresh = lambda: demo.initial_state(xf.random.key(0), 96)
    state, steps, key = fresh(), 10, xf.random.key(1)

    def run() -> None:
        nonlocal state
        state, _ = xf.block_until_ready(demo.train(state, data, key, steps))

    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        seconds = best_time(run, budget=3) / steps
        return Result(seconds, demo.train(fresh(), data, key, steps)[1])


ROWS = [
    Row("Trace, differentiate and lower a 12-layer transformer step", tracing, 10),
    Row("First run of a few small eager ops", first_eager_ops, 50),
    Row(
        "Un-jitted grad through Python control flow",
        eager_gradient,
        20,
        peers={"HIPS autograd": autograd_gradient, "PyTorch": torch_gradient},
    ),
    Row("Ordered print in a 10,000-step scan", ordered_print, 10),
    Row("Import the numpy module", importing, 2, cold=True),
    Row("The demo's training step", demo_step, 1),
    Row("Compile one print under vmap, 2 lanes", functools.partial(mapped_print, 2)),
    Row("Compile one print under vmap, 1,000 lanes", functools.partial(mapped_print, 1000)),
]
