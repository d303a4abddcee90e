"""Common ways to write filters, lookups, prefixes, graphs and loops that XLA alone runs slowly."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import WARM_SECONDS, Loop, Result, Row, best_time, time_compiled, time_loop

from workloads.networks import Job, cross_entropy, labels_for, sampler


def indices(top: int, *shape: int) -> np.ndarray:
    return np.random.RandomState(top).randint(0, top, shape).astype(np.int32)


def tracker(xf: Any) -> Callable[[Any], Any]:
    """A Kalman filter for a point in the plane, of which only the position is seen."""
    xnp = xf.numpy

    def run(ys: Any) -> Any:
        A, H = xnp.eye(4) + 0.1 * xnp.eye(4, k=2), xnp.eye(2, 4)

        def step(state: Any, y: Any) -> Any:
            mean, P = A @ state[0], A @ state[1] @ A.T + 0.01 * xnp.eye(4)
            gain = xnp.linalg.solve(H @ P @ H.T + xnp.eye(2), H @ P).T
            mean = mean + gain @ (y - H @ mean)
            return (mean, P - gain @ H @ P), mean

        return xf.lax.scan(step, (xnp.zeros(4), xnp.eye(4) * (1 + ys[0] @ ys[0])), ys)[1]

    return run


def tracking(xf: Any, *shape: int) -> Job:
    run = tracker(xf) if len(shape) == 1 else xf.vmap(tracker(xf))
    return run, sampler()(*shape, 2, unit=True)


def likelihood(xf: Any, *shape: int) -> Job:
    """The log likelihood of a model with 5 states and 3 outputs, with the textbook's inverse."""
    xnp, draw = xf.numpy, sampler()

    def run(model: Any, noise: Any, ys: Any) -> Any:
        F, H = model

        def step(state: Any, y: Any) -> Any:
            x, P = F @ state[0], F @ state[1] @ F.T + noise * xnp.eye(5)
            error, S = y - H @ x, H @ P @ H.T + 0.5 * xnp.eye(3)
            precision = xnp.linalg.inv(S)
            K = P @ H.T @ precision
            surprise = error @ precision @ error + xnp.log(xnp.linalg.det(S))
            return (x + K @ error, (xnp.eye(5) - K @ H) @ P), -surprise / 2

        return xf.lax.scan(step, (xnp.zeros(5), xnp.eye(5)), ys)[1].sum()

    noise = 0.1 + draw(*shape[:-1], 1, unit=True)[..., 0] ** 2
    inputs = (0.6 * draw(5, 5), draw(3, 5)), noise, draw(*shape, 3, unit=True)
    return run if len(shape) == 1 else xf.vmap(run, (None, 0, 0)), *inputs


def bag_inputs() -> Job:
    return sampler()(50_000, 64, unit=True), indices(50_000, 128, 32)


def bag_of_words(xf: Any) -> Loop:
    table, words = xf.device_put(bag_inputs())
    loss = lambda table, words: (table[words].mean(1) ** 2).sum()
    step = xf.jit(lambda table, words: table - 0.1 * xf.grad(loss)(table, words), donate_argnums=0)
    return lambda table: step(table, words), table


def torch_bag_of_words() -> Result:
    import torch

    table, words = map(torch.tensor, bag_inputs())
    table.requires_grad_()

    def step(values: Any) -> Any:
        rows = torch.nn.functional.embedding(words.long(), table, sparse=True)
        (slope,) = torch.autograd.grad((rows.mean(1) ** 2).sum(), table)
        return values.add_(slope, alpha=-0.1)

    return time_loop(step, table.detach(), lambda values: values, lambda values: [values], 5)


def factorization(xf: Any) -> Loop:
    draw = sampler()
    params = {"users": draw(100_000, 32, unit=True), "items": draw(20_000, 32, unit=True)}
    batch = indices(100_000, 1024), indices(20_000, 1024), draw(1024)
    params, batch = xf.device_put((params, batch))

    def loss(params: Any, users: Any, items: Any, ratings: Any) -> Any:
        guesses = xf.numpy.sum(params["users"][users] * params["items"][items], axis=-1)
        return xf.numpy.mean((guesses - ratings) ** 2)

    @functools.partial(xf.jit, donate_argnums=0)
    def step(params: Any, batch: Any, rate: float) -> Any:
        return xf.tree.map(lambda p, g: p - rate * g, params, xf.grad(loss)(params, *batch))

    return lambda params: step(params, batch, 0.5), params


def linear_recurrence(xf: Any) -> Job:
    join = lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1])
    a, b = sampler()(2, 2048, 256, unit=True)
    return lambda a, b: xf.lax.associative_scan(join, (a, b))[1], 0.3 * a, b


def discounted_returns(xf: Any) -> Job:
    """Backwards along the middle axis, with discounts that stop at the end of an episode."""

    def join(later: Any, earlier: Any) -> Any:
        gain = earlier["gain"] + earlier["discount"] * later["gain"]
        return {"gain": gain, "discount": earlier["discount"] * later["discount"]}

    def returns(rewards: Any, done: Any) -> Any:
        steps = {"gain": rewards, "discount": 0.99 * (1 - done)}
        return xf.lax.associative_scan(join, steps, reverse=True, axis=1)["gain"]

    return returns, sampler()(8, 500, 128, unit=True), indices(50, 8, 500, 128) == 0


def argmax(xf: Any, *shape: int) -> Job:
    return lambda x: xf.numpy.argmax(x, axis=-1), sampler()(*shape, unit=True)


def argmax_peers(*shape: int) -> dict[str, Callable[[], Result]]:
    def run(x: Any) -> Result:
        return Result(best_time(lambda: x.argmax(-1), WARM_SECONDS), np.mean(x.argmax(-1).tolist()))

    def in_torch() -> Result:
        import torch

        return run(torch.tensor(sampler()(*shape, unit=True)))

    return {"NumPy": lambda: run(sampler()(*shape, unit=True)), "PyTorch": in_torch}


def decoding_loop(xf: Any, width: int = 512, heads: int = 8, room: int = 512) -> Job:
    """Eight positions in a compiled loop. Weights have a row for each output, as PyTorch's do."""
    xnp, lax, draw = xf.numpy, xf.lax, sampler()
    norm = lambda x: (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    weight = lambda m, n: draw(n * width, m * width).T.copy()

    def decode(layers: Any, x: Any) -> Any:
        def step(i: Any, state: Any) -> Any:
            caches, x = [], state[1]
            for (qkv, out, up, down), (ks, vs) in zip(layers, state[0], strict=True):
                q, k, v = (norm(x) @ qkv.T).reshape(3, 1, heads, -1)
                ks = lax.dynamic_update_slice(ks, k, (i, 0, 0))
                vs = lax.dynamic_update_slice(vs, v, (i, 0, 0))
                scores = xnp.einsum("hd,shd->hs", q[0], ks) / 8
                weights = xf.nn.softmax(xnp.where(xnp.arange(room) <= i, scores, -1e9))
                x = x + xnp.einsum("hs,shd->hd", weights, vs).reshape(1, width) @ out.T
                x = x + xf.nn.gelu(norm(x) @ up.T) @ down.T
                caches.append((ks, vs))
            return caches, norm(x)

        empty = xnp.zeros((room, heads, width // heads))
        return lax.fori_loop(0, 8, step, ([(empty, empty)] * len(layers), x))[1]

    layers = [(weight(3, 1), weight(1, 1), weight(4, 1), weight(1, 4)) for _ in range(2)]
    return decode, layers, draw(1, width, unit=True)


def greedy_decoding(xf: Any, width: int = 256, vocab: int = 8000, tokens: int = 32) -> Job:
    """A scan that picks each next token, with one cache for all layers and a tied embedding."""
    xnp, draw = xf.numpy, sampler()
    shapes = {"q": (1, 1), "k": (1, 1), "v": (1, 1), "o": (1, 1), "up": (1, 4), "down": (4, 1)}
    block = lambda: {name: draw(m * width, n * width) for name, (m, n) in shapes.items()}
    norm = lambda x: x / xnp.sqrt((x * x).mean() + 1e-6)

    def generate(embedding: Any, blocks: Any, first: Any) -> Any:
        def step(state: Any, position: Any) -> Any:
            cache, token = state
            x = embedding[token]
            for layer, p in enumerate(blocks):
                q, k, v = ((norm(x) @ p[name]).reshape(4, -1) for name in "qkv")
                cache = cache.at[layer, :, :, position].set(xnp.stack([k, v]))
                scores = xnp.einsum("hd,hsd->hs", q, cache[layer, 0]) / 8
                weights = xf.nn.softmax(scores, where=xnp.arange(128) <= position)
                x = x + xnp.einsum("hs,hsd->hd", weights, cache[layer, 1]).ravel() @ p["o"]
                x = x + xf.nn.relu(norm(x) @ p["up"]) @ p["down"]
            token = xnp.argmax(norm(x) @ embedding.T)
            return (cache, token), token

        cache = xnp.zeros((len(blocks), 2, 4, 128, width // 4))
        return xf.lax.scan(step, (cache, first), xnp.arange(tokens))[1]

    return generate, draw(vocab, width), [block() for _ in range(3)], np.int32(1)


def graph_inputs(nodes: int, edges: int, width: int) -> Job:
    draw = sampler()
    weights = [draw(width, width), draw(width, width), draw(width, 10)]
    return weights, draw(nodes, width, unit=True), *indices(nodes, 2, edges), labels_for(nodes)


def graph_convolution(xf: Any) -> Job:
    def loss(weights: Any, x: Any, senders: Any, receivers: Any, labels: Any) -> Any:
        for w in weights[:-1]:
            x = xf.nn.relu(xf.ops.segment_sum((x @ w)[senders], receivers, len(x)) / 10)
        return cross_entropy(xf, x @ weights[-1], labels)

    return xf.grad(loss), *graph_inputs(5000, 50_000, 64)


def torch_graph_convolution() -> Result:
    import torch

    weights, *data = graph_inputs(5000, 50_000, 64)
    weights = [torch.tensor(w, requires_grad=True) for w in weights]
    features, senders, receivers, labels = map(torch.tensor, data)

    def gradient() -> Any:
        x = features
        for w in weights[:-1]:
            x = (torch.zeros_like(x).index_add(0, receivers, (x @ w)[senders]) / 10).relu()
        loss = torch.nn.functional.cross_entropy(x @ weights[-1], labels.long())
        return torch.autograd.grad(loss, weights)

    return Result(best_time(gradient, WARM_SECONDS), [float(g.abs().mean()) for g in gradient()])


def weighted_graph(xf: Any) -> Job:
    """Messages are scaled by the degrees of both ends, and added with `at`."""
    xnp = xf.numpy

    def loss(weights: Any, x: Any, senders: Any, receivers: Any, labels: Any) -> Any:
        degree = xnp.ones(len(x)).at[receivers].add(1)
        strength = (degree[senders] * degree[receivers]) ** -0.5
        for w in weights[:-1]:
            gathered = xnp.zeros_like(x).at[receivers].add(strength[:, None] * x[senders])
            x = xnp.tanh((x + gathered) @ w)
        return cross_entropy(xf, x @ weights[-1], labels)

    return xf.grad(loss), *graph_inputs(10_000, 80_000, 32)


def escape_times(xf: Any) -> Job:
    def count(c: Any) -> Any:
        inside = lambda state: (abs(state[0]) < 2) & (state[1] < 100)
        return xf.lax.while_loop(inside, lambda s: (s[0] ** 2 + c, s[1] + 1), (c * 0, 0))[1]

    real, imaginary = sampler()(2, 20_000, unit=True)
    return xf.vmap(count), real + 1j * imaginary


def kepler(xf: Any) -> Job:
    """Newton's method for the anomaly of each of 10,000 orbits."""
    xnp = xf.numpy

    def anomaly(mean: Any, eccentricity: Any) -> Any:
        error = lambda angle: angle - eccentricity * xnp.sin(angle) - mean
        improve = lambda angle: angle - error(angle) / xf.grad(error)(angle)
        return xf.lax.while_loop(lambda angle: abs(error(angle)) > 1e-5, improve, xnp.pi)

    mean, eccentricity = np.random.RandomState(0).rand(2, 10_000).astype(np.float32)
    return xf.vmap(anomaly), 6 * mean, 0.95 * eccentricity


def compiled_row(
    name: str, target: float, model: Callable[..., Job], *sizes: int, **options: Any
) -> Row:
    run = lambda xf: time_compiled(xf, *model(xf, *sizes), budget=WARM_SECONDS)
    return Row(name, run, target, **options)


def update_row(name: str, program: Callable[[Any], Loop], **options: Any) -> Row:
    run = lambda xf: time_loop(*program(xf), xf.block_until_ready, xf.tree.leaves, 5)
    return Row(f"Embedding update, {name}", run, 2, **options)


ROWS = [
    compiled_row("Kalman filter, tracking", 6, tracking, 2000),
    compiled_row("Kalman filter, likelihood", 6, likelihood, 1000),
    compiled_row("Kalman filter, tracking, 128 under vmap", 2.5, tracking, 128, 100),
    compiled_row("Kalman filter, likelihood, 128 under vmap", 2.5, likelihood, 128, 50),
    update_row("bags of words", bag_of_words, peers={"PyTorch": torch_bag_of_words}),
    update_row("users and items", factorization),
    compiled_row("associative_scan, a linear recurrence", 2, linear_recurrence),
    compiled_row("associative_scan, discounted returns", 2, discounted_returns),
    *[
        compiled_row(f"argmax, {m}x{n}", 2, argmax, m, n, peers=argmax_peers(m, n))
        for m, n in [(500, 256), (8, 50_000)]
    ],
    compiled_row("Decoding from a KV cache, a loop over positions", 1.4, decoding_loop),
    compiled_row("Decoding from a KV cache, greedy tokens", 1.4, greedy_decoding),
    compiled_row(
        "Graph network's gradient, segment_sum",
        1.4,
        graph_convolution,
        peers={"PyTorch": torch_graph_convolution},
    ),
    compiled_row("Graph network's gradient, weighted edges", 1.4, weighted_graph),
    compiled_row("vmap of while_loop, escape times", 0.9, escape_times),
    compiled_row("vmap of while_loop, Newton's method", 0.9, kepler),
]
