"""Each public name of the installed JAX exists with JAX's parameters, or the manual says why not.

The table under "Names" in `docs/differences.md` is the one list of exceptions.
"""

import fnmatch
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from differential import surface
from differential.twins import lookup

import xlafront

HERE = Path(__file__).parent
MANUAL = (HERE.parents[1] / "docs" / "differences.md").read_text(encoding="utf-8")
TABLE = MANUAL.partition("\n### Names\n")[2].partition("\n#")[0]
ROWS = [row.split("|")[1:3] for row in TABLE.splitlines() if row.startswith("| `")]
LISTED = [pattern for names, _ in ROWS for pattern in re.findall("`(.+?)`", names)]


def covers(pattern, path):
    """A module stands for all that is below it."""
    return fnmatch.fnmatchcase(path, pattern) or path.startswith(f"{pattern}.")


@pytest.fixture(scope="module")
def gaps():
    is_left_out = lambda module: any(f"{module}.".startswith(f"{x}.") for x in LISTED)
    theirs = surface.of_jax(is_left_out)
    assert len(theirs["modules"]["numpy"]) > 400 and len(theirs["members"]["Array"]) > 50
    command = [sys.executable, surface.__file__]
    ours = subprocess.check_output(command, input=json.dumps(theirs), text=True)
    return dict(surface.gaps(json.loads(ours), theirs))


def test_the_manual_lists_what_is_missing_and_nothing_else(gaps):
    unlisted = [f"{x} {why}" for x, why in gaps.items() if not any(covers(p, x) for p in LISTED)]
    outdated = [p for p in LISTED if not any(covers(p, x) for x in gaps)]
    assert not unlisted and not outdated, f"Not listed: {unlisted}\nNot missing: {outdated}"


def test_each_row_has_a_reason():
    assert ROWS and all(reason.strip() for _, reason in ROWS)


def test_the_core_of_the_api_needs_no_alias():
    for name in (HERE / "api-names.txt").read_text(encoding="utf-8").split():
        lookup(xlafront, name)
