"""State that is written in place: a cache in a ref, and Pallas kernels."""

import importlib
from typing import Any

from harness import Row, time_compiled, time_loop

from workloads.networks import sampler


def cached_decoding(xf: Any, in_refs: bool, room: int = 2048, width: int = 512) -> Any:
    """One attention layer, stepped from Python. It reads the last 128 positions of its cache."""
    xnp, draw = xf.numpy, sampler()
    weights = xf.device_put(draw(width, 3 * width))

    def attend(x: Any, q: Any, keys: Any, values: Any, i: Any) -> Any:
        recent = lambda cache: xf.lax.dynamic_slice_in_dim(cache, xnp.maximum(i - 127, 0), 128)
        return xnp.tanh(x + xf.nn.softmax(recent(keys) @ q) @ recent(values)), (i + 1) % room

    @xf.jit
    def with_refs(keys: Any, values: Any, x: Any, i: Any) -> Any:
        q, keys[i], values[i] = (x @ weights).reshape(3, -1)
        return attend(x, q, keys[...], values[...], i)

    @xf.jit(donate_argnums=(0, 1))
    def with_donation(keys: Any, values: Any, x: Any, i: Any) -> Any:
        q, k, v = (x @ weights).reshape(3, -1)
        keys, values = keys.at[i].set(k), values.at[i].set(v)
        return keys, values, *attend(x, q, keys, values, i)

    caches, start = [xnp.zeros((room, width)) for _ in "kv"], (xnp.ones(width), xnp.int32(0))
    if in_refs:
        refs = list(map(xf.new_ref, caches))
        advance, state = lambda state: with_refs(*refs, *state), start
    else:
        advance, state = lambda state: with_donation(*state), (*caches, *start)
    return time_loop(advance, state, xf.block_until_ready, lambda state: [state[-2]], 20)


def blocked_product(xf: Any, size: int = 1024, block: int = 256) -> Any:
    """On a CPU, JAX runs a kernel only with `interpret`."""
    pl, draw = importlib.import_module(f"{xf.__name__}.experimental.pallas"), sampler()

    def kernel(x: Any, y: Any, out: Any) -> None:
        pl.when(pl.program_id(2) == 0)(lambda: out.set(xf.numpy.zeros(out.shape)))
        out[...] += x[...] @ y[...]

    spec = lambda a, b: pl.BlockSpec((block, block), lambda *point: (point[a], point[b]))
    x, grid = draw(size, size), (size // block,) * 3
    specs = {"in_specs": [spec(0, 2), spec(2, 1)], "out_specs": spec(0, 1)}
    out = xf.ShapeDtypeStruct(x.shape, x.dtype)
    return time_compiled(xf, pl.pallas_call(kernel, out, grid=grid, interpret=True, **specs), x, x)


ROWS = [
    Row("Decoding step, the cache in refs", lambda xf: cached_decoding(xf, True), 0.95),
    Row("Decoding step, the cache donated", lambda xf: cached_decoding(xf, False), 0.95),
    Row("Pallas kernel, a product in blocks", blocked_product, 1),
]
