"""Each way of splitting a model gives one device's loss and gradients, with its own collectives."""

import numpy as np
import pytest
from support.meshes import collectives_in, mesh_of, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import NamedSharding, P, lax

WIDTH, HIDDEN, BATCH = 8, 16, 32
block = lambda x, up, down: xnp.tanh(x @ up) @ down
error = lambda prediction, y: xnp.mean((prediction - y) ** 2)


def plain(params, x, y):
    return error(lax.scan(lambda x, layer: (block(x, *layer), None), x, params)[0], y)


def data_parallel(params, x, y):
    return lax.pmean(plain(params, x, y), "i")


def tensor_parallel(params, x, y):
    layer = lambda x, weights: (lax.psum(block(x, *weights), "i"), None)
    return error(lax.scan(layer, x, params)[0], y)


def fully_sharded(params, x, y):
    layer = lambda x, weights: (block(x, *lax.all_gather(weights, "i", tiled=True)), None)
    return lax.pmean(error(lax.scan(layer, x, params)[0], y), "i")


def pipeline(params, x, y):
    """Each device has one layer. Four microbatches enter at the first and leave at the last."""
    stages, stage = lax.axis_size("i"), lax.axis_index("i")

    def tick(arriving, fresh):
        leaving = block(xnp.where(stage == 0, fresh, arriving), params[0][0], params[1][0])
        return lax.ppermute(leaving, "i", [(i, i + 1) for i in range(stages - 1)]), leaving

    feed = xnp.pad(x.reshape(4, -1, WIDTH), [(0, stages - 1), (0, 0), (0, 0)])
    outputs = lax.scan(tick, xnp.zeros_like(feed[0]), feed)[1][stages - 1 :]
    return lax.psum(xnp.where(stage == stages - 1, error(outputs.reshape(y.shape), y), 0), "i")


# The body, the specs of the weights and of the data, and the collectives when done by hand.
PLANS = {
    "data": (data_parallel, (P(), P()), P("i"), {"all_reduce"}),
    "tensor": (tensor_parallel, (P(None, None, "i"), P(None, "i")), P(), {"all_reduce"}),
    "fully sharded": (
        fully_sharded,
        (P(None, "i"), P(None, "i")),
        P("i"),
        {"all_gather", "reduce_scatter", "all_reduce"},
    ),
    "pipeline": (pipeline, (P("i"), P("i")), P(), {"collective_permute", "all_reduce"}),
}


@pytest.mark.parametrize("devices", [4, 8])
@pytest.mark.parametrize(
    ("name", "by_hand"),
    [(name, True) for name in PLANS] + [(name, False) for name in PLANS if name != "pipeline"],
)
def test_training_step(name, by_hand, devices):
    (body, weight_specs, data_spec, expected), mesh = PLANS[name], mesh_of(i=devices)
    params = 0.3 * sample(devices, WIDTH, HIDDEN), 0.3 * sample(devices, HIDDEN, WIDTH, seed=1)
    args = params, sample(BATCH, WIDTH, seed=2), sample(BATCH, WIDTH, seed=3)
    specs = weight_specs, data_spec, data_spec
    shardings = xf.tree.map(lambda spec: NamedSharding(mesh, spec), specs)
    loss = xf.shard_map(body, mesh=mesh, in_specs=specs, out_specs=P()) if by_hand else plain
    step = xf.jit(
        xf.value_and_grad(loss), in_shardings=shardings, out_shardings=(None, shardings[0])
    )
    compiled = step.lower(*args).compile()
    for got, want in zip(*map(xf.tree.leaves, (compiled(*args), xf.value_and_grad(plain)(*args)))):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5)
    found = set(collectives_in(compiled.as_text()))
    assert found == expected if by_hand or name != "fully sharded" else "all_gather" in found


def test_a_chain_of_elementwise_operations_is_constrained_only_at_its_ends():
    def chain(x, length):
        for _ in range(length):
            x = 0.5 * xnp.sin(x) + x
        return x.T

    x = sharded(sample(4, 6), mesh_of(a=2, b=2), "a", "b")
    short, long = (xf.jit(chain, static_argnums=1).lower(x, length) for length in (1, 50))
    assert short.as_text().count("sharding_constraint") == 2
    assert long.as_text().count("sharding_constraint") == 2
    assert not collectives_in(long.compile().as_text())


@pytest.mark.parametrize("count", [2, 2000])
def test_a_step_size_is_written_once_for_all_parameters(count):
    def update(weights, step):
        return [(1 - 0.9**step) * w + (1 - 0.5**step) for w in weights]

    weights = [sharded(sample(4), mesh_of(a=2), "a")] * count
    lowered = xf.jit(update).lower(weights, np.float32(2))
    assert lowered.as_text().count("stablehlo.power") == 2
    if count == 2:
        np.testing.assert_allclose(
            lowered.compile()(weights, np.float32(2)), [0.19 * sample(4) + 0.75] * 2, rtol=1e-5
        )
