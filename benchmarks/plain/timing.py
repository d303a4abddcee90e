"""Runs one program five ways: `traceable`, by hand on both frontends, on NumPy and on Numba."""

import functools
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import WARM_SECONDS, Result, Row, best_time, magnitudes

Function = Callable[..., Any]
BY_HAND = "xlafront by hand"


def _timed(call: Callable[[], Any], least: int = 3) -> Result:
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    seconds = best_time(call, WARM_SECONDS, least) if least else first
    return Result(seconds, magnitudes([result]), more_seconds={"first": first})


def _compiled(xf: Any, function: Callable[[], Function], args: tuple[Any, ...]) -> Result:
    """The first call includes the conversion, tracing and compilation."""
    importlib.import_module(f"{xf.__name__}.numpy")
    args = xf.block_until_ready(xf.device_put(args))
    compiled = functools.cache(lambda: xf.jit(function()))
    return _timed(lambda: xf.block_until_ready(compiled()(*args)))


def _on_host(function: Function, args: tuple[Any, ...], least: int) -> Result:
    """Arrays are copied, since the program may write to them."""
    return _timed(lambda: function(*[np.copy(x) if np.ndim(x) else x for x in args]), least)


def plain_row(
    name: str,
    plain: Function,
    by_hand: Function,
    data: Callable[[], tuple[Any, ...]],
    target: float,
    tolerance: float = 1e-3,
) -> Row:
    """`by_hand` takes the frontend first. `target` is the least ratio of NumPy's time to ours."""
    written = lambda xf: _compiled(xf, lambda: functools.partial(by_hand, xf), data())

    def run(xf: Any) -> Result:
        is_ours = xf.__name__ == "xlafront"
        return _compiled(xf, lambda: xf.traceable(plain), data()) if is_ours else written(xf)

    peers = {
        BY_HAND: lambda: written(importlib.import_module("xlafront")),
        "NumPy": lambda: _on_host(plain, data(), 0),
        "Numba": lambda: _on_host(importlib.import_module("numba").njit(plain), data(), 3),
    }
    return Row(name, run, target, peers, tolerance=tolerance)
