import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO = EXAMPLES / "char_transformer.py"
TEXT = "the quick brown fox jumps over the lazy dog, naïvely.\n" * 30


def run(*args):
    return subprocess.run([sys.executable, *args], capture_output=True, encoding="utf-8")


def test_the_demo_learns_a_text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    done = run(DEMO, tmp_path / "text.txt", "--steps", "120")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^step +(\d+)", done.stdout, re.MULTILINE) == ["0", "100"]
    loss, entropy = map(
        float, re.search(r"final loss (\S+) nats, against (\S+)", done.stdout).groups()
    )
    assert loss < entropy / 3 and "quick brown" in done.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_it_reads_text_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "text.txt").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert runpy.run_path(DEMO)["read_text"](tmp_path / "text.txt", None) == TEXT


@pytest.mark.parametrize(
    ("contents", "message"),
    [(None, "No such file"), (b"short", "needs more"), (TEXT.encode("cp1252"), "--encoding")],
    ids=["missing", "short", "cp1252"],
)
def test_it_says_what_is_wrong_with_a_file(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "text.txt").write_bytes(contents)
    done = run(DEMO, tmp_path / "text.txt")
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_the_ode_example_recovers_its_parameter():
    done = run(EXAMPLES / "adaptive_ode.py", "--steps", "60")
    assert abs(float(re.search(r"fitted damping (\S+)", done.stdout)[1]) - 1.5) < 0.05, done
