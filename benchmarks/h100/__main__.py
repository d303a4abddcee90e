"""Compile programs for an H100 with xlafront and with JAX, and compare what XLA makes of them.

Nothing runs, and no GPU is needed. The exit status is 1 if a figure is over its target.
With `--run`, the programs are timed on this machine's GPU instead, and their results compared.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TARGET = 1.05  # The most that each figure may be, as a multiple of JAX's.
UNITS = {"launches": 1, "traffic": 1e6, "scratch": 1e6}
Figures = dict[str, Any]


def measure(python: str, frontend: str, options: argparse.Namespace) -> list[Figures]:
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("src", "tests", "benchmarks"))
    env = os.environ | {"PYTHONPATH": paths, "TF_CPP_MIN_LOG_LEVEL": "3"}
    env["JAX_PLATFORMS"] = "cuda,cpu" if options.run else "cpu"
    job = ["h100.timing", frontend] if options.run else ["h100.measure", frontend, options.folder]
    command = [python, "-m", *job, *options.words]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def verdict(ours: Figures, theirs: Figures) -> str:
    if "error" in theirs:
        return "not compiled by JAX"
    if "error" in ours:
        return "failed"
    if any(ours[key] > TARGET * theirs[key] for key in UNITS):
        return "over"
    return "ahead" if any(TARGET * ours[key] < theirs[key] for key in UNITS) else "level"


def cells(ours: Figures, theirs: Figures) -> list[str]:
    if "error" in ours or "error" in theirs:
        return [ours.get("error", ""), theirs.get("error", ""), ""]
    return [f"{ours[key] / unit:.6g} / {theirs[key] / unit:.6g}" for key, unit in UNITS.items()]


def report(ours: list[Figures], theirs: list[Figures], is_verbose: bool) -> bool:
    """Print the programs, and the operations that miss the target. True if nothing does."""
    pairs = list(zip(ours, theirs, strict=True))
    print("| xlafront / JAX | Launches | Traffic, MB | Scratch, MB | |\n|---|---|---|---|---|")
    for a, b in pairs:
        if is_verbose or a["table"] == "programs" or verdict(a, b) not in ("level", "ahead"):
            print("|", " | ".join([a["name"], *cells(a, b), verdict(a, b)]), "|")
            for side in (a, b) if is_verbose else ():
                print("   ", side.get("kernels", ""), side.get("hlo", ""))
    for table in dict.fromkeys(a["table"] for a in ours):
        verdicts = [verdict(a, b) for a, b in pairs if a["table"] == table]
        counts = [f"{verdicts.count(name)} {name}" for name in sorted(set(verdicts))]
        print(f"\n{len(verdicts)} {table}: {', '.join(counts)}")
    return not any(verdict(a, b) in ("over", "failed") for a, b in pairs)


def report_times(ours: list[Figures], theirs: list[Figures]) -> bool:
    """Print each program's times. True if all ran, with JAX's results."""
    print("| | xlafront, ms | JAX, ms | JAX / xlafront |\n|---|---|---|---|")
    faults = []
    for a, b in zip(ours, theirs, strict=True):
        if "error" in a or "error" in b or not np.allclose(a["check"], b["check"], 0.02, 0):
            faults.append(f"{a} beside {b}")
        if "seconds" in a and "seconds" in b:
            here, there = 1000 * a["seconds"], 1000 * b["seconds"]
            print(f"| `{a['name']}` | {here:.3g} | {there:.3g} | {there / here:.2f} |")
    print(*faults, sep="\n")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="'programs', 'operations', or parts of names")
    parser.add_argument("--jax", required=True, help="a Python with JAX and its CUDA plugin")
    parser.add_argument(
        "--folder", default=ROOT / "build" / "h100", help="keeps each program's HLO and figures"
    )
    parser.add_argument("--verbose", action="store_true", help="show every case, with its kernels")
    parser.add_argument("--run", action="store_true", help="time the programs on a GPU")
    options = parser.parse_intermixed_args()
    Path(options.folder).mkdir(parents=True, exist_ok=True)
    ours = measure(sys.executable, "xlafront", options)
    if not ours:
        parser.error(f"no case is named by {' or '.join(options.words)}")
    theirs = measure(options.jax, "jax", options)
    is_good = report_times(ours, theirs) if options.run else report(ours, theirs, options.verbose)
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
