"""Searches for programs on which the rewrites cost more than their allowance.

Each of `everyday_programs` is compiled with the rewrites off and on, and run if it is small
enough. Times are wall times, so keep the machine idle. A time over its limit is measured again,
and the best of each side counts.
"""

import argparse
import collections
import itertools
import json
import os
import subprocess
import sys
import time

from stress.everyday_programs import Program

import xlafront as xf
from xlafront._src.base.config import override
from xlafront._src.optimize.allowance import REPAYING_RUNS

# With the rewrites, each cost is at most `factor * without + slack`. The slack of a run is the
# jitter of a call.
LIMITS = {"bytes": (1.25, 32 << 20), "compile": (1.3, 0.2), "run": (1.1, 30e-6)}
MOST_BYTES_TO_RUN, MOST_FLOPS_TO_RUN = 1 << 30, 2e10
SECONDS_PER_PROGRAM = 25
ATTEMPTS = 3


def compiled(program, rewrites):
    with override(rewrites=rewrites):
        return xf.jit(lambda *args: program.function(*args)).lower(*program.types).compile()


def planned_bytes(executable):
    memory = executable.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes


def is_within(cost, without, with_rewrites):
    factor, slack = LIMITS[cost]
    return with_rewrites <= factor * without + slack


def _timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def _measure(seed, scale):
    """Print each cost as soon as it is known, since the process may not be given time for all."""
    report = lambda *entry: print(json.dumps(entry), flush=True)
    program, executables = Program(seed, scale), []
    xf.jit(lambda x: x @ x).lower(xf.numpy.ones((2, 2))).compile()  # XLA's own start-up.
    for rewrites in False, True:
        xf.clear_caches()
        seconds, executable = _timed(lambda: compiled(program, rewrites))
        executables.append(executable)
        report("compile", rewrites, seconds)
        report("bytes", rewrites, planned_bytes(executable))
    needed = executable.memory_analysis().argument_size_in_bytes
    needed += max(map(planned_bytes, executables))
    if needed > MOST_BYTES_TO_RUN or executable.cost_analysis().get("flops", 0) > MOST_FLOPS_TO_RUN:
        return
    args, spent = program.arguments(), 0.0
    for rounds in range(200):
        if spent > 0.4 and (rounds >= 4 or spent > 3):
            break
        for rewrites, executable in enumerate(executables):
            seconds, _ = _timed(lambda: xf.block_until_ready(executable(*args)))
            report("run", bool(rewrites), seconds)
            spent += seconds


def _measure_in_child(seed, scale, best):
    """Lower the entries of `best[cost][rewrites]`. Returns the child's error, if it failed."""
    command = [sys.executable, "-m", "stress.cliffs", "--measure", str(seed), str(scale or 0)]
    env = os.environ | {"XLAFRONT_CACHE_DIR": ""}
    error = unfinished = None
    try:
        done = subprocess.run(command, capture_output=True, timeout=SECONDS_PER_PROGRAM, env=env)
        output, error = done.stdout, done.stderr.decode()[-600:] if done.returncode else None
    except subprocess.TimeoutExpired as timeout:
        output, unfinished = timeout.stdout or b"", True
    entries = list(map(json.loads, output.splitlines()))
    if unfinished and entries and not entries[-1][1]:  # Only the rewritten side was cut short.
        spent = sum(value for cost, _, value in entries if cost != "bytes")
        cost = "run" if entries[-1][0] == "run" else "compile"
        entries.append([cost, True, max(SECONDS_PER_PROGRAM - spent - 5, 0)])
    for cost, rewrites, value in entries:
        best[cost][rewrites] = min(value, best[cost].get(rewrites, value))
    return error if entries else None  # Without entries, it is too large even as it is written.


def check_seed(seed, scale=None):
    """The costs that were compared, as `(without, with)`, and a line for each fault."""
    best = collections.defaultdict(dict)
    for _ in range(ATTEMPTS):
        error = _measure_in_child(seed, scale, best)
        costs = {cost: (pair[False], pair[True]) for cost, pair in best.items() if len(pair) == 2}
        over = [cost for cost, pair in costs.items() if not is_within(cost, *pair)]
        if error or set(over) <= {"bytes"}:
            break
    faults = [f"{cost} {costs[cost][0]:.3g} -> {costs[cost][1]:.3g}" for cost in over]
    return costs, [*faults, error] if error else faults


def is_repaid(costs, faults):
    """Whether the only fault is a compile time that the first runs make up for."""
    if [fault.split()[0] for fault in faults] != ["compile"] or "run" not in costs:
        return False
    saved = REPAYING_RUNS * (costs["run"][0] - costs["run"][1])
    return is_within("compile", costs["compile"][0], costs["compile"][1] - saved)


def search(seeds, scale, minutes, verbose):
    outcomes, end = collections.Counter(), time.monotonic() + 60 * minutes
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, seeds):
        costs, faults = check_seed(seed, scale)
        outcomes.update(["programs", *[f"compared {cost}" for cost in costs]])
        kind = "repaid" if is_repaid(costs, faults) else "CLIFF"
        outcomes[kind] += bool(faults)
        if faults or verbose:
            figures = {cost: f"{pair[0]:.3g} -> {pair[1]:.3g}" for cost, pair in costs.items()}
            verdict = f"{kind} {'; '.join(faults)}" if faults else "ok"
            print(f"seed {seed}, {Program(seed, scale)}: {verdict} {figures}", flush=True)
    print(dict(outcomes))
    return outcomes["CLIFF"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="only these")
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--scale", type=int, help="in place of the seed's")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--measure", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        _measure(*options.measure)
    else:
        seeds = options.seeds or itertools.count(options.start)
        sys.exit(search(seeds, options.scale, options.minutes, options.verbose) > 0)
