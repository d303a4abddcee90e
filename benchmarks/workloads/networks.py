"""More models. Each returns a function and its arguments, and works with any frontend."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Row, time_compiled

Job = tuple[Any, ...]
LAYOUT = ("NHWC", "HWIO", "NHWC")


def row_of(name: str, target: float, model: Callable[..., Job], *sizes: Any, **options: Any) -> Row:
    """The row that times one compiled call of a model."""
    return Row(name, lambda xf: time_compiled(xf, *model(xf, *sizes)), target, **options)


def sampler() -> Callable[..., np.ndarray]:
    """Draws weights, scaled by their fan-in, or with `unit=True` data."""
    rng = np.random.RandomState(0)

    def draw(*shape: int, unit: bool = False) -> np.ndarray:
        scale = 1 if unit else np.sqrt(np.prod(shape[:-1]))
        return (rng.randn(*shape) / scale).astype(np.float32)

    return draw


def sgd(xf: Any, loss: Callable[..., Any]) -> Callable[..., Any]:
    def step(params: Any, *data: Any) -> Any:
        value, grads = xf.value_and_grad(loss)(params, *data)
        return xf.tree.map(lambda p, g: p - 0.01 * g, params, grads), value

    return step


def cross_entropy(xf: Any, logits: Any, labels: Any) -> Any:
    return -xf.numpy.take_along_axis(xf.nn.log_softmax(logits), labels[..., None], -1).mean()


def labels_for(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32) % 10


def mlp(xf: Any, sizes: tuple[int, ...] = (784, 256, 256, 10), batch: int = 128) -> Job:
    draw = sampler()
    params = [(draw(m, n), draw(n)) for m, n in itertools.pairwise(sizes)]

    def loss(params: Any, x: Any, labels: Any) -> Any:
        for w, b in params[:-1]:
            x = xf.nn.relu(x @ w + b)
        return cross_entropy(xf, x @ params[-1][0] + params[-1][1], labels)

    return sgd(xf, loss), params, draw(batch, sizes[0], unit=True), labels_for(batch)


def gated_mlp(xf: Any, layers: int = 24, width: int = 96, batch: int = 64) -> Job:
    """Residual blocks with RMS normalization and a SiLU gate."""
    draw = sampler()
    block = lambda: (
        draw(width),
        draw(width, 2 * width),
        draw(width, 2 * width),
        draw(2 * width, width),
    )

    def loss(params: Any, x: Any, labels: Any) -> Any:
        for scale, gate, up, down in params[0]:
            h = x * xf.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * scale
            x = x + 0.3 * (xf.nn.silu(h @ gate) * (h @ up)) @ down
        return cross_entropy(xf, x @ params[1], labels)

    params = [block() for _ in range(layers)], draw(width, 10)
    return sgd(xf, loss), params, draw(batch, width, unit=True), labels_for(batch)


def resnet(xf: Any, blocks: int = 10, width: int = 16, batch: int = 8, size: int = 16) -> Job:
    """Pairs of convolutions with batch normalization."""
    draw = sampler()
    layer = lambda: (draw(3, 3, width, width), 1 + 0.1 * draw(width), draw(width))

    def normalized_conv(x: Any, w: Any, scale: Any, bias: Any) -> Any:
        y = xf.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=LAYOUT)
        return (y - y.mean((0, 1, 2))) * xf.lax.rsqrt(y.var((0, 1, 2)) + 1e-5) * scale + bias

    def loss(params: Any, x: Any, labels: Any) -> Any:
        for first, second in params[0]:
            x = xf.nn.relu(x + normalized_conv(xf.nn.relu(normalized_conv(x, *first)), *second))
        return cross_entropy(xf, x.mean((1, 2)) @ params[1], labels)

    params = [(layer(), layer()) for _ in range(blocks)], draw(width, 10)
    return sgd(xf, loss), params, draw(batch, size, size, width, unit=True), labels_for(batch)


def cnn_inputs(channels: tuple[int, ...], size: int, batch: int) -> Job:
    draw = sampler()
    convs = [(draw(3, 3, m, n), 0.1 * draw(n)) for m, n in itertools.pairwise(channels)]
    head = draw((size >> len(convs)) ** 2 * channels[-1], 10)
    return (convs, head), draw(batch, size, size, channels[0], unit=True), labels_for(batch)


def cnn(xf: Any, channels: tuple[int, ...] = (1, 32, 64), size: int = 28, batch: int = 64) -> Job:
    """Convolution, ReLU and max-pooling for each pair of channel counts, then a dense layer."""

    def loss(params: Any, x: Any, labels: Any) -> Any:
        for w, b in params[0]:
            x = xf.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=LAYOUT)
            tile = (1, 2, 2, 1)
            x = xf.lax.reduce_window(xf.nn.relu(x + b), -np.inf, xf.lax.max, tile, tile, "VALID")
        return cross_entropy(xf, x.reshape(batch, -1) @ params[1], labels)

    return sgd(xf, loss), *cnn_inputs(channels, size, batch)


def lstm_inputs(batch: int, width: int = 256, steps: int = 100) -> Job:
    draw = sampler()
    params = draw(width, 4 * width), draw(width, 4 * width), draw(4 * width)
    return params, draw(steps, batch, width, unit=True)


def lstm(xf: Any, *sizes: int) -> Job:
    xnp, sigmoid = xf.numpy, xf.nn.sigmoid

    def loss(params: Any, xs: Any) -> Any:
        def cell(state: Any, x: Any) -> Any:
            gates = x @ params[0] + state[0] @ params[1] + params[2]
            i, f, g, o = xnp.split(gates, 4, -1)
            c = sigmoid(f) * state[1] + sigmoid(i) * xnp.tanh(g)
            h = sigmoid(o) * xnp.tanh(c)
            return (h, c), h

        return (xf.lax.scan(cell, (xnp.zeros_like(xs[0]),) * 2, xs)[1] ** 2).mean()

    return xf.grad(loss), *lstm_inputs(*sizes)


def gru(xf: Any, batch: int, inputs: int = 64, width: int = 192, steps: int = 128) -> Job:
    """Written for one sequence, with the input and the state joined, and then mapped."""
    xnp, draw = xf.numpy, sampler()

    def sequence(params: Any, xs: Any) -> Any:
        def cell(h: Any, x: Any) -> Any:
            z, r = (xf.nn.sigmoid(xnp.concatenate([x, h]) @ w + b) for w, b in params[:2])
            new = xnp.tanh(xnp.concatenate([x, r * h]) @ params[2][0] + params[2][1])
            return ((1 - z) * h + z * new,) * 2

        return (xf.lax.scan(cell, xnp.zeros(width), xs)[1] ** 2).mean()

    loss = lambda params, xs: xf.vmap(sequence, (None, 0))(params, xs).mean()
    params = [(draw(inputs + width, width), draw(width)) for _ in range(3)]
    return xf.grad(loss), params, draw(batch, steps, inputs, unit=True)


def chain(xf: Any, regular: bool, length: int = 5000) -> Job:
    """The gradient of `length` elementwise operations, which either repeat or follow no pattern."""
    xnp = xf.numpy
    functions = [xnp.sin] if regular else [xnp.sin, xnp.tanh, xnp.cos, xnp.negative]
    picks = np.random.RandomState(0).randint(len(functions), size=length // 4)
    share = 0.5 if regular else 0.002

    def total(x: Any) -> Any:
        for pick in picks:
            x = functions[pick](x) * share + x * (1 - share)
        return x.sum()

    return xf.grad(total), np.linspace(0.1, 1, 128, dtype=np.float32)


def hmc(xf: Any, chains: int = 16, features: int = 25, points: int = 500) -> Job:
    """Twenty transitions of ten leapfrog steps each, on a logistic regression."""
    xnp, draw = xf.numpy, sampler()

    def sample(starts: Any, data: Any) -> Any:
        energy = lambda q: xf.nn.softplus(-data @ q).sum() + q @ q / 2

        def leapfrog(_: Any, state: Any) -> Any:
            q = state[0] + 0.01 * state[1]
            p = state[1] - 0.02 * xf.grad(energy)(q)
            return q + 0.01 * p, p

        def transition(q: Any, key: Any) -> Any:
            kick, coin = xf.random.split(key)
            p = xf.random.normal(kick, q.shape)
            new_q, new_p = xf.lax.fori_loop(0, 10, leapfrog, (q, p))
            gain = energy(q) + p @ p / 2 - energy(new_q) - new_p @ new_p / 2
            return xnp.where(xnp.log(xf.random.uniform(coin)) < gain, new_q, q), None

        keys = xf.random.split(xf.random.key(0), (chains, 20))
        return xf.vmap(lambda q, keys: xf.lax.scan(transition, q, keys)[0])(starts, keys)

    return sample, 0.1 * draw(chains, features, unit=True), draw(points, features, unit=True)


def molecular_dynamics(xf: Any, side: int = 6) -> Job:
    """Twenty steps of Lennard-Jones particles, with forces from `grad`."""
    xnp = xf.numpy

    def energy(x: Any) -> Any:
        apart = ~xnp.eye(len(x), dtype=bool)
        squared = xnp.where(apart, ((x[:, None] - x) ** 2).sum(-1), 1)
        return xnp.where(apart, squared**-6 - squared**-3, 0).sum() * 2

    def step(state: Any, _: Any) -> Any:
        velocity = state[1] - 1e-3 * xf.grad(energy)(state[0])
        return (state[0] + 1e-3 * velocity, velocity), None

    lattice = 1.15 * np.indices((side,) * 3, np.float32).reshape(3, -1).T
    return lambda x: xf.lax.scan(step, (x, xnp.zeros_like(x)), length=20)[0], lattice
