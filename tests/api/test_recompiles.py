"""Counts of traces and compilations, and the reasons for them."""

import dataclasses
import functools
import gc
import warnings
import weakref

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp

x3 = np.ones(3, "float32")


@pytest.fixture(autouse=True)
def empty_caches():
    xf.clear_caches()


def counts(jitted):
    stats = jitted.compile_stats()
    return stats.traces, stats.compilations


def test_a_function_counts_its_traces_and_compilations():
    f = xf.jit(lambda x: xnp.sin(x) * 2)
    before = f.compile_stats()
    for size in 3, 3, 4, 3:
        f(np.ones(size))
    stats = f.compile_stats()
    assert (before.traces, stats.traces, stats.compilations, stats.disk_loads) == (0, 2, 2, 0)
    assert min(stats.trace_seconds, stats.lower_seconds, stats.compile_seconds) > 0
    f.lower(np.ones(5)).compile()
    assert counts(f) == (3, 3)


def test_derivatives_count_and_calls_inside_another_program_only_trace():
    f = xf.jit(lambda x: xnp.sin(x).sum())
    xf.jit(lambda x: f(x) + 1)(x3)
    assert counts(f) == (1, 0)
    for _ in range(2):
        xf.grad(f)(x3)
        assert counts(f) == (1, 2)  # The forward and the backward pass.


def test_loads_from_disk_are_not_compilations(tmp_path, monkeypatch):
    monkeypatch.setenv("XLAFRONT_CACHE_DIR", str(tmp_path))
    f = xf.jit(lambda x: x * 5)
    f(x3)
    xf.clear_caches()
    f(x3)
    assert (*counts(f), f.compile_stats().disk_loads) == (2, 1, 1)


def test_the_history_does_not_keep_a_function_alive():
    f = lambda x: x + 1
    with xf.explain_cache_misses():
        xf.jit(f)(x3)
    alive = weakref.ref(f)
    del f
    gc.collect()
    assert alive() is None


def test_the_history_does_not_keep_a_traced_value():
    apply = xf.jit(lambda f: f(), static_argnums=0)
    with xf.check_tracer_leaks():
        assert xf.grad(lambda y: apply(lambda: y * 2))(1.0) == 2


def test_log_compiles(caplog):
    @xf.jit
    def step(x):
        return xnp.tanh(x).mean()

    step(np.ones(2, "float32"))
    with xf.log_compiles():
        step(np.ones(2, "float32"))
        assert caplog.messages == []
        step(x3)
    steps = [message.partition(" in ")[0] for message in caplog.messages]
    assert steps == [f"{done} step(float32[3])" for done in ("Traced", "Lowered", "Compiled")]


@pytest.mark.parametrize("transform", [lambda f: f, xf.grad])
def test_one_warning_names_the_argument(transform):
    @xf.jit
    def loss(w, batch):
        return (w * batch["tokens"][1]).sum()

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for size in range(1, 13):
            assert transform(loss)(1.0, {"tokens": [x3, np.ones(size)]}) == size
            assert len(said) == (size >= 10)
    assert (said[0].category, said[0].filename) == (xf.errors.RecompilationWarning, __file__)
    expected = "batch['tokens'][1] changed shape from float32[9] to float32[10]. Pad it"
    assert str(said[0].message).startswith("loss keeps recompiling")
    assert expected in str(said[0].message)


def test_no_warning_where_nothing_recompiles_by_accident():
    layer = xf.jit(lambda x: x.sum())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        xf.jit(lambda x: [layer(x[:n]) for n in range(20)])(np.ones(20))
        for size in range(20):
            layer.lower(np.ones((size, 1)))
            xf.nn.softmax(xnp.ones(size + 1))
            xf.jit(layer.__wrapped__)(x3)


class Options:
    pass


@dataclasses.dataclass(frozen=True)
class Sizes:
    width: int


@pytest.mark.parametrize(
    "first, second, reason",
    [
        ((x3, 1), (x3, 2), "the static argument mode changed from 1 to 2."),
        ((x3, 1), (x3, True), "mode changed from 1 to True"),
        ((x3, Sizes(1)), (x3, Sizes(2)), "from Sizes(width=1) to Sizes(width=2)"),
        ((x3, Options()), (x3, Options()), "another Options object, and those compare by identity"),
        ((x3,), (x3.astype("int32"),), "params changed type from float32[3] to int32[3]"),
        ((1.0,), (np.float32(1),), "params was weakly typed, like a Python scalar, and is now str"),
        (({"a": x3},), ({"a": x3, "b": x3},), "params changed structure: at the top, only the"),
        ((x3,), (x3, 0), "called with (params), now with (params, mode)"),
        (([x3] * 2000,), ([x3[:2]] * 2000,), "params[2] changed shape from float32[3] to float32"),
    ],
)
def test_explanations(first, second, reason, caplog):
    f = xf.jit(lambda params, mode=0: 0, static_argnames="mode")
    f.trace(*first)
    with xf.explain_cache_misses():
        f.trace(*first), f.trace(*second), f.trace(*second)
    (message,) = caplog.messages
    assert reason in message and "test_recompiles.py:" in message and len(message) < 500


@pytest.mark.cpu
def test_misses_that_are_not_about_types(caplog):
    def scale(x, by):
        return x * by

    f = xf.jit(scale)
    with xf.explain_cache_misses():
        f(x3, 2)
        f(xf.device_put(x3, xf.devices()[1]), 2)
        with xf.numpy_rank_promotion("warn"):
            f(x3, 2)
        f.clear_cache()
        f(x3, 2)
        xf.jit(functools.partial(scale, by=2))(x3)
        xf.grad(lambda y: xf.jit(lambda: y)())(1.0)
    reasons = [
        "its first call",
        "x was uncommitted on the default device, and is now committed to",
        "the setting numpy_rank_promotion changed from 'allow' to 'warn'",
        "no earlier trace is left",
        "a new function object",
        "closes over a traced value",
    ]
    for reason, message in zip(reasons, caplog.messages, strict=True):
        assert reason in message


def test_a_miss_is_compared_with_the_nearest_earlier_call(caplog):
    f = xf.jit(lambda a, b, c: 0)
    f.trace(x3, x3, x3), f.trace(1, 1, 1)
    with xf.explain_cache_misses():
        f.trace(x3, x3[:1], x3)
    assert ": b changed shape from float32[3] to float32[1]. Pad" in caplog.text
