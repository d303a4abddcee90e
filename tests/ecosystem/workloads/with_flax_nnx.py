import jax
import jax.numpy as jnp
import optax
from flax import errors, nnx

from workloads import data, raises

jax.config.update("jax_num_cpu_devices", 2)


class Net(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(2, 4, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(4, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 4, decode=False, rngs=rngs)
        self.rnn = nnx.RNN(nnx.LSTMCell(4, 6, rngs=rngs), rngs=rngs)
        self.head = nnx.Linear(6, 1, rngs=rngs)

    def __call__(self, x):
        x = nnx.avg_pool(nnx.relu(self.norm(self.conv(x))), (2, 2), (2, 2))
        x = self.attention(self.dropout(x).reshape(len(x), -1, 4))
        return self.head(self.rnn(x)[:, -1])


def train_and_evaluate():
    model, x, y = Net(nnx.Rngs(0)), data(8, 6, 6, 2), data(8, 1)
    optimizer = nnx.Optimizer(model, optax.sgd(0.1, 0.9), wrt=nnx.Param)
    metrics = nnx.MultiMetric(loss=nnx.metrics.Average("loss"))

    @nnx.jit
    def step(model, optimizer, metrics):
        loss, grads = nnx.value_and_grad(lambda model: jnp.mean((model(x) - y) ** 2))(model)
        optimizer.update(model, grads)
        metrics.update(loss=loss)

    for _ in range(5):
        step(model, optimizer, metrics)
    model.eval()
    assert "Linear" in repr(model)
    return metrics.compute(), nnx.state(model, nnx.Any(nnx.Param, nnx.BatchStat)), model(x)


def stacked_layers():
    make = lambda key: nnx.Linear(4, 4, rngs=nnx.Rngs(key))
    stack = nnx.vmap(make)(jax.random.split(jax.random.key(0), 3))
    layer = nnx.remat(lambda x, linear: jnp.tanh(linear(x)))
    run = nnx.scan(layer, in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)
    shapes = nnx.state(nnx.eval_shape(lambda: make(0)))
    grads = nnx.grad(lambda stack: run(jnp.asarray(data(2, 4)), stack).sum())(stack)
    return grads, [x.shape for x in jax.tree.leaves(shapes)]


def mutation_from_another_trace():
    count = nnx.Variable(jnp.zeros(()))
    return raises(errors.TraceContextError, jax.jit(lambda x: count.set_value(x)), 1.0)


def sharded_parameters():
    mesh = jax.make_mesh((2,), ("model",), (jax.sharding.AxisType.Auto,))
    init = nnx.with_partitioning(nnx.initializers.normal(), (None, "model"))
    with jax.set_mesh(mesh):
        layer = nnx.Linear(4, 6, kernel_init=init, rngs=nnx.Rngs(0))
        out = nnx.jit(lambda layer, x: layer(x))(layer, data(2, 4))
    return out, layer.kernel[...].addressable_shards[0].data.shape
