import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import serialization
from flax.training.train_state import TrainState

from workloads import data


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        return x + nn.SelfAttention(2)(nn.LayerNorm()(x)), None


class Net(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.BatchNorm(False)(nn.Conv(4, (3,))(nn.Embed(10, 4)(tokens)))
        x = nn.Dropout(0.1, deterministic=False)(nn.max_pool(x, (2,)))
        stack = nn.scan(
            nn.remat(Block), variable_axes={"params": 0}, split_rngs={"params": True}, length=2
        )
        return nn.Dense(1)(nn.RNN(nn.GRUCell(6))(stack()(x, None)[0])[:, -1])


def train_save_and_load():
    model, tokens, y = Net(), data(8, 6, 10).argmax(-1), data(8, 1)
    variables = jax.jit(model.init)(jax.random.key(0), tokens)
    state = TrainState.create(apply_fn=model.apply, params=variables["params"], tx=optax.sgd(0.01))

    @jax.jit
    def step(state, stats, key):
        def loss(params):
            out, new = model.apply(stats | {"params": params}, tokens, rngs=key, mutable=[*stats])
            return jnp.mean((out - y) ** 2), new

        (value, stats), grads = jax.value_and_grad(loss, has_aux=True)(state.params)
        return state.apply_gradients(grads=grads), stats, value

    stats, losses = {"batch_stats": variables["batch_stats"]}, []
    for key in jax.random.split(jax.random.key(1), 5):
        state, stats, value = step(state, stats, key)
        losses.append(value)
    return losses, stats, serialization.from_bytes(state, serialization.to_bytes(state))


def lifted_transforms():
    lanes = nn.vmap(nn.jit(nn.Dense), variable_axes={"params": 0}, split_rngs={"params": True})
    table = nn.Dense(3).tabulate(jax.random.key(0), data(2, 4))
    return lanes(3).init_with_output(jax.random.key(0), data(2, 4)), "15" in table
