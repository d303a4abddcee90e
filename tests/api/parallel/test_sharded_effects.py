"""Rule 9 of the effects contract: once outside `shard_map`, once per shard inside."""

import time

import numpy as np
import pytest
from support.meshes import mesh_of, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, lax
from xlafront.experimental import io_callback


class Log(list):
    def __call__(self, tag, x):
        xf.debug.callback(lambda x: self.append((tag, np.asarray(x).tolist())), x, ordered=True)


def test_a_sharded_scan_under_grad_reports_whole_values_in_order():
    log = Log()

    def step(x, _):
        log("x", x)
        return x * x, None

    x = sharded(np.float32([1, 2, 1, 2]), mesh_of(i=4), "i")
    gradient = xf.jit(xf.grad(lambda x: lax.scan(step, x, None, length=3)[0].sum()))(x)
    assert log == [("x", [1, n, 1, n]) for n in (2, 4, 16)]
    assert gradient.tolist() == [8, 1024, 8, 1024]


@pytest.mark.parametrize("compiled", [xf.jit, lambda f: f], ids=["jit", "eager"])
@pytest.mark.parametrize("automatic", [{}, {"j": 2}], ids=["manual", "partly manual"])
def test_shards_report_once_each_between_the_effects_outside(compiled, automatic):
    log, mesh = Log(), mesh_of(**automatic, i=4)

    def slowly(tag, x):  # So that a device that did not wait would overtake.
        time.sleep(0.05 * (tag == "before" or x == 3))
        log.append((tag, int(x)))
        return np.float32(x + 10)

    def body(x):
        log("first", x[0])
        return x * io_callback(lambda x: slowly("second", x), x[0], x[0], ordered=True)

    def f(x):
        xf.debug.callback(lambda: slowly("before", 0), ordered=True)
        y = xf.shard_map(body, mesh=mesh, in_specs=P("i"), out_specs=P("i"), axis_names={"i"})(x)
        log("after", 0)
        return y.sum()

    assert compiled(xf.grad(f))(xnp.arange(4.0)).tolist() == [10, 11, 12, 13]
    assert len(log) == 10 and log[0] == ("before", 0) and log[-1] == ("after", 0)
    assert all(log.index(("first", i)) < log.index(("second", i)) for i in range(4))


def test_a_mask_reaches_the_shards():
    log = Log()
    report = xf.shard_map(
        lambda x: log("x", x[0]), mesh=mesh_of(i=2), in_specs=P("i"), out_specs=None
    )
    f = lambda taken, x: lax.cond(taken, report, lambda x: None, x)
    xf.jit(xf.vmap(f))(xnp.array([False, True]), xnp.array([[1, 2], [3, 4]]))
    assert sorted(log) == [("x", 3), ("x", 4)]


def test_a_pure_callback_gets_whole_values():
    x = sharded(np.arange(4.0), mesh_of(i=4), "i")
    assert xf.jit(lambda x: xf.pure_callback(np.cumsum, x, x))(x).tolist() == [0, 1, 3, 6]


@pytest.mark.parametrize("inside", [True, False])
def test_a_callback_that_raises_does_not_hang_the_others(inside):
    def refuse(x):
        if 2 in x:
            raise KeyError("two")
        return x

    mesh, check = mesh_of(i=4), lambda x: io_callback(refuse, x, x, ordered=True)
    body = lambda x: lax.psum(check(x) if inside else x, "i")
    total = xf.shard_map(body, mesh=mesh, in_specs=P("i"), out_specs=P())
    f = xf.jit(lambda x: total(x if inside else check(x)))
    with pytest.raises(KeyError, match="two"):
        f(xnp.arange(4))
    assert f(xnp.ones(4, int)).tolist() == [4]


@pytest.mark.parametrize("where", ["automatic", "manual", "partly manual"])
@pytest.mark.parametrize("callback", [io_callback, xf.pure_callback])
def test_a_callback_that_raises_ends_the_loop_that_waits_for_it(where, callback):
    def is_done(x):
        if x.min() < 0:
            raise KeyError("negative")
        return x.min() >= 5

    mesh, flag = mesh_of(i=2, j=2), xf.ShapeDtypeStruct((), bool)
    f = lambda x: lax.while_loop(lambda x: ~callback(is_done, flag, x), lambda x: 2 * x, x)
    if where != "automatic":
        axes = {"i", "j"} if where == "manual" else {"i"}
        f = xf.shard_map(f, mesh=mesh, in_specs=P("i"), out_specs=P("i"), axis_names=axes)
    f, on_mesh = xf.jit(f), lambda x: sharded(np.float32(x), mesh, "i")
    assert f(on_mesh([2, 2])).tolist() == [8, 8]
    with pytest.raises(KeyError, match="negative"):
        f(on_mesh([2, -2]))


def test_inspecting_and_drawing_shardings(capsys):
    mesh, seen = mesh_of(a=2, b=2), []
    x = sharded(np.zeros((4, 4)), mesh, "a", "b")

    def f(x):
        xf.debug.inspect_array_sharding(xnp.sin(x).T, callback=seen.append)
        return x.sum()

    xf.jit(xf.grad(f))(x), f(x), xf.jit(f)(np.zeros(2))
    assert [sharding.spec for sharding in seen[:2]] == [P("b", "a")] * 2
    assert seen[2] is xnp.zeros(2).sharding
    xf.debug.visualize_array_sharding(sharded(x, mesh, "b"))
    rule = "+---------+"
    assert capsys.readouterr().out.split("\n") == [
        rule,
        "| CPU 0,2 |",
        rule,
        "| CPU 1,3 |",
        rule,
        "",
    ]
