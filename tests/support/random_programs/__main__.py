"""Check many random programs."""

import argparse
import sys
import traceback

import xlafront as xf
from support.random_programs.compare import check_seed
from support.random_programs.generate import generate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--start", type=int, default=0)
parser.add_argument("--count", type=int, default=1000)
parser.add_argument("--xla-every", type=int, default=20, help="the rest are interpreted")
options = parser.parse_args()
xf.config.update("enable_checks", True)
xf.config.update("enable_compilation_cache", False)
failed = 0
for seed in range(options.start, options.start + options.count):
    try:
        check_seed(seed, on_xla=seed % options.xla_every == options.xla_every - 1)
    except Exception:
        failed += 1
        print(f"seed {seed}, {generate(seed)[1]}: {traceback.format_exc(-2)[-900:]}", flush=True)
print(f"{options.count - failed} passed, {failed} failed")
sys.exit(failed > 0)
