"""Run a library's own tests under the alias, then on JAX those that failed.

Other options go to pytest; `--sample 100` runs only that many tests.
"""

import argparse
import collections
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from suite_plugin import read_outcomes

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("library")
parser.add_argument("--checkout", type=Path, help="holds tests/, if the package has no tests")
parser.add_argument("--target", type=float, default=0.98, help="the share that has to pass")
options, for_pytest = parser.parse_known_args()
tests = options.checkout and options.checkout.resolve() / "tests"
tests = tests or Path(importlib.util.find_spec(options.library).origin).parent


def run(outcomes, *alias, only=()):
    command = [sys.executable, *alias, "-m", "pytest", "-q", "--tb=no", "-c", os.devnull, tests]
    command += ["--rootdir", tests.parent, "--continue-on-collection-errors", *for_pytest, *only]
    command += ["-p", "no:cacheprovider", "-p", "suite_plugin", f"--outcomes={outcomes}"]
    path = [str(Path(__file__).parent.resolve()), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    if subprocess.run(command, env=environment).returncode not in (0, 1):
        sys.exit("pytest did not finish.")
    return read_outcomes(outcomes)


with tempfile.TemporaryDirectory() as folder:
    ours = run(log := Path(folder, "xlafront"), "-m", "xlafront")
    counts = collections.Counter(ours.values())
    theirs = run(Path(folder, "jax"), only=[f"--failed-in={log}"]) if counts["failed"] else {}

only_ours = sorted(test for test, outcome in theirs.items() if outcome == "passed")
for test in only_ours:
    print("Passes only on JAX:", test)
expected = counts["passed"] + len(only_ours)
print(f"{options.library}: {counts['passed']} of {expected} pass. Under the alias: {dict(counts)}")
sys.exit(not expected or counts["passed"] < options.target * expected)
