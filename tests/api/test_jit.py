import copy
import dataclasses
import functools
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checks import assert_close, compilations

import xlafront as xf
import xlafront.numpy as xnp


@xf.jit
def double(x):
    return 2 * x


def counted(fun):
    def traced(*args, **kwargs):
        traced.traces += 1
        return fun(*args, **kwargs)

    traced.traces = 0
    return traced


def test_one_trace_per_signature():
    f = counted(lambda x: x + 1)
    for x in (1.0, 2.0, np.float32(1), xnp.float32(2), xnp.ones(2), np.zeros(2), {"a": 1}["a"]):
        assert_close(xf.jit(f)(x), np.asarray(x) + 1)
    assert f.traces == 4
    with xf.enable_x64():
        assert xf.jit(f)(1.0).dtype == np.float64
    xf.clear_caches()
    assert (xf.jit(f)(1.0).dtype, f.traces) == (np.float32, 6)


def test_jit_runs_on_xla_and_small_eager_ops_do_not():
    with compilations() as count:
        x = xnp.sin(xnp.arange(17.0)) @ xnp.ones(17)
        assert count() == 0
        xf.jit(lambda x: x * 17.25)(x)
        assert count() == 1
        with xf.eager_numpy(False):
            xnp.sin(np.ones((17, 3)))
        assert count() == 2


def test_structures_that_flatten_alike_are_kept_apart():
    f = xf.jit(lambda *args, **kwargs: (args, kwargs))
    x = xnp.ones(2)
    for _ in range(2):
        for args, kwargs in [((x,), {}), (((x,), {}), {}), ((), {"a": x}), (((), {"a": x}), {})]:
            assert xf.tree.structure(f(*args, **kwargs)) == xf.tree.structure((args, kwargs))


def test_static_arguments_by_number_or_name():
    f = xf.jit(lambda x, n, *, mode="sum": getattr(xnp, mode)(x[:n]), static_argnames=["n", "mode"])
    x = xnp.arange(1.0, 5)
    assert [f(x, 2), f(x, n=3), f(x=x, n=4, mode="prod")] == [3, 6, 24]
    assert xf.jit(lambda x, n: x[:n].sum(), static_argnums=-1)(x, 2) == 3


@dataclasses.dataclass(frozen=True)
class Options:
    rate: object


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: (v,), lambda v: frozenset([v]), Options])
def test_equal_static_arguments_that_differ_are_different_keys(wrap):
    shown = xf.jit(lambda k: len(repr(k)), static_argnums=0)
    values = [wrap(v) for v in (1, True, 1.0, 0.0, -0.0, np.float32(0), np.float32(-0.0))]
    assert [shown(v) for v in values] == [len(repr(v)) for v in values]


def test_signed_zero_arguments_and_literals():
    assert [xf.jit(lambda x: 1 / x)(v) for v in (0.0, -0.0)] == [np.inf, -np.inf]
    assert [1 / (xnp.ones(()) * v) for v in (0.0, -0.0)] == [np.inf, -np.inf]


def test_a_trace_that_captured_a_tracer_is_not_reused():
    current = {}
    add_current = xf.jit(lambda v: v + current["x"])

    def f(x):
        current["x"] = x
        return add_current(x)

    xf.eval_shape(f, xnp.ones(2))
    assert f(xnp.ones(2)).tolist() == [2, 2]


def test_large_constants_are_arguments_and_are_passed_once():
    table = np.arange(100_000, dtype=np.float32)
    lowered = xf.jit(lambda x: sum(x * table for _ in range(5))).lower(1.0)
    assert len(lowered.as_text()) < 5000
    assert lowered.compile().memory_analysis().argument_size_in_bytes < 2 * table.nbytes
    assert lowered.compile()(1.0)[3] == 15


@pytest.mark.parametrize("size", [3, 100_000])
def test_donation(size):
    step = xf.jit(lambda state, x: {"a": state["a"] + x}, donate_argnames="state")
    first = {"a": xnp.zeros(size)}
    second = step(first, 1.0)
    address = second["a"].unsafe_buffer_pointer()
    third = step(second, 1.0)
    assert third["a"].unsafe_buffer_pointer() == address and third["a"][0] == 2
    for use in (lambda x: step({"a": x}, 1.0), xnp.sin, np.asarray, xf.block_until_ready):
        with pytest.raises(RuntimeError, match="donated"):
            use(first["a"])


def test_a_donation_that_no_result_can_use_warns_and_keeps_the_array():
    x = xnp.ones(3)
    with pytest.warns(UserWarning, match=r"not usable: float32\[3\]\. sum has no result") as said:
        assert xf.jit(xnp.sum, donate_argnums=0)(x) == 3
    assert said[0].filename == __file__ and not x.is_deleted()


def test_donation_loses_nothing():
    f = xf.jit(lambda a, b: (a + 1, b + 2), donate_argnums=(0, 1))
    same, source, kept = double(xnp.ones(3)), np.ones(3, np.float32), double(xnp.ones(3))
    view = np.asarray(same)
    assert_close(f(same, same), (np.full(3, 3), np.full(3, 4)))
    with pytest.raises(RuntimeError, match="donated"):
        f(kept, same)
    f(source, 1.0)
    assert (view.tolist(), source.tolist(), kept.tolist()) == ([2] * 3, [1] * 3, [2] * 3)
    assert f(1.0, 1.0) == (2, 3)


@pytest.mark.parametrize("size", [16, 1 << 20])
def test_changing_a_numpy_argument_after_the_call_changes_nothing(size):
    source = np.zeros(size, np.float32)
    result = xf.jit(lambda x: x)(source)
    source[:] = 1
    assert not np.asarray(result).any()


def test_ahead_of_time_stages():
    f = xf.jit(lambda x, n: x @ x * n, static_argnums=1)
    spec = xf.ShapeDtypeStruct((8, 8), np.float32)
    lowered = f.lower(spec, 3)
    compiled = lowered.compile()
    assert "stablehlo.dot_general" in lowered.as_text() and "HloModule" in compiled.as_text()
    assert compiled.cost_analysis()["flops"] >= 2 * 8**3
    assert compiled.memory_analysis().output_size_in_bytes == 256
    assert_close(compiled(np.eye(8)), 3 * np.eye(8))
    assert f.eval_shape(spec, 3) == xf.eval_shape(xnp.sin, spec) == spec
    with pytest.raises(TypeError, match=r"compiled for float32\[8,8\]"):
        compiled(np.eye(8, dtype=np.int32))


def test_methods_pickles_and_copies():
    class Model:
        @functools.partial(xf.jit, static_argnums=0)
        def __call__(self, x):
            return x + 1

    assert Model()(1) == 2
    assert pickle.loads(pickle.dumps(double)) is double
    assert copy.deepcopy(xf.jit(abs))(-2) == pickle.loads(pickle.dumps(xf.jit(abs)))(-2) == 2


def test_a_deep_copy_shares_functions_but_not_the_objects_of_methods():
    settings = {"jit": xf.jit(abs), "pmap": xf.pmap(abs)}
    assert copy.deepcopy(settings) == settings

    class Model:
        def scale(self, x):
            return x * self.factor

    model = Model()
    model.factor, model.step = 2, xf.jit(model.scale)
    twin = copy.deepcopy(model)
    twin.factor = 3
    assert (model.step(1), twin.step(1)) == (2, 3)


def test_a_dropped_function_frees_its_closure():
    weights = xnp.ones(5)
    alive = weakref.ref(weights)
    xf.jit(lambda x, w=weights: x * w)(1.0)
    del weights
    gc.collect()
    assert alive() is None


def test_threads_trace_at_once_each_with_its_own_settings():
    barrier = threading.Barrier(3, timeout=60)

    def work(n):
        with xf.enable_x64(n == 3):
            slope = xf.jit(xf.grad(lambda x: (barrier.wait(), x**n)[1]))(2.0)
        return float(slope), slope.dtype.itemsize

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [2, 3, 4])) == [(4, 4), (12, 8), (32, 4)]


def test_disable_jit_sees_values():
    with xf.disable_jit():
        assert xf.jit(lambda x: 1 if x > 0 else 2)(xnp.asarray(-1)) == 2


def test_ensure_compile_time_eval():
    def f(x):
        with xf.ensure_compile_time_eval():
            count, scaled = int(xf.jit(xnp.sum)(xnp.arange(3))), x * 2
        return xnp.full(count, scaled)

    assert xf.jit(f)(2).tolist() == [4, 4, 4]


def leak():
    kept = []

    def leaky_layer(x):
        kept.append(x * 2)
        return x

    xf.jit(leaky_layer)(1.0)
    return kept[0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xnp.ones(2) + xnp.ones(3), TypeError, r"\(2,\), \(3,\)"),
        (
            lambda: xf.jit(lambda x: x if x > 0 else -x)(1),
            xf.errors.TracerBoolConversionError,
            "cond",
        ),
        (lambda: leak() + 1, xf.errors.UnexpectedTracerError, "leaky_layer"),
        (lambda: double(leak()), xf.errors.UnexpectedTracerError, "leaky_layer"),
        (lambda: xf.jit(lambda y: leak() + y)(1), xf.errors.UnexpectedTracerError, "leaky_layer"),
        (lambda: double({"a": "text"}), TypeError, r"x\['a'\]"),
        (lambda: xf.jit(lambda: "text")(), TypeError, "result"),
        (lambda: xf.jit(lambda x: x, static_argnums=0)([1]), ValueError, "hashable"),
        (lambda: xf.jit(lambda x: x, static_argnums=1), ValueError, "only 1"),
        (lambda: double(np.array([2**40])), OverflowError, "x64"),
        (lambda: xf.jit(3), TypeError, "function"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert double(1) == 2


def test_an_empty_static_argnames_is_not_filled_in():
    is_traced = lambda a, b: isinstance(b, xf.core.Tracer)
    assert xf.jit(is_traced, static_argnums=1, static_argnames=())(1.0, b=2.0)
    assert not xf.jit(is_traced, static_argnums=1)(1.0, b=2.0)


def test_clear_cache_frees_the_executable():
    client, f, x = xf.devices()[0].client, xf.jit(lambda x: x * 7 - 11), xnp.arange(5)
    f(x).block_until_ready()
    gc.collect()
    before = len(client.live_executables())
    f.clear_cache()
    gc.collect()
    assert len(client.live_executables()) == before - 1


def test_a_numpy_constant_is_staged_once_unless_it_changes():
    table = np.arange(5, dtype="float32")

    def f(x):
        first = [xnp.multiply(x, table), xnp.add(x, table)]
        table[0] += 1
        return *first, xnp.add(x, table)

    assert [const[0] for const in xf.make_jaxpr(f)(1.0).consts] == [0, 1]


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("transform", [xf.grad, xf.vmap, xf.jacfwd])
def test_compiler_options_reach_xla_under_a_transformation(transform, inline):
    f = xf.jit(lambda x: (x * x).sum(), compiler_options={"no_such_option": 1}, inline=inline)
    with pytest.raises(xf.errors.JaxRuntimeError, match="no_such_option"):
        transform(f)(xnp.ones(2))


def test_compiler_options_inside_another_program_are_reported():
    f = xf.jit(lambda x: x * x, compiler_options={"xla_backend_optimization_level": 0})
    assert xf.grad(f)(3.0) == 6
    with pytest.warns(UserWarning, match="outermost jit"):
        assert xf.jit(xf.grad(f))(3.0) == 6


def with_a_jvp_rule(table):
    f = xf.custom_jvp(lambda x: x * table.sum())
    f.defjvp(lambda xs, ts: (f(*xs), ts[0]))
    return xf.jit(f)


def with_a_vjp_rule(table):
    f = xf.custom_vjp(lambda x: x * table.sum())
    f.defvjp(lambda x: (jitted(x), None), lambda _, ct: (ct,))
    jitted = xf.jit(lambda x: f(x))
    return jitted


class Logging:
    def __init__(self, table, as_method):
        self.table = table
        self.step = xf.jit(self.run if as_method else lambda x: self.run(x))

    def run(self, x):
        xf.debug.callback(lambda _: self.table, x)
        return x

    __call__ = run


@pytest.mark.parametrize(
    "make",
    [
        with_a_jvp_rule,
        with_a_vjp_rule,
        lambda table: Logging(table, True).step,
        lambda table: Logging(table, False).step,
        lambda table: xf.jit(Logging(table, False)),
    ],
)
def test_a_function_whose_trace_leads_back_to_it_is_freed(make):
    table = xnp.ones(3) * 2
    f, alive = make(table), weakref.ref(table)
    f(1.0), xf.grad(f)(1.0)
    del f, table
    gc.collect()
    assert alive() is None


def test_a_callable_object_keeps_its_traces_between_wrappers():
    class Model:
        traces = 0

        def __call__(self, x):
            self.traces += 1
            return xf.nn.relu(xnp.sort(x))

    model = Model()
    for _ in range(3):
        xf.jit(model)(xnp.ones(2))
        gc.collect()
    assert vars(model) == {"traces": 1}


def test_a_wrapper_does_not_inherit_the_traces_of_its_function():
    def f(x):
        return x + 1

    assert xf.jit(f)(1) == 2
    assert xf.jit(functools.wraps(f)(lambda x: f(x) * 10))(1) == 20
    partial = functools.partial(xnp.add, 1)
    assert xf.jit(partial)(1) == xf.jit(pickle.loads(pickle.dumps(partial)))(1) == 2


@pytest.mark.parametrize("axis", [np.array(0), xnp.array(0)], ids=["NumPy's", "ours"])
def test_a_library_function_takes_a_known_array_as_a_static_argument(axis):
    key, logits = xf.random.key(1), xnp.arange(8.0).reshape(4, 2)
    want = xf.random.categorical(key, logits, 0)
    assert xf.random.categorical(key, logits, axis).tolist() == want.tolist()
