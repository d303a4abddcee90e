"""Exporting a model for any batch size, and running what was loaded."""

import functools
import importlib
import time
from typing import Any

from harness import Result, Row, best_time, fingerprint

from workloads import networks
from workloads.models import transformer


def exported(xf: Any, model: Any) -> tuple[Any, Any, float]:
    """A training step that has been stored and loaded, its arguments, and the time to store it."""
    export = importlib.import_module(f"{xf.__name__}.export")
    importlib.import_module(f"{xf.__name__}.nn")
    step, *args = model(xf)
    args = xf.block_until_ready(xf.device_put(args))
    export.export(xf.jit(lambda x: x))(1.0).serialize()  # Only the libraries are loaded beforehand.
    start = time.perf_counter()
    specs = export.symbolic_args_specs(args, [None, *["b, ..."] * len(args[1:])])
    data = export.export(xf.jit(step))(*specs).serialize()
    seconds = time.perf_counter() - start
    return export.deserialize(data), args, seconds


def exporting(model: Any, xf: Any) -> Result:
    loaded, args, seconds = exported(xf, model)
    return Result(seconds, fingerprint(xf, loaded.call(*args)))


def running(model: Any, xf: Any) -> Result:
    loaded, args, _ = exported(xf, model)
    jitted = xf.jit(loaded.call)
    call = lambda: xf.block_until_ready(jitted(*args))
    return Result(best_time(call), fingerprint(xf, call()))


ROWS = [
    Row(f"{what}, {name}", functools.partial(run, model), target)
    for what, run, target in [
        ("Export a step for any batch", exporting, 5),
        ("Run the loaded step", running, 0.95),
    ]
    for name, model in [("12-layer transformer", transformer), ("MLP", networks.mlp)]
]
