import pickle

import haiku as hk
import jax
import optax

from workloads import data


@hk.transform_with_state
def _network(x):
    x = hk.BatchNorm(True, True, 0.9)(hk.Conv1D(4, 3, with_bias=False)(x), is_training=True)
    x = hk.remat(
        lambda x: x + hk.MultiHeadAttention(2, 2, w_init=hk.initializers.TruncatedNormal())(x, x, x)
    )(x)
    core = hk.LSTM(5)
    x, _ = hk.dynamic_unroll(core, x, core.initial_state(len(x)), time_major=False)
    return hk.nets.MLP([6, 1])(hk.dropout(hk.next_rng_key(), 0.1, x[:, -1]))


def training():
    x, y, optimizer = data(8, 6, 2), data(8, 1), optax.sgd(0.1, 0.9)
    params, state = jax.jit(_network.init)(jax.random.key(0), x)

    @jax.jit
    def step(params, state, moments, key):
        def loss(params):
            out, new_state = _network.apply(params, state, key, x)
            return ((out - y) ** 2).mean(), new_state

        grads, state = jax.grad(loss, has_aux=True)(params)
        updates, moments = optimizer.update(grads, moments)
        return optax.apply_updates(params, updates), state, moments

    carry = params, state, optimizer.init(params)
    for key in jax.random.split(jax.random.key(1), 3):
        carry = pickle.loads(pickle.dumps(step(*carry, key)))
    return carry[:2]
