"""Models, written once for any frontend."""

from collections.abc import Callable
from typing import Any

import numpy as np


def transformer(
    xf: Any, layers: int = 12, width: int = 64, batch: int = 4, length: int = 32, vocab: int = 256
) -> tuple[Callable[..., Any], Any, np.ndarray]:
    """An unrolled decoder: its SGD step `(params, tokens) -> (params, loss)`, and those inputs."""
    xnp, heads, rng = xf.numpy, 4, np.random.RandomState(0)
    draw = lambda *shape: (rng.randn(*shape) / np.sqrt(shape[0])).astype(np.float32)
    norm = lambda: {"scale": np.ones(width, np.float32), "bias": np.zeros(width, np.float32)}
    block = lambda: {
        **{name: draw(width, width) for name in ("query", "key", "value", "out")},
        **{"up": draw(width, 4 * width), "down": draw(4 * width, width)},
        **{"norm1": norm(), "norm2": norm()},
    }
    params = {"embed": draw(vocab, width), "blocks": [block() for _ in range(layers)]}

    def layer_norm(p: Any, x: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred**2).mean(-1, keepdims=True)
        return centred / xnp.sqrt(variance + 1e-5) * p["scale"] + p["bias"]

    def attention(p: Any, x: Any) -> Any:
        batch, length, _ = x.shape
        q, k, v = ((x @ p[n]).reshape(batch, length, heads, -1) for n in ("query", "key", "value"))
        scores = xnp.einsum("bthd,bshd->bhts", q, k) / (width // heads) ** 0.5
        causal = xnp.arange(length)[:, None] >= xnp.arange(length)
        weights = xf.nn.softmax(xnp.where(causal, scores, -1e9))
        return xnp.einsum("bhts,bshd->bthd", weights, v).reshape(x.shape) @ p["out"]

    def loss(params: Any, tokens: Any) -> Any:
        x = params["embed"][tokens[:, :-1]]
        for p in params["blocks"]:
            x = x + attention(p, layer_norm(p["norm1"], x))
            x = x + xf.nn.gelu(layer_norm(p["norm2"], x) @ p["up"]) @ p["down"]
        log_p = xf.nn.log_softmax(x @ params["embed"].T)
        return -xnp.take_along_axis(log_p, tokens[:, 1:, None], -1).mean()

    def step(params: Any, tokens: Any) -> Any:
        value, grads = xf.value_and_grad(loss)(params, tokens)
        return xf.tree.map(lambda p, g: p - 0.01 * g, params, grads), value

    return step, params, rng.randint(0, vocab, (batch, length + 1)).astype(np.int32)
