import pickle

import jax
import jax.numpy as jnp
from jax.example_libraries import optimizers, stax

from workloads import data


def _built_and_applied(layer, x):
    init, apply = layer
    shape, params = init(jax.random.key(0), (-1, *x.shape[1:]))
    return shape[1:], params, jax.jit(apply)(params, x, rng=jax.random.key(1))


def layers():
    pools = stax.AvgPool((2, 2), padding="SAME"), stax.SumPool((1, 2), None, "SAME", "NCHW")
    squashes = stax.Tanh, stax.Selu, stax.Gelu, stax.LeakyRelu, stax.Softplus, stax.Sigmoid
    network = stax.serial(
        *(stax.Conv(3, (3, 2), (1, 2), "SAME"), stax.BatchNorm(), stax.MaxPool((2, 1), (2, 1))),
        *(stax.FanOut(2), stax.parallel(*pools), stax.FanInConcat(), stax.ConvTranspose(2, (2, 2))),
        *(stax.GeneralConv(("NCHW", "OIHW", "NHWC"), 2, (2, 1)), stax.Flatten, stax.Dropout(0.8)),
        *(stax.shape_dependent(lambda shape: stax.Dense(shape[1] // 2)), *squashes),
        *(stax.BatchNorm(1, center=False, scale=False), stax.Exp, stax.Softmax, stax.LogSoftmax),
    )
    upsampling = stax.Conv1DTranspose(2, (3,), (2,))
    return _built_and_applied(network, data(3, 6, 6, 2)), _built_and_applied(
        upsampling, data(2, 4, 3)
    )


def optimizers_and_schedules():
    rates = [
        optimizers.exponential_decay(0.1, 2, 0.5),
        optimizers.inverse_time_decay(0.1, 2, 0.5, staircase=True),
        optimizers.polynomial_decay(0.1, 2, 0.01, 2.0),
        optimizers.piecewise_constant([0, 2], [0.1, 0.2, 0.3]),
    ]
    makers = [optimizers.sgd, optimizers.adagrad, optimizers.rmsprop, optimizers.rmsprop_momentum]
    makers += [optimizers.adam, optimizers.adamax, optimizers.sm3]
    makers += [lambda r: optimizers.momentum(r, 0.9), lambda r: optimizers.nesterov(r, 0.9)]
    results = [[jnp.float32(rate(step)) for step in range(4)] for rate in rates]
    for make in makers:
        init, update, read = make(rates[0])
        state = init({"w": jnp.asarray(data(2, 3)), "b": jnp.float32(0.5)})
        for step in range(3):
            grads = optimizers.clip_grads(jax.tree.map(jnp.sin, read(state)), 1.0)
            stored = pickle.dumps(optimizers.unpack_optimizer_state(update(step, grads, state)))
            state = optimizers.pack_optimizer_state(pickle.loads(stored))
        results.append(read(state))
    return results
