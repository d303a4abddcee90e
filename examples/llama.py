"""A Llama-style language model and its training step, for a mesh with the axes "data" and "model".

The batch is split over "data", and so is every matrix (fully sharded data parallelism). Heads,
hidden units and the vocabulary are split over "model" (tensor parallelism). The axes are explicit,
so each value's layout is in its type: `print(jax.typeof(x))` shows it. An operation is given an
`out_sharding` only where its operands leave a choice. `train_llama.py` runs it.
"""

import functools
import math
from typing import NamedTuple

import xlafront as jax
import xlafront.numpy as jnp
from xlafront import Array, P

Weights = dict[str, Array]
TOKENS, ACTIVATIONS = P("data", None), P("data", None, None)


class Config(NamedTuple):
    """Sizes. With `scan`, the layers' weights are stacked, and one layer is compiled for all."""

    vocabulary: int = 64
    width: int = 32
    hidden: int = 96
    layers: int = 2
    heads: int = 8
    key_heads: int = 4
    dtype: str = "float32"  # Of products and activations. Weights and moments are always float32.
    scan: bool = True
    learning_rate: float = 1e-2


class Params(NamedTuple):
    embedding: Array
    layers: Weights | list[Weights]
    norm: Array
    head: Array


class State(NamedTuple):
    """The weights, AdamW's moving averages of gradients and their squares, and the steps taken."""

    params: Params
    mean: Params
    square: Params
    steps: Array


def draw(key: Array, shape: tuple[int, ...], spec: P) -> Array:
    """Each device draws only its own block, and the values do not depend on the mesh."""
    return 0.02 * jax.random.normal(key, shape, out_sharding=spec)


def init_layer(config: Config, key: Array) -> Weights:
    width, size = config.width, config.width // config.heads
    group = config.heads // config.key_heads
    matrices = {
        "query": ((width, config.key_heads, group, size), P("data", "model", None, None)),
        "key": ((width, config.key_heads, size), P("data", "model", None)),
        "value": ((width, config.key_heads, size), P("data", "model", None)),
        "out": ((config.key_heads, group, size, width), P("model", None, None, "data")),
        "gate": ((width, config.hidden), P("data", "model")),
        "up": ((width, config.hidden), P("data", "model")),
        "down": ((config.hidden, width), P("model", "data")),
    }
    keys = jax.random.split(key, len(matrices))
    weights = {name: draw(keys[i], *matrices[name]) for i, name in enumerate(matrices)}
    return weights | {"attention_norm": jnp.ones(width), "feed_forward_norm": jnp.ones(width)}


@functools.partial(jax.jit, static_argnums=0)
def init(config: Config, seed: int) -> State:
    first, middle, last = jax.random.split(jax.random.key(seed), 3)
    keys, make = jax.random.split(middle, config.layers), functools.partial(init_layer, config)
    params = Params(
        embedding=draw(first, (config.vocabulary, config.width), P("model", "data")),
        layers=jax.vmap(make)(keys) if config.scan else [make(key) for key in keys],
        norm=jnp.ones(config.width),
        head=draw(last, (config.width, config.vocabulary), P("data", "model")),
    )
    zeros = jax.tree.map(jnp.zeros_like, params)  # Laid out as the weights are.
    return State(params, zeros, zeros, jnp.zeros((), jnp.int32))


def rms_norm(x: Array, gain: Array) -> Array:
    wide = x.astype(jnp.float32)
    scale = jax.lax.rsqrt(jnp.mean(wide**2, axis=-1, keepdims=True) + 1e-5)
    return (wide * scale * gain).astype(x.dtype)


def rotate(x: Array) -> Array:
    """Rotary position embedding, for an array of shape (batch, position, ..., features)."""
    length, half = x.shape[1], x.shape[-1] // 2
    angles = jnp.outer(jnp.arange(length), 10_000.0 ** (-jnp.arange(half) / half))
    angles = angles.reshape(length, *[1] * (x.ndim - 3), half)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    low, high = jnp.split(x.astype(jnp.float32), 2, axis=-1)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1).astype(x.dtype)


def attention(x: Array, weights: Weights) -> Array:
    """Each of the k heads of keys and values serves a group of g heads of queries."""
    query = rotate(jnp.einsum("btd,dkgh->btkgh", x, weights["query"]))
    key = rotate(jnp.einsum("bsd,dkh->bskh", x, weights["key"]))
    value = jnp.einsum("bsd,dkh->bskh", x, weights["value"])
    scores = jnp.einsum("btkgh,bskh->bkgts", query, key).astype(jnp.float32)
    is_past = jnp.tril(jnp.ones(scores.shape[-2:], bool))
    shares = jax.nn.softmax(jnp.where(is_past, scores / math.sqrt(key.shape[-1]), -jnp.inf))
    mixed = jnp.einsum("bkgts,bskh->btkgh", shares.astype(x.dtype), value)
    # Both operands are split along k, so the devices' partial sums have to go somewhere.
    return jnp.einsum("btkgh,kghd->btd", mixed, weights["out"], out_sharding=ACTIVATIONS)


def feed_forward(x: Array, weights: Weights) -> Array:
    hidden = jax.nn.silu(x @ weights["gate"]) * (x @ weights["up"])
    return jnp.einsum("btf,fd->btd", hidden, weights["down"], out_sharding=ACTIVATIONS)


@jax.checkpoint
def layer(x: Array, weights: Weights) -> Array:
    narrow = {name: weight.astype(x.dtype) for name, weight in weights.items()}
    x = x + attention(rms_norm(x, weights["attention_norm"]), narrow)
    return x + feed_forward(rms_norm(x, weights["feed_forward_norm"]), narrow)


def loss(config: Config, params: Params, tokens: Array) -> Array:
    """The cross-entropy of each token but the first, given those before it."""
    inputs, labels = tokens[:, :-1], tokens[:, 1:]
    table = jax.reshard(params.embedding.astype(config.dtype), P("model", None))
    x = table.at[inputs].get(out_sharding=ACTIVATIONS)
    if isinstance(params.layers, list):
        x = functools.reduce(layer, params.layers, x)
    else:
        x, _ = jax.lax.scan(lambda x, weights: (layer(x, weights), None), x, params.layers)
    logits = (rms_norm(x, params.norm) @ params.head.astype(x.dtype)).astype(jnp.float32)
    # A mask picks the label's score without gathering the vocabulary from the other devices.
    is_label = labels[..., None] == jnp.arange(config.vocabulary)
    return -jnp.where(is_label, jax.nn.log_softmax(logits), 0).sum(-1).mean()


def adamw(state: State, grads: Params, learning_rate: float) -> State:
    count = state.steps + 1
    mean = jax.tree.map(lambda old, g: 0.9 * old + 0.1 * g, state.mean, grads)
    square = jax.tree.map(lambda old, g: 0.95 * old + 0.05 * g * g, state.square, grads)

    def update(path: tuple[object, ...], weight: Array, mean: Array, square: Array) -> Array:
        direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.95**count)) + 1e-8)
        decay = 0.0 if "norm" in str(path[-1]) else 0.1
        return weight - learning_rate * (direction + decay * weight)

    return State(jax.tree.map_with_path(update, state.params, mean, square), mean, square, count)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def step(config: Config, state: State, tokens: Array) -> tuple[State, Array]:
    value, grads = jax.value_and_grad(loss, argnums=1)(config, state.params, tokens)
    return adamw(state, grads, config.learning_rate), value
