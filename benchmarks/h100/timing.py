"""Run the programs on this machine's GPU with one frontend, and print a line of JSON for each."""

import importlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import numpy as np
from harness import best_time

from h100 import programs

SHARDED = ("sharded", "sharded_normal")
CALLS = 5  # Queued before each wait, as a training loop would.


def arguments(xf: ModuleType, case: programs.Case) -> list[Any]:
    """Arrays of the case's types, which are the same on both frontends."""
    rng = np.random.default_rng(0)

    def make(spec: Any) -> Any:
        if xf.dtypes.issubdtype(spec.dtype, xf.dtypes.prng_key):
            return xf.random.key(0)
        if xf.dtypes.issubdtype(spec.dtype, np.integer):
            return rng.permutation(np.prod(spec.shape, dtype=int)).reshape(spec.shape).astype("i4")
        return (rng.random(spec.shape, np.float32) / 50).astype(spec.dtype)

    return list(xf.tree.map(lambda spec: xf.device_put(make(spec), spec.sharding), case.args))


def timed(xf: ModuleType, case: programs.Case, compiled: Any) -> dict[str, Any]:
    args = arguments(xf, case)

    def call() -> Any:
        out = compiled(*args)
        results = out if isinstance(out, tuple) else [out]
        for position, new in zip(case.donated, results, strict=False):
            args[position] = new
        return out

    def run() -> None:
        for _ in range(CALLS - 1):
            call()
        xf.block_until_ready(call())

    floats = [x for x in xf.tree.leaves(call()) if xf.dtypes.issubdtype(x.dtype, np.floating)]
    check = [float(np.abs(np.asarray(x, np.float32)).mean(dtype=float)) for x in floats[-4:]]
    return {"seconds": best_time(run, 0.5) / CALLS, "check": check}


def main(frontend: str, *words: str) -> None:
    xf = importlib.import_module(frontend)
    own = programs
    if frontend == "jax":
        own = importlib.import_module("differential.twins").on_jax(programs)
    makers = {name: make for name, make in own.CASES.items() if name not in SHARDED}
    makers["attention_long"] = lambda: own.attending(16, 8192)
    makers["attention_cudnn"] = lambda: own.attending(16, 8192, "cudnn")
    cases = {name: makers[name]() for name in makers if any(w in name for w in words or [""])}
    with ThreadPoolExecutor() as pool:
        compiling = {
            name: pool.submit(xf.jit(fun, donate_argnums=tuple(donated)).lower(*args).compile)
            for name, (fun, args, donated) in cases.items()
        }
    for name, case in cases.items():
        try:
            found = timed(xf, case, compiling[name].result())
        except Exception as error:
            found = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
        print(json.dumps({"name": name, **found}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
