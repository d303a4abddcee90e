"""Sparse products and their gradients, and an ODE."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Result, Row, time_compiled

Program = tuple[Any, ...]  # A function, and then its arguments.


def graph(xf: Any, kind: str, size: int = 50_000, degree: int = 20) -> Any:
    """A matrix with `degree` entries in each row, at random."""
    sparse = importlib.import_module(f"{xf.__name__}.experimental.sparse")
    rng, nse = np.random.default_rng(0), size * degree
    columns = np.sort(rng.integers(0, size, (size, degree), np.int32)).ravel()
    data, shape = rng.random(nse, np.float32), (size, size)
    if kind == "BCSR":
        indptr = np.arange(0, nse + 1, degree, np.int32)
        return sparse.BCSR((data, columns, indptr), shape=shape)
    rows = np.arange(size, dtype=np.int32).repeat(degree)
    return sparse.BCOO((data, np.stack([rows, columns], 1)), shape=shape)


def features(*shape: int) -> np.ndarray:
    return np.random.default_rng(1).random(shape, np.float32)


def product(kind: str, trailing: tuple[int, ...], xf: Any) -> Program:
    matrix = graph(xf, kind)
    return lambda matrix, x: matrix @ x, matrix, features(len(matrix), *trailing)


def gradient(kind: str, xf: Any) -> Program:
    sparse, matrix = importlib.import_module(f"{xf.__name__}.experimental.sparse"), graph(xf, kind)
    slopes = sparse.grad(lambda matrix, x: ((matrix @ x) ** 2).mean(), (0, 1))
    return slopes, matrix, features(len(matrix), 16)


def square(xf: Any) -> Program:
    return lambda matrix: (matrix @ matrix).todense(), graph(xf, "BCOO", 200, 5)


def orbit(xf: Any) -> Program:
    odeint = importlib.import_module(f"{xf.__name__}.experimental.ode").odeint
    weights, times = features(32, 32) - 0.5, np.linspace(0, 4, 20, dtype=np.float32)
    field = lambda y, _, weights: xf.numpy.tanh(y @ weights) - y
    solve = functools.partial(odeint, field, features(64, 32), times, rtol=1e-6, atol=1e-6)
    return xf.grad(lambda weights: (solve(weights) ** 2).mean()), weights


PROGRAMS: dict[str, Callable[[Any], Program]] = {
    **{
        f"{kind} of a million entries, times {name}": functools.partial(product, kind, trailing)
        for kind in ("BCOO", "BCSR")
        for name, trailing in [("a vector", ()), ("16 columns", (16,))]
    },
    "BCOO product, both gradients": functools.partial(gradient, "BCOO"),
    "BCSR product, both gradients": functools.partial(gradient, "BCSR"),
    "BCOO of 1,000 entries, squared": square,
    "odeint, gradient of a neural ODE": orbit,
}


def timed(program: Callable[[Any], Program], xf: Any) -> Result:
    return time_compiled(xf, *program(xf))


ROWS = [Row(name, functools.partial(timed, program), 0.95) for name, program in PROGRAMS.items()]
