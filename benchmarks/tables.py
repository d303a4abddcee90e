"""The benchmark's tables, in Markdown. A line is printed as soon as its row is measured."""

import argparse
from collections.abc import Iterable
from statistics import geometric_mean
from typing import Any

from harness import Row
from plain.timing import BY_HAND

# Each row, with the best measurement of each library. That is None if the library ran out of time.
Races = Iterable[tuple[Row, dict[str, Any]]]
# The least acceptable ratio for any program, at its first call or warm.
PROGRAM_TARGET = 0.9


def line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def print_header(columns: list[str]) -> None:
    print(line(columns))
    print("|" + "---|" * len(columns))


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def workload_line(row: Row, best: dict[str, Any], timeout: float, with_target: bool) -> str:
    ours, theirs = best["xlafront"], best["jax"]
    bound = "" if theirs else "over "
    seconds = theirs["times"]["seconds"] if theirs else timeout
    ratio = seconds / ours["times"]["seconds"]
    target = "" if row.target is None else f"{row.target:.3g}x"
    reached = (
        best[row.baseline]["times"]["seconds"] / ours["times"]["seconds"] if row.baseline else ratio
    )
    target += f" against {row.baseline}: {reached:.3g}x" if row.baseline else ""
    target += " **missed**" if row.target and reached < row.target else ""
    megabytes = lambda found: f"{found['bytes'] / 1e6:.3g}"
    memory = f"{megabytes(ours)} / {megabytes(theirs)}" if theirs and theirs["bytes"] else ""
    others = "; ".join(
        f"{label} {duration(found['times']['seconds'])}"
        + (f", {megabytes(found)} MB" if found["bytes"] else "")
        for label, found in best.items()
        if label not in ("xlafront", "jax") and found
    )
    times = duration(ours["times"]["seconds"]), bound + duration(seconds), f"{bound}{ratio:.3g}x"
    targets = [target] if with_target else []
    return line([row.name, *times, *targets, memory, others])


def print_workloads(races: Races, options: argparse.Namespace) -> None:
    columns = ["Workload", "xlafront", "JAX", "Speed ratio"]
    if options.targets:
        columns.append("Target")
    print_header([*columns, "Peak MB, ours / JAX", "Others"])
    for row, best in races:
        print(workload_line(row, best, options.timeout, options.targets), flush=True)
    print()


def print_programs(races: Races, options: argparse.Namespace) -> None:
    """Times of the first call and of a warm one, and at the end how all programs fare together."""
    columns = ["Program", "First call", "JAX", "Ratio", "Warm", "JAX", "Ratio"]
    print_header([*columns, "Ratios of CPU time"])
    ratios: dict[str, dict[str, float]] = {}
    for row, best in races:
        if best["jax"] is None:
            print(line([row.name, "", f"over {duration(options.timeout)}", *[""] * 5]), flush=True)
            continue
        ours, theirs = best["xlafront"]["times"], best["jax"]["times"]
        ratio = ratios[row.name] = {label: theirs[label] / ours[label] for label in ours}
        cells = [row.name]
        for label in "first", "seconds":
            missed = " **missed**" if options.targets and ratio[label] < PROGRAM_TARGET else ""
            cells += [
                duration(ours[label]),
                duration(theirs[label]),
                f"{ratio[label]:.3g}x{missed}",
            ]
        print(line([*cells, f"{ratio['first CPU']:.3g}x, {ratio['CPU']:.3g}x"]), flush=True)
    if ratios:
        print()
        print(summary("First calls", {name: ratio["first"] for name, ratio in ratios.items()}))
        print(summary("Warm calls", {name: ratio["seconds"] for name, ratio in ratios.items()}))


def print_plain(races: Races, options: argparse.Namespace) -> None:
    """Our times with `traceable`, and those of the others as multiples of ours."""
    others = {BY_HAND: "By hand", "jax": "By hand, on JAX", "NumPy": "NumPy", "Numba": "Numba"}
    print_header(["Plain program", "First call", "Warm", *others.values()])
    for row, best in races:
        ours = best["xlafront"]["times"]
        cells = [row.name, duration(ours["first"]), duration(ours["seconds"])]
        for label in others:
            if not best.get(label):
                cells.append("")
                continue
            ratio = best[label]["times"]["seconds"] / ours["seconds"]
            target = {BY_HAND: PROGRAM_TARGET, "NumPy": row.target}.get(label) or 0
            cells.append(f"{ratio:.3g}x" + " **missed**" * (options.targets and ratio < target))
        print(line(cells), flush=True)
    print()


def summary(title: str, ratios: dict[str, float]) -> str:
    worst = min(ratios, key=ratios.__getitem__)
    mean = f"geometric mean of {len(ratios)} programs {geometric_mean(ratios.values()):.3g}x"
    return f"{title}: worst {ratios[worst]:.3g}x ({worst}); {mean}"
