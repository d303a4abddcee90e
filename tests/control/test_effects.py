"""The effects contract of docs/effects.md."""

import logging
import threading

import numpy as np
import pytest
from support.checks import assert_close, run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.experimental import io_callback

SCALAR = xf.ShapeDtypeStruct((), np.float32)
f32 = np.float32


def feed(*values):
    """An io_callback that returns the next value at each call."""
    remaining = iter(f32(values))
    return lambda: io_callback(lambda: next(remaining), SCALAR, ordered=True)


def founding_case(wrap=lambda f: f):
    def f(c, _):
        xf.debug.print("c = {c}", c=c, ordered=True)
        return c + 1, None

    return xf.value_and_grad(lambda x: lax.scan(wrap(f), x, length=2)[0])


@pytest.mark.parametrize("wrap", [lambda f: f, xf.remat], ids=["plain", "remat"])
def test_a_print_in_scan_survives_value_and_grad(capsys, maybe_jit, wrap):
    assert maybe_jit(founding_case(wrap))(1.0) == (3.0, 1.0)
    assert capsys.readouterr().out == "c = 1.0\nc = 2.0\n"


def test_the_print_is_in_the_forward_scan_only():
    scans = [e for e in xf.make_jaxpr(founding_case())(1.0).eqns if e.primitive.name == "scan"]
    prints = lambda e: [x.primitive.name for x in e.params["jaxpr"].eqns].count("debug_print")
    assert [(e.params["reverse"], prints(e)) for e in scans] == [(False, 1), (True, 0)]


@pytest.mark.parametrize("length", [0, 3])
def test_an_effect_without_operands_fires_at_every_step(log, maybe_jit, length):
    def step(c, _):
        log()
        log(c)
        return c * c, None

    maybe_jit(xf.grad(lambda x: lax.scan(step, x, length=length)[0]))(2.0)
    assert log == [(), 2, (), 4, (), 16][: 2 * length]


def test_an_unused_io_callback_in_scan_fires_under_grad(maybe_jit):
    calls = []
    step = lambda c, _: (io_callback(lambda: calls.append(1), None) or c * c, None)
    maybe_jit(xf.grad(lambda x: lax.scan(step, x, length=3)[0]))(2.0)
    assert len(calls) == 3


@pytest.mark.parametrize("wrap", [lambda f: f, xf.checkpoint], ids=["plain", "checkpoint"])
@pytest.mark.parametrize("checkpoints", [None, 1])
def test_scan_reads_a_fresh_host_value_at_each_step(maybe_jit, wrap, checkpoints):
    read = feed(2, 3, 5)
    step = wrap(lambda c, _: (c * read(), None))
    f = lambda x: lax.scan(step, x, length=3, checkpoints=checkpoints)[0]
    assert maybe_jit(xf.value_and_grad(f))(1.0) == (30, 30)


def test_a_checkpointed_scan_body_is_recomputed_silently(log, maybe_jit):
    step = xf.checkpoint(lambda c, _: (log(c) or c * c, None))
    assert maybe_jit(xf.grad(lambda x: lax.scan(step, x, length=3)[0]))(2.0) == 8 * 2**7
    assert log == [2, 4, 16]


def test_a_linearized_while_loop_is_silent(log):
    f = lambda x: lax.while_loop(lambda v: v < 10, lambda v: log(v) or v * v, x)
    _, push = xf.linearize(f, 2.0)
    assert (push(1.0), push(2.0)) == (32, 64)
    assert log == [2, 4]


def test_a_pullback_is_silent(log):
    _, pull = xf.vjp(xf.jit(lambda x: log(x) or x * x), 3.0)
    assert (pull(1.0), pull(2.0), log) == ((6,), (12,), [3])


def test_an_unbounded_loop_cannot_save_what_an_effect_returned():
    def f(x, **bound):
        read = feed(2, 3, 5)
        return lax.while_loop(lambda v: v < 20, lambda v: v * read(), x, **bound)

    with pytest.raises(ValueError, match="max_steps"):
        xf.grad(f)(1.0)
    assert xf.value_and_grad(f)(1.0, max_steps=8) == (30, 30)


def test_an_effect_may_decide_when_an_unbounded_loop_stops():
    read = feed(1, 1, 1, 0)
    f = lambda x: lax.while_loop(lambda _: read() > 0, lambda v: v * x, 1.0)
    assert xf.value_and_grad(f)(2.0) == (8, 12)


def test_only_the_lanes_that_take_a_branch_report(log, maybe_jit):
    f = maybe_jit(xf.vmap(lambda x: lax.cond(x < 0, log, lambda x: None, x)))
    f(f32([4, 1, 7]))
    assert log == []
    f(f32([4, -1, -7]))
    assert log == [-1, -7]


def test_branches_run_in_index_order_and_idle_lanes_get_zeros(log):
    double = lambda x: io_callback(lambda v: 2 * v, SCALAR, x)
    branches = [lambda x, i=i: log(i, x) or double(x) for i in range(3)]
    got = xf.vmap(lambda i, x: lax.switch(i, branches, x))(np.array([2, 0, 2]), f32([5, 6, 7]))
    assert (log, got.tolist()) == ([(0, 6), (2, 5), (2, 7)], [10, 12, 14])


def test_finished_lanes_of_a_while_loop_are_quiet(log, maybe_jit):
    count = lambda n: lax.while_loop(lambda i: i < n, lambda i: log(n, i) or i + 1, 0)
    assert maybe_jit(xf.vmap(count))(np.array([1, 3])).tolist() == [1, 3]
    assert log == [(1, 0), (3, 0), (3, 1), (3, 2)]


def test_the_test_of_a_while_loop_runs_once_more_than_its_body(log, maybe_jit):
    count = lambda n: lax.while_loop(lambda i: log(n, i) or i < n, lambda i: i + 1, 0)
    assert maybe_jit(xf.vmap(count))(np.array([1, 3])).tolist() == [1, 3]
    assert log == [(1, 0), (3, 0), (1, 1), (3, 1), (3, 2), (3, 3)]


def test_nested_vmaps_report_in_nested_loop_order(log, maybe_jit):
    maybe_jit(xf.vmap(xf.vmap(log)))(np.arange(6).reshape(2, 3))
    assert log == [0, 1, 2, 3, 4, 5]


def test_an_ordered_io_callback_runs_under_vmap_and_checkpoint(maybe_jit):
    seen = []
    half = lambda x: io_callback(lambda v: seen.append(float(v)) or v / 2, SCALAR, x, ordered=True)
    f = lambda xs: xf.vmap(xf.checkpoint(lambda x: x * half(x)))(xs).sum()
    assert maybe_jit(xf.grad(f))(f32([2, 6])).tolist() == [1, 3]
    assert seen == [2, 6]


@pytest.mark.parametrize("jacobian", [xf.jacfwd, xf.jacrev, xf.hessian])
def test_jacobians_report_once(log, jacobian):
    jacobian(lambda x: log(x) or x**3)(f32([1, 2]))
    assert log == [[1, 2]]


def test_the_program_of_a_mapped_print_does_not_grow_with_the_lanes():
    show = xf.jit(xf.vmap(lambda x: xf.debug.print("{}", x)))
    texts = [show.lower(np.zeros(n, f32)).as_text() for n in (2, 1000)]
    assert texts[0].count("\n") == texts[1].count("\n")
    assert texts[1].count("custom_call") == 1


def test_the_rule_replaces_the_function_and_bwd_fires_once_per_pass(log, maybe_jit):
    f = xf.custom_vjp(lambda x: log(0) or x)
    f.defvjp(lambda x: (log(1) or x, None), lambda _, g: (log(2, g) or g,))
    g = maybe_jit(f)
    g(1.0)
    _, pull = xf.vjp(g, 1.0)
    pull(5.0), pull(7.0)
    xf.jvp(g, (1.0,), (1.0,))
    assert log == [0, 1, (2, 5), (2, 7), 1]


def test_bwd_under_a_mapped_cond_fires_only_for_lanes_that_took_the_branch(log):
    f = xf.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, x), lambda x, g: (log(x) or g,))
    lane = lambda x: lax.cond(x > 0, f, lambda x: x, x)
    xf.grad(lambda xs: xf.vmap(lane)(xs).sum())(f32([1, -2, 3]))
    assert log == [1, 3]


def test_an_effect_on_a_tangent_fires_in_forward_mode_only(log, maybe_jit):
    f = xf.custom_jvp(lambda x: x)
    f.defjvp(lambda xs, ts: (xs[0], log(ts[0]) or 2 * ts[0]))
    g = maybe_jit(f)
    xf.jvp(g, (1.0,), (3.0,))
    _, push = xf.linearize(g, 1.0)
    push(4.0), push(5.0)
    assert xf.grad(g)(1.0) == 2
    assert log == [3, 4, 5]


def test_effects_keep_their_order_with_python_around_them(log):
    f = xf.jit(lambda x: log(x[0, 0]) or x @ x)
    for i in range(3):
        f(xnp.full((200, 200), float(i)))
        log.append("after")
    assert log == [0, "after", 1, "after", 2, "after"]


def test_an_exception_reaches_the_caller_as_itself_and_stops_the_call(log, maybe_jit, capfd):
    def fail_at_two(i):
        if i == 2:
            raise KeyError("two")

    def loop(n):
        return lax.fori_loop(0, n, lambda i, c: xf.debug.callback(fail_at_two, i) or log(i) or c, 0)

    f = maybe_jit(loop)
    with pytest.raises(KeyError, match="two"):
        f(5)
    f(1)
    assert log == [0, 1, 0]
    assert capfd.readouterr().err == ""


def test_threads_share_an_executable_but_not_their_effects():
    logs = [[] for _ in range(4)]

    def work(seen):
        step = lambda c, _: (xf.debug.callback(lambda v: seen.append(int(v)), c) or c + 1, None)
        for start in range(0, 200, 20):
            lax.scan(step, start, length=20)

    threads = [threading.Thread(target=work, args=(seen,)) for seen in logs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert logs == [list(range(200))] * 4


def test_prints_are_not_lost_at_exit():
    program = """
        import xlafront as xf
        step = lambda c, _: (xf.debug.print("{}", c) or c + 1, None)
        xf.jit(lambda: xf.lax.scan(step, 0, length=500))()
    """
    assert run_script(program).split() == list(map(str, range(500)))


def test_print_formats(capsys, maybe_jit):
    def show(x, n, v):
        xf.debug.print(
            "{:6.2f}|{n:03d}|{v:.1f}|{tree}|{}|{}", x, "text", 0.1, n=n, v=v, tree={"a": n}
        )

    maybe_jit(show)(f32(1.5), np.int32(7), f32([1, 2]))
    assert capsys.readouterr().out == "  1.50|007|[1.0 2.0]|{'a': array(7, dtype=int32)}|text|0.1\n"


def test_log_goes_to_logging(caplog):
    with caplog.at_level(logging.INFO, "xlafront.debug"):
        xf.jit(lambda x: xf.debug.log("x = {}", x))(3)
    assert caplog.messages == ["x = 3"]


@pytest.mark.parametrize("callback", [io_callback, xf.pure_callback])
@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (np.zeros(3, f32), r"float32\[3\]"),
        (np.zeros(2, np.int32), r"int32\[2\]"),
        (None, "NoneType"),
        ("text", "promised"),
        ((np.zeros(2, f32),) * 2, "promised"),
    ],
)
def test_a_wrong_result_is_refused(maybe_jit, callback, result, complaint):
    f = maybe_jit(lambda: callback(lambda: result, xf.ShapeDtypeStruct((2,), f32)))
    with pytest.raises(ValueError, match=complaint):
        f()


def test_a_wrong_result_structure_is_refused():
    with pytest.raises(ValueError, match="structure"):
        xf.jit(lambda: io_callback(lambda: {"b": f32(1)}, {"a": SCALAR}))()


@pytest.mark.parametrize(
    ("method", "shapes"),
    [
        (None, [((), ())] * 3),
        ("sequential", [((), ())] * 3),
        ("expand_dims", [((3,), (1,))]),
        ("broadcast_all", [((3,), (3,))]),
    ],
)
def test_pure_callback_under_vmap(maybe_jit, method, shapes):
    seen = []
    add = lambda x, y: seen.append((x.shape, y.shape)) or x + y
    f = lambda x: xf.pure_callback(add, SCALAR, x, f32(10), vmap_method=method)
    assert_close(maybe_jit(xf.vmap(f))(f32([1, 2, 3])), f32([11, 12, 13]))
    assert seen == shapes


def test_pure_callback_is_dropped_if_unused_and_has_no_derivative():
    xf.jit(lambda x: (xf.pure_callback(pytest.fail, SCALAR, x), x)[1])(1.0)
    with pytest.raises(ValueError, match="no derivative"):
        xf.grad(lambda x: xf.pure_callback(np.sin, SCALAR, x))(1.0)


def test_callbacks_take_strided_results_keys_and_bfloat16(maybe_jit):
    x = np.arange(6, dtype=f32).reshape(2, 3)
    transposed = lambda x: xf.pure_callback(lambda v: v.T, xf.ShapeDtypeStruct((3, 2), x.dtype), x)
    assert_close(maybe_jit(transposed)(x), x.T)
    assert_close(maybe_jit(transposed)(x.astype(xnp.bfloat16)), x.T)
    key = xf.random.key(3)
    assert maybe_jit(lambda k: io_callback(lambda v: v, k, k))(key) == key


def test_a_print_uses_the_print_options_of_its_trace(capsys):
    def show(x):
        with np.printoptions(precision=1):
            xf.debug.print("{}", x)
        xf.debug.print("{}", x)

    xf.jit(show)(np.float32([0.125, 4.5625]))
    assert capsys.readouterr().out == "[0.1 4.6]\n[0.125  4.5625]\n"


@pytest.mark.parametrize(
    ("fold", "expected"),
    [
        (lambda x, combine: lax.reduce(x, 0, combine, (0,)), 15),
        (lambda x, combine: lax.reduce_window(x, 0, combine, (2,)), [3, 6, 12]),
    ],
    ids=["reduce", "reduce_window"],
)
def test_a_reducer_may_call_a_pure_callback(fold, expected):
    def combine(a, b):
        return xf.pure_callback(np.bitwise_or, a, a, b, vmap_method="broadcast_all")

    assert xf.jit(lambda x: fold(x, combine))(xnp.array([1, 2, 4, 8])).tolist() == expected
