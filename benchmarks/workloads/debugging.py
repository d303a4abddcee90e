"""What watching a program costs."""

import functools
from typing import Any

import numpy as np
from harness import Result, Row, time_compiled


def long_loop(progress: bool, xf: Any) -> Result:
    """Steps of about 100 µs. JAX has no bar, so in both rows it runs the plain loop."""
    options = {"progress": True} if progress and xf.__name__ == "xlafront" else {}
    weights = np.random.RandomState(0).randn(128, 128).astype(np.float32) / 32

    def loop(x: Any, weights: Any) -> Any:
        step = lambda x, _: (xf.numpy.tanh(x @ weights + 0.1), None)
        return xf.lax.scan(step, x, length=5000, **options)[0]

    return time_compiled(xf, loop, np.ones((128, 128), np.float32), weights, budget=3)


ROWS = [
    Row("Scan of 100 µs steps, without a progress bar", functools.partial(long_loop, False)),
    Row("Scan of 100 µs steps, with a progress bar", functools.partial(long_loop, True), 1 / 1.05),
]
