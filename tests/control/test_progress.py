"""`progress=` on loops."""

import re
import sys
import time

import numpy as np
import pytest

import xlafront as xf
from xlafront import lax
from xlafront._src.control import progress
from xlafront.sharding import Mesh, NamedSharding, PartitionSpec

LOOPS = {
    "scan": lambda x, **kw: lax.scan(lambda c, _: (c * 1.01, c), x, length=50, unroll=3, **kw)[0],
    "fori_loop": lambda x, **kw: lax.fori_loop(0, 50, lambda i, c: c * 1.01, x, **kw),
    "while_loop": lambda x, **kw: lax.while_loop(lambda c: c < 1.64, lambda c: c * 1.01, x, **kw),
}


def without_jit(f):
    return xf.disable_jit()(f)


ROUTES = {
    "plain": lambda f: f,
    "python": without_jit,
    "grad": lambda f: xf.jit(xf.grad(f)),
    "checkpoint": lambda f: xf.grad(xf.checkpoint(f)),
    "vmap": lambda f: lambda x: xf.vmap(f)(np.array([x, 1.3])),
}


def finished_bars(capsys):
    return [line.split("\r")[-1] for line in capsys.readouterr().err.split("\n")[:-1]]


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("name", LOOPS)
def test_one_bar_counts_the_steps_and_changes_nothing(name, route, capsys):
    got = route(lambda x: LOOPS[name](x, progress=True))(1.0)
    (bar,) = finished_bars(capsys)
    assert re.match(rf"{name}: (100%.* 50/50|50it)", bar)
    np.testing.assert_allclose(got, route(LOOPS[name])(1.0), rtol=1e-5)


def test_the_bar_moves_while_the_loop_runs(capsys):
    lax.fori_loop(
        0, 3, lambda i, _: xf.debug.callback(lambda: time.sleep(0.06)), None, progress="naps"
    )
    assert re.search(r"(?s)naps.* 1/3.* 3/3", capsys.readouterr().err)


def test_a_fast_loop_seldom_calls_the_host(monkeypatch, capsys):
    steps, reach = [], progress._Meter.reach
    monkeypatch.setattr(progress._Meter, "reach", lambda *a: steps.append(a[1]) or reach(*a))
    assert lax.fori_loop(0, 100_000, lambda i, c: c + 1, 0, progress=True) == 100_000
    assert steps[-1] == 100_000 and len(steps) < 100


def test_a_failure_closes_the_bar(capsys):
    with pytest.raises(xf.errors.CheckError):
        lax.fori_loop(0, 9, lambda i, _: xf.debug.check(i < 5, "five"), None, progress=True)
    assert len(finished_bars(capsys)) == 1


def test_sharded_operands(capsys):
    sharding = NamedSharding(Mesh(np.array(xf.devices()[:2]), ("i",)), PartitionSpec("i"))
    got = LOOPS["fori_loop"](xf.device_put(np.ones(4), sharding), progress=True)
    np.testing.assert_allclose(got, 1.01**50, rtol=1e-5)
    assert len(finished_bars(capsys)) == 1


def test_without_tqdm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"xlafront\[progress\]"):
        LOOPS["scan"](1.0, progress=True)
