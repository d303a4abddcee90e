"""What one call of a small jitted function costs, for each way to pass its arguments.

Each program returns `advance` and a first state, and `state = advance(state)` is timed.
"""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from harness import Loop, Row, time_loop

from workloads.networks import sampler


def one_array(xf: Any) -> Loop:
    return xf.jit(lambda x: x + 1), xf.numpy.zeros(4)


def three_arrays(xf: Any) -> Loop:
    w, b, x = xf.device_put([sampler()(*shape) for shape in [(16, 16), (16,), (8, 16)]])
    layer = xf.jit(lambda w, b, x: xf.numpy.tanh(x @ w + b))
    return lambda x: layer(w, b, x), x


def one_scalar(xf: Any) -> Loop:
    relax = xf.jit(lambda x, rate: x + rate * (1 - x))
    return lambda x: relax(x, 0.1), xf.numpy.zeros(8)


def mixed_scalars(xf: Any) -> Loop:
    @xf.jit
    def spring(state: Any, dt: float, stiffness: int, damped: bool) -> Any:
        x, v = state
        v = v - dt * (stiffness * x + damped * 0.01 * v)
        return x + dt * v, v

    return lambda state: spring(state, 0.01, 3, True), (xf.numpy.ones(3), xf.numpy.zeros(3))


def new_scalar(xf: Any) -> Loop:
    anneal, steps = (
        xf.jit(lambda x, t: x + xf.numpy.cos(t) * (1 - x) / 8),
        itertools.cycle(range(4000)),
    )
    return lambda x: anneal(x, next(steps) * 1e-3), xf.numpy.zeros(8)


def large_ref(xf: Any) -> Loop:
    log = xf.new_ref(xf.numpy.zeros(4_000_000))

    @xf.jit
    def record(log: Any, i: Any) -> Any:
        log[i] = 1.0
        return i + 1

    return lambda i: record(log, i), xf.numpy.zeros((), "int32")


def one_keyword(xf: Any) -> Loop:
    blend, goal = xf.jit(lambda x, *, goal: (x + goal) / 2), xf.numpy.arange(8.0)
    return lambda x: blend(x, goal=goal), xf.numpy.zeros(8)


def all_keywords(xf: Any) -> Loop:
    @xf.jit
    def bounce(position: Any, low: Any, high: Any, speed: float = 1.0) -> Any:
        return xf.numpy.clip(position + speed, low, high)

    low, high = xf.numpy.zeros(3), xf.numpy.arange(3.0)
    return lambda x: bounce(position=x, high=high, low=low, speed=0.5), xf.numpy.ones(3)


def static_number(xf: Any) -> Loop:
    shift = xf.jit(lambda x, places: xf.numpy.roll(x, places) + 1, static_argnums=1)
    return lambda x: shift(x, 3), xf.numpy.arange(8.0)


class Settings(NamedTuple):
    axis: int
    gain: float


def static_names(xf: Any) -> Loop:
    @functools.partial(xf.jit, static_argnames=("settings", "mode"))
    def normalize(x: Any, settings: Settings, mode: str) -> Any:
        sizes = abs(x).max if mode == "peak" else abs(x).sum
        return settings.gain * x / sizes(settings.axis, keepdims=True)

    settings = Settings(axis=1, gain=2.0)
    return lambda x: normalize(x, settings, mode="peak"), xf.numpy.asarray(sampler()(4, 6))


def donated_array(xf: Any) -> Loop:
    return xf.jit(lambda x: 0.5 * x + 1, donate_argnums=0), xf.numpy.zeros(64)


def donated_state(xf: Any) -> Loop:
    @functools.partial(xf.jit, donate_argnames="stats")
    def observe(stats: Any, x: Any) -> Any:
        count = stats["count"] + 1
        mean = stats["mean"] + (x - stats["mean"]) / count
        return {"count": count, "mean": mean, "peak": xf.numpy.maximum(stats["peak"], x)}

    x, zeros = xf.numpy.arange(16.0), xf.numpy.zeros
    stats = {"count": zeros((), "int32"), "mean": zeros(16), "peak": zeros(16)}
    return lambda stats: observe(stats, x), stats


def flat_tree(xf: Any) -> Loop:
    tree = {f"leaf{i}": xf.numpy.full(4, float(i), "float32") for i in range(100)}
    return xf.jit(lambda tree: xf.tree.map(lambda x: x + 1, tree)), tree


class Dense(NamedTuple):
    weight: Any
    bias: Any


def nested_tree(xf: Any) -> Loop:
    draw = sampler()
    dense = lambda n: Dense(draw(4, n), draw(n))
    blocks = xf.device_put([{"up": dense(2 + i % 5), "down": dense(3)} for i in range(25)])
    decay = xf.jit(lambda tree: xf.tree.map(lambda x: 0.999 * x + 0.001, tree))
    return decay, blocks


def numpy_operand(xf: Any) -> Loop:
    smooth, reading = xf.jit(lambda mean, x: 0.9 * mean + 0.1 * x), sampler()(16)
    return lambda mean: smooth(mean, reading), xf.numpy.zeros(16)


def numpy_in_and_out(xf: Any) -> Loop:
    """As an optimizer written for NumPy calls its objective: in float64, and waiting each time."""
    objective = xf.jit(xf.value_and_grad(lambda x, goal: ((x - goal) ** 2).sum()))
    goal = np.linspace(1, 2, 10)

    def descend(x: np.ndarray) -> np.ndarray:
        value, slope = objective(x, goal)
        return x - 0.1 / (1 + float(value)) * np.asarray(slope)

    return descend, np.zeros(10)


def call_row(name: str, target: float, program: Any, calls: int = 500) -> Row:
    run = lambda xf: time_loop(*program(xf), xf.block_until_ready, xf.tree.leaves, calls)
    return Row(f"Call a compiled function, {name}", run, target)


ROWS = [
    call_row("one array", 1, one_array),
    call_row("three arrays", 1, three_arrays),
    call_row("a Python scalar", 1, one_scalar),
    call_row("three kinds of Python scalar", 1, mixed_scalars),
    call_row("a new Python scalar each time", 1, new_scalar),
    call_row("one keyword", 1, one_keyword),
    call_row("only keywords", 1, all_keywords),
    call_row("a static number", 1, static_number),
    call_row("static arguments by name", 1, static_names),
    call_row("a donated array", 1, donated_array),
    call_row("a donated dictionary", 1, donated_state),
    call_row("a Ref of 16 MB", 1, large_ref, 50),
    call_row("100 leaves", 1, flat_tree, 50),
    call_row("100 leaves, nested", 1, nested_tree, 50),
    call_row("a small NumPy operand", 0.7, numpy_operand),
    call_row("NumPy in and out", 0.7, numpy_in_and_out),
]
