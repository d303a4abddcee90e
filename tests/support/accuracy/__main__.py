"""Run the whole sweep, and print the misses and their count."""

import argparse
import collections
import importlib
import re

from support.accuracy import BOUNDS
from support.accuracy.cases import CASES
from support.accuracy.references import References
from support.accuracy.sweep import sweep

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="picks the cases whose names it matches")
parser.add_argument("--frontend", default="xlafront", choices=["xlafront", "jax"])
parser.add_argument("--points", type=int, default=100, help="for each function and dtype")
parser.add_argument("--dtypes", nargs="+", default=list(BOUNDS), choices=list(BOUNDS))
parser.add_argument("--modes", nargs="+", default=["eager", "jit"], choices=["eager", "jit"])
parser.add_argument("--show", type=int, default=2, help="misses for each function, dtype and mode")
parser.add_argument("--cache", default="build/accuracy", help="empty it when a reference changes")
options = parser.parse_args()

xf = importlib.import_module(options.frontend)
for module in ("numpy", "nn", "scipy.special", "scipy.stats"):
    importlib.import_module(f"{options.frontend}.{module}")
totals = collections.defaultdict(collections.Counter)
for case in (case for case in CASES if re.search(options.pattern, case.name)):
    references = References(case, options.cache)
    for dtype in options.dtypes:
        for mode in options.modes:
            tally, misses = sweep(xf, case, references, dtype, options.points, mode == "jit")
            totals[dtype, mode].update(tally, misses=len(misses), missing=bool(misses), cases=1)
            if misses:
                print(
                    f"{case.name} {dtype} {mode}: {len(misses)} of {tally['compared']}", flush=True
                )
                for miss in sorted(misses, key=lambda miss: -miss.error)[: options.show]:
                    print(f"    {miss}")
    references.save()
for (dtype, mode), total in totals.items():
    print(
        f"{dtype} {mode}: {total['misses']} misses among {total['compared']} results, in "
        f"{total['missing']} of {total['cases']} functions; {total['unknown']} had no reference"
    )
