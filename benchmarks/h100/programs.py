"""Whole programs: training steps, decoding, sampling, sorting and solving.

JAX gets a second copy of this module, in which `xlafront` means `jax`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, lax, nn, random
from xlafront._src.values.topologies import _H100
from xlafront.experimental import topologies

f32, bf16, i32 = xnp.float32, xnp.bfloat16, xnp.int32
Tree = Any
Function = Callable[..., Any]


class Case(NamedTuple):
    fun: Function
    args: Sequence[Tree]
    donated: Sequence[int] = ()


CASES: dict[str, Callable[[], Case]] = {}


def case(make: Callable[[], Case]) -> Callable[[], Case]:
    CASES[make.__name__] = make
    return make


@functools.cache
def h100s() -> list[Any]:
    if xf.default_backend() == "gpu":  # JAX also finds its plugins now.
        return xf.devices()
    return topologies.get_topology_desc("", "cuda", target_config=_H100, topology="1x1x4").devices


def spec(*shape: int, dtype: Any = f32, split: Any = None) -> xf.ShapeDtypeStruct:
    """The type of an argument on one GPU, or on all four if `split` is a partition spec."""
    return xf.ShapeDtypeStruct(shape, dtype, sharding=placed(split))


def placed(split: Any) -> xf.NamedSharding:
    mesh = xf.sharding.Mesh(h100s()[: 1 if split is None else 4], ("gpus",))
    return xf.NamedSharding(mesh, P() if split is None else split)


def key_spec(split: Any = None) -> xf.ShapeDtypeStruct:
    return spec(dtype=xf.eval_shape(random.key, 0).dtype, split=split)


def training(loss: Function, params: Tree, *batch: Tree, whole: Any = None) -> Case:
    """A step of Adam, which donates its state."""

    def step(params: Tree, mean: Tree, square: Tree, count: xf.Array, *batch: Tree) -> Tree:
        value, grads = xf.value_and_grad(loss)(params, *batch)
        count = count + 1
        mean = xf.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
        square = xf.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, grads)
        rate = 1e-3 * xnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        update = lambda p, m, v: p - rate * m / (xnp.sqrt(v) + 1e-8)
        return xf.tree.map(update, params, mean, square), mean, square, count, value

    return Case(step, (params, params, params, spec(dtype=i32, split=whole), *batch), range(4))


def cross_entropy(logits: xf.Array, labels: xf.Array) -> xf.Array:
    return -xnp.take_along_axis(nn.log_softmax(logits.astype(f32)), labels[..., None], -1).mean()


WIDTH, HEADS, VOCABULARY, BATCH, LENGTH = 768, 12, 32768, 8, 1024
LAYER = {
    "gain1": (WIDTH,),
    "qkv": (WIDTH, 3 * WIDTH),
    "out": (WIDTH, WIDTH),
    "gain2": (WIDTH,),
    "up": (WIDTH, 4 * WIDTH),
    "bias": (4 * WIDTH,),
    "down": (4 * WIDTH, WIDTH),
}


def layer_norm(x: xf.Array, gain: xf.Array) -> xf.Array:
    wide = x.astype(f32)
    centred = wide - wide.mean(-1, keepdims=True)
    return (centred * lax.rsqrt(wide.var(-1, keepdims=True) + 1e-5) * gain).astype(x.dtype)


def attend(q: xf.Array, k: xf.Array, v: xf.Array, allowed: xf.Array) -> xf.Array:
    scores = xnp.einsum("bqhd,bkhd->bhqk", q, k).astype(f32) / math.sqrt(q.shape[-1])
    weights = nn.softmax(xnp.where(allowed, scores, -1e30))
    return xnp.einsum("bhqk,bkhd->bqhd", weights.astype(v.dtype), v)


def queries_keys_values(x: xf.Array, p: Tree) -> list[xf.Array]:
    parts = xnp.split(layer_norm(x, p["gain1"]) @ p["qkv"].astype(bf16), 3, -1)
    return [part.reshape(*x.shape[:2], HEADS, -1) for part in parts]


def feed_forward(x: xf.Array, p: Tree) -> xf.Array:
    hidden = layer_norm(x, p["gain2"]) @ p["up"].astype(bf16) + p["bias"].astype(bf16)
    return nn.gelu(hidden) @ p["down"].astype(bf16)


def layer(x: xf.Array, p: Tree) -> xf.Array:
    causal = xnp.tril(xnp.ones((LENGTH, LENGTH), bool))
    x = x + attend(*queries_keys_values(x, p), causal).reshape(x.shape) @ p["out"].astype(bf16)
    return x + feed_forward(x, p)


def transformer(run_layers: Function, layers: Tree, is_sharded: bool = False) -> Case:
    def loss(params: Tree, tokens: xf.Array, labels: xf.Array) -> xf.Array:
        x = run_layers(params["embed"][tokens].astype(bf16), params["layers"])
        return cross_entropy(layer_norm(x, params["gain"]) @ params["embed"].astype(bf16).T, labels)

    rows, whole = (P("gpus"), P()) if is_sharded else (None, None)
    embed, gain = spec(VOCABULARY, WIDTH, split=rows), spec(WIDTH, split=whole)
    tokens = spec(4 * BATCH if is_sharded else BATCH, LENGTH, dtype=i32, split=rows)
    params = {"embed": embed, "gain": gain, "layers": layers}
    return training(loss, params, tokens, tokens, whole=whole)


@case
def unrolled() -> Case:
    layers = [{name: spec(*shape) for name, shape in LAYER.items()}] * 12
    return transformer(lambda x, layers: functools.reduce(layer, layers, x), layers)


def scanning(body: Function) -> Case:
    run = lambda x, layers: lax.scan(lambda x, p: (body(x, p), None), x, layers)[0]
    return transformer(run, {name: spec(12, *shape) for name, shape in LAYER.items()})


CASES["scanned"] = lambda: scanning(layer)
CASES["scanned_checkpoint"] = lambda: scanning(xf.checkpoint(layer))


@case
def sharded() -> Case:
    """Two layers, with the batch and the matrices split four ways."""

    def run(x: xf.Array, layers: Tree) -> xf.Array:
        x = lax.with_sharding_constraint(x, placed(P("gpus")))
        for p in layers:
            x = lax.with_sharding_constraint(layer(x, p), placed(P("gpus")))
        return x

    weight = lambda shape: spec(*shape, split=P("gpus") if len(shape) > 1 else P())
    return transformer(run, [{name: weight(shape) for name, shape in LAYER.items()}] * 2, True)


@case
def cnn() -> Case:
    def block(x: xf.Array, kernel: xf.Array, stride: int) -> xf.Array:
        axes = ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=axes)
        return nn.relu((x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5))

    def loss(params: Tree, x: xf.Array, labels: xf.Array) -> xf.Array:
        x = block(x, params[0], 1)
        x = lax.reduce_window(x, -xnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x = block(x + block(x, params[1], 1), params[2], 2)
        return cross_entropy(x.mean((1, 2)) @ params[3], labels)

    params = [spec(3, 3, 3, 64), spec(3, 3, 64, 64), spec(3, 3, 64, 128), spec(128, 1000)]
    return training(loss, params, spec(128, 64, 64, 3), spec(128, dtype=i32))


@case
def rnn() -> Case:
    def loss(params: Tree, xs: xf.Array) -> xf.Array:
        def cell(state: Tree, x: xf.Array) -> Tree:
            h, c = state
            i, f, g, o = xnp.split(x @ params[0] + h @ params[1] + params[2], 4, -1)
            c = nn.sigmoid(f) * c + nn.sigmoid(i) * xnp.tanh(g)
            h = nn.sigmoid(o) * xnp.tanh(c)
            return (h, c), h

        return (lax.scan(cell, (xnp.zeros((64, 512)),) * 2, xs)[1] ** 2).mean()

    params = [spec(256, 2048), spec(512, 2048), spec(2048)]
    return Case(xf.grad(loss), (params, spec(200, 64, 256)))


@case
def embedding() -> Case:
    loss = lambda table, tokens: xnp.tanh(table[tokens]).sum()
    return Case(xf.grad(loss), (spec(VOCABULARY, WIDTH), spec(BATCH, LENGTH, dtype=i32)))


def decoding(write: Function, position: xf.ShapeDtypeStruct) -> Case:
    def step(params: Tree, cache: Tree, token: xf.Array, position: xf.Array, key: xf.Array) -> Tree:
        x, written = params["embed"][token][:, None], []
        allowed = xnp.arange(2048) <= position.reshape(-1, 1, 1, 1)
        for p, old in zip(params["layers"], cache, strict=True):
            q, *new = queries_keys_values(x, p)
            written.append([write(a, b[:, 0], position) for a, b in zip(old, new, strict=True)])
            x = x + attend(q, *written[-1], allowed).reshape(x.shape) @ p["out"]
            x = x + feed_forward(x, p)
        key, use = random.split(key)
        return written, random.categorical(use, (x[:, 0] @ params["embed"].T).astype(f32)), key

    layers = [{name: spec(*shape, dtype=bf16) for name, shape in LAYER.items()}] * 4
    params = {"embed": spec(VOCABULARY, WIDTH, dtype=bf16), "layers": layers}
    cache = [[spec(BATCH, 2048, HEADS, WIDTH // HEADS, dtype=bf16)] * 2] * 4
    return Case(step, (params, cache, spec(BATCH, dtype=i32), position, key_spec()), [1])


@case
def decode() -> Case:
    return decoding(lambda old, new, at: old.at[:, at].set(new), spec(dtype=i32))


@case
def decode_ragged() -> Case:
    """Each sequence of the batch is at a position of its own."""
    write = lambda old, new, at: old.at[xnp.arange(BATCH), at].set(new)
    return decoding(write, spec(BATCH, dtype=i32))


def attending(key_heads: int, length: int = 4096, way: str | None = None) -> Case:
    def loss(q: xf.Array, k: xf.Array, v: xf.Array) -> xf.Array:
        out = nn.dot_product_attention(q, k, v, is_causal=True, implementation=way)
        return (out.astype(f32) ** 2).sum()

    q, k = (spec(2, length, heads, 128, dtype=bf16) for heads in (16, key_heads))
    return Case(xf.grad(loss, (0, 1, 2)), (q, k, k))


CASES["attention"] = lambda: attending(16)
CASES["attention_grouped"] = lambda: attending(4)


def setting(shape: Sequence[int], count: int, **options: bool) -> Case:
    args = spec(*shape), spec(count, dtype=i32), spec(count, *shape[1:])
    return Case(lambda x, i, y: x.at[i].set(y, **options), args, [0])


CASES["set_elements"] = lambda: setting([1 << 24], 1 << 20)
CASES["set_unique_elements"] = lambda: setting([1 << 24], 1 << 20, unique_indices=True)
CASES["set_rows"] = lambda: setting([100_000, 128], 256)


@case
def dropout() -> Case:
    def loss(x: xf.Array, key: xf.Array) -> xf.Array:
        kept = random.bernoulli(key, 0.9, x.shape)
        return (xnp.where(kept, nn.gelu(x) / 0.9, 0).astype(f32) ** 2).sum()

    return Case(xf.value_and_grad(loss), (spec(BATCH, LENGTH, 4 * WIDTH, dtype=bf16), key_spec()))


@case
def monte_carlo() -> Case:
    return Case(lambda key: (random.uniform(key, (1 << 28,)) ** 2).mean(), [key_spec()])


@case
def random_walk() -> Case:
    def step(state: Tree, _: None) -> Tree:
        key, use = random.split(state[0])
        return (key, 0.99 * state[1] + random.normal(use, state[1].shape)), None

    return Case(lambda key, x: lax.scan(step, (key, x), length=1000)[0], (key_spec(), spec(4096)))


@case
def sharded_normal() -> Case:
    """A weight matrix that is split by columns as it is drawn."""
    columns = placed(P(None, "gpus"))
    draw = lambda key: lax.with_sharding_constraint(random.normal(key, (16384, 16384)), columns)
    return Case(draw, [key_spec(P())])


CASES["sort_long"] = lambda: Case(xnp.sort, [spec(1 << 22)])
CASES["argsort_logits"] = lambda: Case(xnp.argsort, [spec(64, VOCABULARY)])
CASES["argsort_integers"] = lambda: Case(xnp.argsort, [spec(1 << 22, dtype=i32)])
CASES["solve"] = lambda: Case(xnp.linalg.solve, (spec(2048, 2048), spec(2048, 16)))


@case
def tridiagonal_solve() -> Case:
    return Case(lax.linalg.tridiagonal_solve, (spec(4096), spec(4096), spec(4096), spec(4096, 1)))
