"""Reinforcement learning, trees, recommendation and low precision."""

import functools
import itertools
from typing import Any

import numpy as np

from programs.timing import Work, integers, normal, program_row, uniform


def q_learning(xf: Any) -> Work:
    xnp, random = xf.numpy, xf.random
    moves = np.int32([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def step(state: Any, key: Any) -> Any:
        q, place = state
        coin, die = random.split(key)
        greedy = xnp.argmax(q[place[0], place[1]])
        action = xnp.where(random.uniform(coin) < 0.3, random.randint(die, (), 0, 4), greedy)
        new = xnp.clip(place + xnp.asarray(moves)[action], 0, 7)
        done = xnp.all(new == 7)
        goal = xnp.where(done, 16, q[new[0], new[1]].max() - 1)
        q = q.at[place[0], place[1], action].set(goal)
        return (q, xf.lax.cond(done, xnp.zeros_like, lambda new: new, new)), done

    @xf.jit
    def learn(key: Any) -> Any:
        start = xnp.zeros((8, 8, 4)), xnp.zeros(2, int)
        (q, _), done = xf.lax.scan(step, start, random.split(key, 5000))
        return q, done.sum()

    return lambda: learn(random.key(0))


def policy_update(xf: Any) -> Work:
    """An epoch of PPO with Adam, on minibatches that NumPy cuts."""
    xnp, tree = xf.numpy, xf.tree
    dense = lambda m, n: {"w": normal(m, n) / m**0.5, "b": np.zeros(n, np.float32)}
    network = lambda *sizes: [dense(m, n) for m, n in itertools.pairwise(sizes)]
    start = xf.device_put({"actor": network(16, 64, 64, 4), "critic": network(16, 64, 64, 1)})
    rollout = {"seen": normal(2048, 16), "action": integers(4, 2048), "return": normal(2048)}
    order = np.argsort(uniform(2048)).reshape(-1, 64)

    def apply(layers: Any, x: Any) -> Any:
        for layer in layers[:-1]:
            x = xnp.tanh(x @ layer["w"] + layer["b"])
        return x @ layers[-1]["w"] + layers[-1]["b"]

    def loss(params: Any, batch: Any) -> Any:
        log_p = xf.nn.log_softmax(apply(params["actor"], batch["seen"]))
        error = batch["return"] - apply(params["critic"], batch["seen"])[:, 0]
        advantage = xf.lax.stop_gradient((error - error.mean()) / (error.std() + 1e-8))
        ratio = 4 * xnp.exp(log_p[xnp.arange(len(log_p)), batch["action"]])
        gain = xnp.minimum(ratio * advantage, xnp.clip(ratio, 0.8, 1.2) * advantage)
        return (error**2).mean() / 2 - gain.mean() + 0.01 * (xnp.exp(log_p) * log_p).sum(1).mean()

    @xf.jit
    def update(params: Any, m: Any, v: Any, batch: Any, count: int) -> Any:
        grads = xf.grad(loss)(params, batch)
        size = xnp.sqrt(sum(xnp.vdot(g, g) for g in tree.leaves(grads)))
        grads = tree.map(lambda g: g * xnp.minimum(1, 0.5 / size), grads)
        m = tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
        rate = 3e-4 * xnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        return tree.map(lambda p, m, v: p - rate * m / (xnp.sqrt(v) + 1e-5), params, m, v), m, v

    def work() -> Any:
        state = start, tree.map(xnp.zeros_like, start), tree.map(xnp.zeros_like, start)
        for count, rows in enumerate(order, 1):
            state = update(*state, {name: x[rows] for name, x in rollout.items()}, count)
        return state[0]

    return work


def forest(xf: Any) -> Work:
    """Predictions of 100 complete trees of depth 6."""
    xnp = xf.numpy
    trees = {"feature": integers(20, 100, 63), "cut": normal(100, 63), "leaf": normal(100, 64)}
    trees, table = xf.device_put((trees, normal(2000, 20)))

    def descend(tree: Any, row: Any) -> Any:
        node = 0
        for _ in range(6):
            node = 2 * node + 1 + (row[tree["feature"][node]] > tree["cut"][node])
        return tree["leaf"][node - 63]

    vote = lambda trees, row: xnp.mean(xf.vmap(descend, (0, None))(trees, row))
    predict = xf.jit(xf.vmap(vote, (None, 0)))
    return lambda: predict(trees, table)


def grow_tree(xf: Any) -> Work:
    """A regression tree, level by level, from histograms of binned features."""
    xnp, bins = xf.numpy, integers(32, 20_000, 12)
    goal = np.round(bins[:, 0] * (bins[:, 3] > 10) + bins[:, 5] / 2 + normal(20_000))
    bins, goal = xf.device_put((bins, goal))

    @functools.partial(xf.jit, static_argnames="nodes")
    def split(bins: Any, goal: Any, node: Any, nodes: int) -> Any:
        cells, empty = (node[:, None], xnp.arange(12), bins), xnp.zeros((nodes, 12, 32))
        sums = empty.at[cells].add(goal[:, None]).cumsum(-1)
        counts = empty.at[cells].add(1).cumsum(-1)
        right = (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + 1)
        gain = (sums**2 / (counts + 1) + right).reshape(nodes, -1)
        feature, cut = xnp.divmod(gain.argmax(1), 32)
        return 2 * node + (xnp.take_along_axis(bins, feature[node, None], 1)[:, 0] > cut[node])

    def work() -> Any:
        node = xnp.zeros(len(goal), int)
        for depth in range(3):
            node = split(bins, goal, node, nodes=2**depth)
        return node

    return work


def recommend(xf: Any) -> Work:
    """Half a sweep of alternating least squares, and each user's ten best unseen items."""
    xnp = xf.numpy
    data = xf.device_put((normal(1500, 16), integers(1500, 1000, 30), 1 + 4 * uniform(1000, 30)))

    def for_user(items: Any, rated: Any, ratings: Any) -> Any:
        known = items[rated]
        taste = xnp.linalg.solve(known.T @ known + 0.5 * xnp.eye(16), known.T @ ratings)
        return xf.lax.top_k((items @ taste).at[rated].set(-xnp.inf), 10)

    for_all = xf.jit(xf.vmap(for_user, (None, 0, 0)))
    return lambda: for_all(*data)


def experts(xf: Any) -> Work:
    """The gradient of a mixture of experts in bfloat16, which sends each token to two of eight."""
    xnp = xf.numpy
    params = normal(128, 8) / 11, normal(8, 128, 256) / 11, normal(8, 256, 128) / 16
    params, tokens = xf.device_put((params, normal(256, 128)))

    def loss(params: Any, tokens: Any) -> Any:
        gates, chosen = xf.lax.top_k(xf.nn.softmax(tokens @ params[0]), 2)
        x, up, down = (a.astype(xnp.bfloat16) for a in (tokens, *params[1:]))
        picks = xf.nn.one_hot(chosen, 8)
        shares = (picks * gates[..., None]).sum(1).astype(x.dtype)
        places = xnp.cumsum(picks.sum(1), axis=0) * picks.sum(1) - 1
        routes = xf.nn.one_hot(places.astype(int), 80, dtype=x.dtype)
        hidden = xf.nn.gelu(xnp.einsum("ecd,edh->ech", xnp.einsum("tec,td->ecd", routes, x), up))
        y = xnp.einsum("tec,ecd->td", routes * shares[..., None], hidden @ down)
        return xnp.mean((y.astype(xnp.float32) - tokens) ** 2)

    slope = xf.jit(xf.grad(loss))
    return lambda: slope(params, tokens)


ROWS = [
    program_row("Learning: tabular Q-learning", q_learning),
    program_row("Learning: PPO on NumPy minibatches", policy_update),
    program_row("Learning: predictions of a forest", forest),
    program_row("Learning: growing a tree from histograms", grow_tree),
    program_row("Learning: recommendations by least squares", recommend),
    # bfloat16 has 8 bits, so one rounding may differ by 2**-8.
    program_row("Learning: experts in bfloat16", experts, tolerance=2**-7),
]
