"""`debug.breakpoint`, through streams, a pipe and a terminal."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest

import xlafront as xf
from xlafront import lax
from xlafront.sharding import Mesh, PartitionSpec

SCRIPT = """
import xlafront as xf

def step(total, x):
    state = {"total": total, "name": "sum"}
    xf.debug.breakpoint()
    return total + x, None

@xf.jit
def run(xs):
    doubled = xs * 2
    return xf.lax.scan(step, 0, doubled)[0]

print("result", run(xf.numpy.arange(1, 4)))
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "stops.py").write_text(SCRIPT)
    return [sys.executable, str(tmp_path / "stops.py")]


def test_through_a_pipe(command):
    typed = "p x + 1\nl\nbt\nup\np doubled\ndown\ndown\np nope\nc\npp state\nq\n"
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=120)
    expected = [
        *("stops.py(6)step()", "np.int32(3)", "   6 ->     xf.debug.breakpoint()", "<module>()"),
        *("stops.py(12)run()", "array([2, 4, 6]", "innermost frame", "*** NameError"),
        "{'name': 'sum', 'total': array(2",
    ]
    rest = done.stdout
    for text in expected:
        assert text in rest, done.stdout + done.stderr
        rest = rest[rest.index(text) :]
    assert done.returncode == 0 and "result" not in rest and not done.stderr


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_through_a_terminal(command):
    ours, theirs = os.openpty()
    try:
        os.write(ours, b"c\nc\np int(total) * 111\nc\n")
        subprocess.run(command, stdin=theirs, stdout=theirs, timeout=120, check=True)
        shown = b""
        while b"result 12" not in shown:
            shown += os.read(ours, 4096)
    finally:
        os.close(ours), os.close(theirs)
    assert b"666" in shown


def answers(build, typed):
    """What each `p` prints, when `build(stop)` runs with `stop` as its breakpoint's options."""
    out = io.StringIO()
    build({"stdin": io.StringIO(typed), "stdout": out})
    return [part.split("\n")[0] for part in out.getvalue().split("(xdb) ")[1::2]]


def test_stops_in_each_active_lane_and_only_in_the_forward_pass():
    def build(streams):
        def taken(x):
            y = x * x
            xf.debug.breakpoint(**streams)
            return y

        f = lambda x: lax.cond(x > 0, taken, lambda x: x, x)
        np.testing.assert_array_equal(xf.vmap(xf.grad(f))(np.array([2.0, -1.0, 3.0])), [4, 1, 6])

    assert answers(build, "p float(y)\nc\n" * 3) == ["4.0", "9.0"]


@pytest.mark.cpu
def test_stops_in_each_shard_and_reads_refs():
    def build(streams):
        def body(block):
            total = xf.new_ref(block.sum())
            xf.debug.breakpoint(num_frames=1, **streams)
            return block + total[...]

        mesh, spec = Mesh(np.array(xf.devices()[:2]), ("i",)), PartitionSpec("i")
        xf.jit(xf.shard_map(body, mesh=mesh, in_specs=spec, out_specs=spec))(np.arange(4))

    assert sorted(answers(build, "p int(total)\nc\n" * 2)) == ["1", "5"]


def test_options():
    assert xf.debug.breakpoint(token=3, stdin=io.StringIO(), stdout=io.StringIO()) == 3
    with pytest.raises(ValueError, match="only backend"):
        xf.debug.breakpoint(backend="web")
