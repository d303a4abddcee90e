import io

import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import optax

from workloads import data, raises


class Net(eqx.Module):
    layers: tuple

    def __init__(self, key):
        keys = jax.random.split(key, 4)
        self.layers = (
            eqx.nn.Conv2d(2, 4, 3, key=keys[0]),
            eqx.nn.BatchNorm(4, "batch", mode="batch"),
            eqx.nn.MultiheadAttention(2, 4, dropout_p=0.1, key=keys[1]),
            eqx.nn.GRUCell(4, 6, key=keys[2]),
            eqx.nn.MLP(6, 1, 8, 2, jax.nn.gelu, key=keys[3]),
        )

    def __call__(self, x, state, key):
        conv, norm, attention, cell, head = self.layers
        x, state = norm(conv(x), state)
        x = eqx.nn.MaxPool2d(2, 2)(x).reshape(4, -1).T
        x = eqx.filter_checkpoint(attention)(x, x, x, key=key)
        hidden, _ = jax.lax.scan(lambda h, x: (cell(x, h), None), jnp.zeros(6), x)
        return head(hidden), state


def train_save_and_load():
    model, state = eqx.nn.make_with_state(Net)(jax.random.key(0))
    optimizer, x, y = optax.sgd(0.1, 0.9), data(8, 2, 6, 6), data(8, 1)

    @eqx.filter_value_and_grad(has_aux=True)
    def loss(model, state, key):
        batched = jax.vmap(model, (0, None, 0), (0, None), axis_name="batch")
        out, state = batched(x, state, jax.random.split(key, 8))
        return jnp.mean((out - y) ** 2), state

    @eqx.filter_jit
    def step(model, state, slots, key):
        (value, state), grads = loss(model, state, key)
        updates, slots = optimizer.update(grads, slots)
        return eqx.apply_updates(model, updates), state, slots, value

    slots, losses = optimizer.init(eqx.filter(model, eqx.is_inexact_array)), []
    for key in jax.random.split(jax.random.key(1), 5):
        model, state, slots, value = step(model, state, slots, key)
        losses.append(value)
    eqx.tree_serialise_leaves(file := io.BytesIO(), model)
    file.seek(0)
    assert eqx.tree_equal(eqx.tree_deserialise_leaves(file, model), model)
    return losses, eqx.filter(model, eqx.is_inexact_array), state


def runtime_errors():
    checked = eqx.filter_jit(jax.vmap(lambda x: jnp.log(eqx.error_if(x, x < 0, "negative"))))
    return checked(jnp.arange(1.0, 4)), raises(eqx.EquinoxRuntimeError, checked, -jnp.arange(3.0))


def checkpointed_while_loop():
    def grow(x, kind):
        body = lambda carry: (carry[0] * 1.5 + jnp.sin(x), carry[1] + 1)
        return eqxi.while_loop(lambda c: c[0] < 20, body, (x, 0), max_steps=16, kind=kind)[0]

    derivative = jax.jit(jax.vmap(jax.value_and_grad(grow), (0, None)), static_argnums=1)
    return [derivative(jnp.array([0.5, 3.0]), kind) for kind in ("checkpointed", "bounded")]


def forward_mode():
    mlp, x = eqx.nn.MLP(2, 2, 4, 1, jnp.tanh, key=jax.random.key(0)), jnp.asarray(data(2))
    direction = eqx.filter(mlp, eqx.is_array)
    out, (slope, none) = eqx.filter_jvp(lambda mlp: (mlp(x), x), [mlp], [direction])
    return out, slope, none is None
