"""Operations outside `jit`, called often. One text serves every library that has NumPy's API."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import WARM_SECONDS, Result, Row, best_time

from workloads.networks import sampler

# A function that is called often may change its route, so this many calls precede the timing.
HOT_CALLS = 3000


def time_hot(call: Callable[[], Any], warm_up: int, calls: int = 20) -> Result:
    """The time of one call, in a run of `calls` whose last result is read."""

    def run() -> np.ndarray:
        for _ in range(calls):
            result = call()
        return np.asarray(result)

    for _ in range(warm_up // calls):
        result = run()
    return Result(best_time(run, WARM_SECONDS) / calls, np.abs(result).mean())


def eager_row(
    name: str, target: float, function: Callable[..., Any], *inputs: Any, warm_up: int = HOT_CALLS
) -> Row:
    """The row for `function(xnp, *inputs)`, where `xnp` may also be NumPy or PyTorch."""

    def run(xnp: Any) -> Result:
        arrays = [xnp.asarray(x) for x in inputs]
        return time_hot(lambda: function(xnp, *arrays), warm_up)

    peers = {"NumPy": lambda: run(np), "PyTorch": lambda: run(importlib.import_module("torch"))}
    return Row(name, lambda xf: run(xf.numpy), target, peers)


def damped_wave(xnp: Any, x: Any, y: Any) -> Any:
    return xnp.exp(-0.5 * x * x) * y + 0.1 * x


def standardize(xnp: Any, table: Any) -> Any:
    centred = table - table.mean(0)
    scaled = centred / xnp.sqrt((centred**2).mean(0) + 1e-6)
    return xnp.where(scaled > 0, scaled, 0.1 * scaled)


def solve(xnp: Any, a: Any, b: Any) -> Any:
    return xnp.linalg.solve(a, b)


def invert(xnp: Any, a: Any) -> Any:
    return xnp.linalg.inv(a)


def median(xnp: Any, x: Any) -> Any:
    return xnp.median(x)


def row_medians(xnp: Any, x: Any) -> Any:
    middle = xnp.median(x, 1)
    return middle[0] if isinstance(middle, tuple) else middle  # PyTorch adds the indices.


def normal_from_one_key(xf: Any) -> Result:
    key = xf.random.key(0)
    return time_hot(lambda: xf.random.normal(key, (10_000,)), HOT_CALLS)


def normal_from_split_keys(xf: Any) -> Result:
    key = xf.random.PRNGKey(0)

    def noise() -> Any:
        nonlocal key
        key, subkey = xf.random.split(key)
        return xf.random.normal(subkey, (100, 100))

    return time_hot(noise, HOT_CALLS)


def normal_row(name: str, run: Callable[[Any], Result]) -> Row:
    """NumPy and PyTorch draw other numbers, so they cannot be peers whose results agree."""
    return Row(f"Hot eager random.normal of 10,000, {name}", run, 1)


def rows() -> list[Row]:
    draw = sampler()
    data = lambda *shape: draw(*shape, unit=True)
    regular = lambda *shape: data(*shape) + 2 * shape[-1] * np.eye(shape[-1], dtype=np.float32)
    arithmetic = "Eager arithmetic on 30,000 elements"
    return [
        eager_row(f"{arithmetic}, a formula", 2, damped_wave, *data(2, 30_000), warm_up=200),
        eager_row(f"{arithmetic}, with means", 2, standardize, data(1000, 30), warm_up=200),
        eager_row("Hot eager solve, 6x6", 1, solve, regular(6, 6), data(6)),
        eager_row("Hot eager solve, 20x20 with 3 columns", 1, solve, regular(20, 20), data(20, 3)),
        eager_row("Hot eager inv, 6x6", 1, invert, regular(6, 6)),
        eager_row("Hot eager inv, 10 of 3x3", 1, invert, regular(10, 3, 3)),
        eager_row("Hot eager median of 101", 1, median, data(101)),
        eager_row("Hot eager median of each row, 16x63", 1, row_medians, data(16, 63)),
        normal_row("one key", normal_from_one_key),
        normal_row("split keys", normal_from_split_keys),
    ]


ROWS = rows()
