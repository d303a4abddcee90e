"""How a program is timed, at its first call and warm, and the data that programs draw."""

import functools
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import WARM_SECONDS, Result, Row, magnitudes

Work = Callable[[], Any]
Program = Callable[[Any], Work]

# Each process runs one program, so every run of it draws the same data.
rng = np.random.RandomState(0)


def normal(*shape: int) -> np.ndarray:
    return rng.randn(*shape).astype(np.float32)


def uniform(*shape: int) -> np.ndarray:
    return rng.rand(*shape).astype(np.float32)


def integers(top: int, *shape: int) -> np.ndarray:
    return rng.randint(0, top, shape).astype(np.int32)


def digest(leaves: list[Any]) -> list[float]:
    """Mean magnitudes, plain and weighted by position, so that a different order shows too."""
    flat = [np.abs(np.ravel(np.asarray(leaf))).astype(np.float64) for leaf in leaves]
    if not all(np.isfinite(x).all() for x in flat):
        raise ValueError("a result is not finite, so the frontends' agreement would mean little")
    return magnitudes(flat) + magnitudes([x * np.linspace(0, 2, x.size) for x in flat])


def measure(program: Program, xf: Any) -> Result:
    """Imports and the start of the runtime come before the clock starts, as do the data."""
    for part in "numpy", "nn", "lax", "random":
        importlib.import_module(f"{xf.__name__}.{part}")
    xf.devices()
    work = program(xf)
    walls, processors = [], []
    while len(walls) < 4 or sum(walls[1:]) < WARM_SECONDS:
        wall, processor = time.perf_counter(), time.process_time()
        result = xf.block_until_ready(work())
        walls.append(time.perf_counter() - wall)
        processors.append(time.process_time() - processor)
        if len(walls) == 1:
            check = digest(xf.tree.leaves(result))
    # Other threads' processor time is booked late, so its minimum would be too low.
    more = {"first": walls[0], "first CPU": processors[0], "CPU": float(np.mean(processors[2:]))}
    return Result(min(walls[1:]), check + digest(xf.tree.leaves(result)), more_seconds=more)


def program_row(name: str, program: Program, tolerance: float = 1e-3) -> Row:
    return Row(name, functools.partial(measure, program), tolerance=tolerance)
