"""Tests that `test_alias.py` runs in a process where `jax` is the alias."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.example_libraries import optimizers, stax
from jax.experimental.layout import Format
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def test_a_primitive_with_rules_in_tables():
    scale_p = Primitive("scale")
    scale_p.def_impl(lambda x, *, by: np.asarray(x) * by[0])
    scale_p.def_abstract_eval(lambda x, *, by: jax.core.ShapedArray(x.shape, x.dtype))
    mlir.register_lowering(scale_p, mlir.lower_fun(lambda x, *, by: x * by[0], False))
    ad.primitive_jvps[scale_p] = lambda xs, ts, **p: (
        scale_p.bind(*xs, **p),
        scale_p.bind(*ts, **p),
    )
    ad.primitive_transposes[scale_p] = lambda ct, x, **p: [scale_p.bind(ct, **p)]
    batching.primitive_batchers[scale_p] = lambda xs, axes, **p: (scale_p.bind(*xs, **p), axes[0])
    slopes = jax.vmap(jax.grad(lambda x: scale_p.bind(x, by=[3]) ** 2))
    for run in (slopes, jax.jit(slopes)):
        np.testing.assert_array_equal(run(jnp.arange(3.0)), [0, 18, 36])


def test_a_primitive_with_rules_in_a_subclass():
    class Both(Primitive):
        multiple_results = True

        def impl(self, x):
            return np.asarray(x), -np.asarray(x)

        def abstract_eval(self, x):
            return (x, x), jax.core.no_effects

    both_p = Both("both")
    mlir.register_lowering(both_p, mlir.lower_fun(lambda x: [x, -x]))
    for run in both_p.bind, jax.jit(both_p.bind):
        assert [(isinstance(x, jax.Array), x) for x in run(2.0)] == [(True, 2), (True, -2)]


def test_a_network_of_stax_keeps_its_batch_size_open():
    layers = stax.Conv(2, (2, 2)), stax.AvgPool((2, 2), (2, 2)), stax.Flatten, stax.Dense(3)
    init, apply = stax.serial(*layers)
    shape, params = init(jax.random.key(0), (-1, 5, 5, 1))
    assert shape == (-1, 3) and jax.eval_shape(apply, params, np.ones((7, 5, 5, 1))).shape == (7, 3)


def test_a_jaxpr_runs_with_other_constants():
    weights = jnp.ones(2)
    closed = jax.make_jaxpr(lambda x: x @ weights)(weights)
    assert jax.core.eval_jaxpr(closed.jaxpr, [2 * weights], np.arange(2.0)) == [2]
    rebuilt = jax.extend.core.ClosedJaxpr(jaxpr=closed.jaxpr, consts=[3 * weights])
    assert jax.extend.core.jaxpr_as_fun(rebuilt)(np.arange(2.0)) == [3]


@pytest.mark.parametrize("transform", [jax.jit, lambda f: f])
def test_an_error_in_a_callback_has_its_own_type_and_that_of_jax(transform):
    with pytest.raises(jax.errors.JaxRuntimeError, match="missing") as caught:
        transform(lambda x: jax.pure_callback(lambda x: {}["missing"], x, x))(jnp.ones(2))
    assert isinstance(caught.value, KeyError)


def test_the_first_step_of_adam_has_the_size_of_the_rate():
    init, update, read = optimizers.adam(0.5)
    state = update(0, {"x": jnp.array([3.0, -0.1])}, init({"x": jnp.ones(2)}))
    np.testing.assert_allclose(read(state)["x"], [0.5, 1.5], rtol=1e-4)


def test_flags_for_jax_are_refused_and_others_left_alone(monkeypatch):
    monkeypatch.setattr("sys.argv", argv := ["train.py", "--steps=3"])
    jax.config.parse_flags_with_absl()
    argv.append("--jax_enable_x64")
    with pytest.raises(NotImplementedError, match="JAX_ENABLE_X64"):
        jax.config.parse_flags_with_absl()


def test_a_format_stands_for_its_sharding():
    where = jax.sharding.SingleDeviceSharding(jax.devices()[-1])
    moved, left = jax.device_put([np.ones(2), 2.0], [Format(None, where), Format()])
    assert moved.sharding == where and moved.committed and not left.committed
    with pytest.raises(TypeError, match="takes a Layout"):
        Format((1, 0), where)


def test_what_large_models_call():
    from jax.experimental.layout import Layout
    from jax.experimental.xla_metadata import set_xla_metadata

    with jax.default_prng_impl("unsafe_rbg"), set_xla_metadata(a=1):
        lowered = jax.jit(lambda key: jax.random.bits(key, (2, 3))).lower(jax.random.PRNGKey(0))
        x = lowered.compile()(jax.random.PRNGKey(0))
    assert "rng_bit_generator" in lowered.as_text() and 'a = "1"' in lowered.as_text()
    with jax.transfer_guard("disallow"):
        y = jax.device_put(x, Format(Layout((1, 0)), x.sharding))
    assert y.format.layout.major_to_minor == (1, 0) and y.tolist() == x.tolist()


def test_listeners_hear_what_is_recorded_until_they_leave():
    heard = []
    listener = lambda *values, **labels: heard.append((*values, labels))
    jax.monitoring.register_event_listener(listener)
    jax.monitoring.register_event_duration_secs_listener(listener)
    jax.monitoring.record_event("saved", step=3)
    jax.monitoring.record_scalar("unheard", 1)
    jax.monitoring.unregister_event_listener(listener)
    jax.monitoring.record_event("unheard")
    jax.monitoring.record_event_duration_secs("writing", 0.5)
    jax.monitoring.clear_event_listeners()
    jax.monitoring.record_event_duration_secs("unheard", 0.5)
    assert heard == [("saved", {"step": 3}), ("writing", 0.5, {})]


def test_the_backend_and_the_job_of_a_lone_process():
    backend, job = jax.extend.backend, jax._src.distributed.global_state
    assert backend.get_backend().devices() == jax.devices()
    assert backend.backends()["cpu"] is backend.get_backend("cpu")
    assert (job.client, job.process_id, job.num_processes) == (None, 0, 1)
