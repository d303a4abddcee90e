"""Under `async_effects` a call returns first, and its effects keep their order."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.experimental import io_callback


@pytest.fixture(autouse=True)
def deferring():
    with xf.async_effects():
        yield
    xf.effects_barrier()


def test_results_are_ready_while_a_callback_still_waits():
    gate, seen = threading.Event(), []

    def f(x):
        xf.debug.callback(lambda x: seen.append((gate.wait(20), x.item())), x)
        return x * x

    step = xf.jit(xf.vmap(xf.grad(f)))
    assert step(step(np.float32([1, 3]))).tolist() == [4, 12] and seen == []
    gate.set()
    xf.effects_barrier()
    assert seen == [(True, x) for x in (1, 3, 2, 6)]


def test_effects_keep_their_order_with_those_that_cannot_wait():
    seen = []
    note = lambda i: seen.append(int(i))
    count = xf.jit(lambda a, b: lax.fori_loop(a, b, lambda i, _: xf.debug.callback(note, i), None))
    count(0, 600)  # More than one queue holds.
    for start in range(600, 650):  # More calls than may be pending.
        count(start, start + 1)
    xf.debug.callback(note, 650)
    count(651, 700)
    assert xf.jit(lambda: io_callback(lambda: np.int32(len(seen)), xnp.int32(0)))() == 700
    assert seen == list(range(700))


def test_a_failed_check_is_raised_once_and_later(capsys):
    @xf.jit
    def f(x):
        xf.debug.check(x > 0, "x is {}", x)
        xf.debug.print("passed")
        return x + 1

    assert f(-1) == 0
    with pytest.raises(Exception, match="x is -1") as caught:
        xf.effects_barrier()
    assert "earlier call" in caught.value.__notes__[-1]
    assert f(-2) == -1
    with xf.async_effects(False), pytest.raises(type(caught.value), match="x is -2"):
        f(1)
    f(1)
    xf.effects_barrier()
    assert capsys.readouterr().out == "passed\n"


def test_each_shard_has_its_effect():
    seen, mesh = [], xf.make_mesh((2,), ("x",))
    body = lambda x: xf.debug.callback(lambda x: seen.append(x.item()), x) or x
    x = xf.device_put(np.arange(2), xf.NamedSharding(mesh, xf.P("x")))
    xf.jit(xf.shard_map(body, mesh=mesh, out_specs=xf.P("x")))(x)
    xf.effects_barrier()
    assert sorted(seen) == [0, 1]


def test_nothing_is_lost_at_exit_and_callbacks_may_call_programs():
    program = """if True:
        import threading, xlafront as xf
        xf.config.update("async_effects", True)
        inner = xf.jit(lambda x: xf.debug.print("inner {}", x))
        gate = threading.Event()
        xf.jit(lambda: xf.debug.callback(gate.wait))()
        xf.jit(lambda x: xf.debug.callback(inner, x) or xf.debug.check(x < 0, "too large"))(1)
        xf.jit(lambda x: xf.debug.check(x > 5, "too small"))(1)
        gate.set()
    """
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "inner 1\n" and "too large" in done.stderr and "too small" in done.stderr
