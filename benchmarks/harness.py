"""What a workload is, and how it is timed."""

import dataclasses
import importlib
import pkgutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# A function that takes a state to the next one, and the first state.
Loop = tuple[Callable[[Any], Any], Any]
# How long a short measurement repeats its call.
WARM_SECONDS = 0.3


@dataclasses.dataclass
class Result:
    """One measurement.

    Attributes:
        check: numbers on which all frontends must agree.
        bytes: the compiled peak.
        more_seconds: other times from the same process, by label.
    """

    seconds: float
    check: Any
    bytes: int | None = None
    more_seconds: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Row:
    """One line of the table. Each measurement runs in a process of its own.

    Attributes:
        run: takes the frontend's module, xlafront or jax. With `cold` it takes its name instead,
            and the import is its own business.
        target: the least acceptable ratio of JAX's time to ours.
        peers: the same job for other libraries, by label. A label that starts with "PyTorch",
            "Numba" or "xlafront" runs in that library's environment, and any other in JAX's.
            These functions take no argument.
        baseline: the peer whose time `target` is about, if that is not JAX.
        warm_cache: both frontends get a disk cache that one untimed process has filled.
        env: extra environment variables.
    """

    name: str
    run: Callable[[Any], Result]
    target: float | None = None
    peers: dict[str, Callable[[], Result]] = dataclasses.field(default_factory=dict)
    cold: bool = False
    warm_cache: bool = False
    tolerance: float = 1e-3
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    baseline: str | None = None


def all_rows(part: str) -> list[Row]:
    """The `ROWS` of every module in the folder `part`. Those import no frontend at the top."""
    names = sorted(m.name for m in pkgutil.iter_modules([str(Path(__file__).parent / part)]))
    modules = [importlib.import_module(f"{part}.{name}") for name in names]
    return [row for module in modules for row in getattr(module, "ROWS", [])]


def best_time(call: Callable[[], Any], budget: float = 1.0, least: int = 3) -> float:
    """The shortest wall time of `call`, over `budget` seconds, after one call to warm up."""
    call()
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def time_loop(
    advance: Callable[[Any], Any],
    state: Any,
    wait: Callable[[Any], Any],
    leaves: Callable[[Any], list[Any]],
    calls: int,
) -> Result:
    """The time of one `state = advance(state)`, in a run of `calls` that ends with `wait(state)`.

    The `leaves` of the state after the first run are checked.
    """

    def run() -> None:
        nonlocal state
        for _ in range(calls):
            state = advance(state)
        wait(state)

    run()
    check = magnitudes(leaves(state))
    return Result(best_time(run, WARM_SECONDS) / calls, check)


def magnitudes(leaves: list[Any]) -> list[float]:
    """The mean magnitude of each of the first leaves: enough to catch a different result."""
    return [float(np.mean(np.abs(np.asarray(x)).astype(np.float64))) for x in leaves[:64]]


def fingerprint(xf: Any, tree: Any) -> list[float]:
    return magnitudes(xf.tree.leaves(tree))


def peak_bytes(compiled: Any) -> int:
    """What XLA plans to allocate for an executable's temporaries and results."""
    memory = compiled.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes


def time_compiled(xf: Any, fun: Callable[..., Any], *args: Any, budget: float = 1.0) -> Result:
    """The run time and memory of `jit(fun)(*args)`, compilation aside."""
    args = xf.block_until_ready(xf.device_put(args))
    compiled = xf.jit(fun).lower(*args).compile()
    call = lambda: xf.block_until_ready(compiled(*args))
    return Result(best_time(call, budget), fingerprint(xf, call()), peak_bytes(compiled))
