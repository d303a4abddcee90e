"""Run the whole sweep, and print the misses and their count."""

import argparse
import collections
import itertools
import re

from support.accuracy import BOUNDS
from support.accuracy.cases import CASES
from support.accuracy.references import References
from support.accuracy.sweep import judge
from support.accuracy.worker import Worker

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="picks the cases whose names it matches")
parser.add_argument("--frontend", default="xlafront", choices=["xlafront", "jax"])
parser.add_argument("--points", type=int, default=100, help="for each function and dtype")
parser.add_argument("--dtypes", nargs="+", default=list(BOUNDS), choices=list(BOUNDS))
parser.add_argument("--modes", nargs="+", default=["eager", "jit"], choices=["eager", "jit"])
parser.add_argument("--show", type=int, default=2, help="misses for each function, dtype and mode")
parser.add_argument("--cache", default="build/accuracy", help="empty it when a reference changes")
options = parser.parse_args()

cases = [case for name, case in CASES.items() if re.search(options.pattern, name)]
if not cases:
    parser.error(f"no case has a name that matches {options.pattern!r}")
worker, totals = Worker(options.frontend), collections.defaultdict(collections.Counter)
for case in cases:
    references = References(case, options.cache)
    for dtype, mode in itertools.product(options.dtypes, options.modes):
        args, title = case.points(dtype, options.points), f"{case.name} {dtype} {mode}"
        if (results := worker.evaluate(case, args, mode == "jit")) is None:
            print(f"{title}: did not finish", flush=True)
            totals[dtype, mode].update(unfinished=1)
            continue
        tally, misses = judge(case, references, args, results)
        totals[dtype, mode].update(tally, misses=len(misses), missing=bool(misses))
        if misses or tally["refused"]:
            counts = f"{len(misses)} of {tally['compared']}, {tally['refused']} refused"
            print(f"{title}: {counts}", flush=True)
            for miss in sorted(misses, key=lambda miss: -miss.error)[: options.show]:
                print(f"    {miss}")
    references.save()
for (dtype, mode), total in totals.items():
    print(
        f"{dtype} {mode}: {total['misses']} misses among {total['compared']} results, in "
        f"{total['missing']} of {len(cases)} functions; {total['refused']} results were refused, "
        f"{total['unknown']} had no reference, and {total['unfinished']} functions did not finish"
    )
