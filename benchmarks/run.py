"""Run each workload on xlafront and on JAX, in alternating processes, and print the ratios."""

import argparse
import compileall
import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, all_rows
from tables import print_plain, print_programs, print_workloads

ROOT = Path(__file__).resolve().parent.parent
FRONTENDS = ("xlafront", "jax")
TABLES = {"workloads": print_workloads, "programs": print_programs, "plain": print_plain}


def measure_here(name: str, library: str) -> None:
    (row,) = [row for part in TABLES for row in all_rows(part) if row.name == name]
    with contextlib.redirect_stdout(sys.stderr):
        if library not in FRONTENDS:
            result = row.peers[library]()
        else:
            result = row.run(library if row.cold else importlib.import_module(library))
    check = np.ravel(np.asarray(result.check, np.float64)).tolist()
    times = {"seconds": result.seconds, **result.more_seconds}
    print(json.dumps({"times": times, "check": check, "bytes": result.bytes}))


def python_for(library: str, options: Any) -> str | None:
    """The interpreter of the environment that has this library, if one was given."""
    others = {"xlafront": sys.executable, "PyTorch": options.torch, "Numba": options.numba}
    return next((x for name, x in others.items() if library.startswith(name)), options.jax)


def measure(row: Row, library: str, options: Any, cache: str) -> dict[str, Any] | None:
    """One measurement in a new process, or None if it ran out of time."""
    python = python_for(library, options)
    env = {**os.environ, **row.env, "XLAFRONT_CACHE_DIR": "", "PYTHONPATH": str(ROOT / "examples")}
    if library.startswith("xlafront"):
        env["PYTHONPATH"] += os.pathsep + str(ROOT / "src")
        env["XLAFRONT_CACHE_DIR"] = os.path.join(cache, library) if row.warm_cache else ""
    elif row.warm_cache:
        env["JAX_COMPILATION_CACHE_DIR"] = os.path.join(cache, library)
        env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    command = [python, __file__, "--measure", row.name, library]
    try:
        done = subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=options.timeout
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        raise RuntimeError(f"{row.name} failed on {library}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(row: Row, options: Any) -> dict[str, Any]:
    """The best measurement of each library, after checking that they agree."""
    peers = [label for label in row.peers if python_for(label, options)]
    best: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as cache:
        for library in FRONTENDS if row.warm_cache else ():
            measure(row, library, options, cache)
        for _ in range(options.rounds):
            for library in (*FRONTENDS, *peers):
                if library in best and best[library] is None:
                    continue
                found = measure(row, library, options, cache)
                if library not in best:
                    best[library] = found
                elif found:
                    times = best[library]["times"]
                    times.update(
                        {label: min(t, times[label]) for label, t in found["times"].items()}
                    )
    if best["xlafront"] is None:
        raise RuntimeError(f"{row.name} took more than {options.timeout} s on xlafront")
    ours = np.array(best["xlafront"]["check"])
    for library, found in best.items():
        if found is not None:
            slack = row.tolerance * 0.01 * np.abs(ours).max(initial=0)
            message = f"{row.name}: xlafront and {library} disagree"
            np.testing.assert_allclose(ours, found["check"], row.tolerance, slack, err_msg=message)
    return best


def race(rows: list[Row], options: Any, failed: list[Row]) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Each row with its best measurements. One that fails is reported, and added to `failed`."""
    for row in rows:
        try:
            yield row, compare(row, options)
        except (RuntimeError, AssertionError) as error:
            failed.append(row)
            print(error, file=sys.stderr, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose name has one of these")
    parser.add_argument("--part", choices=TABLES, help="run only this part")
    parser.add_argument("--jax", help="the Python of an environment that has JAX")
    parser.add_argument("--torch", help="the Python of an environment that has PyTorch")
    parser.add_argument("--numba", help="the Python of an environment that has Numba")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--timeout", type=float, default=120, help="seconds per process")
    parser.add_argument("--targets", action="store_true", help="add each row's intended ratio")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure_here(*options.measure)
        return 0
    if not options.jax:
        parser.error("--jax is required; `make bench` sets it up")
    # An installed package has its bytecode, so a checkout gets its own before anything is timed.
    compileall.compile_dir(ROOT / "src", quiet=1)
    words = [word.lower() for word in options.words] or [""]
    failed: list[Row] = []
    for part in [options.part] if options.part else TABLES:
        rows = [row for row in all_rows(part) if any(word in row.name.lower() for word in words)]
        if rows:
            TABLES[part](race(rows, options, failed), options)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
