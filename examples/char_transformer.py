"""Train a small character-level transformer on a text file, then print a sample."""

import argparse
import codecs
import functools
import math
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp

WIDTH, HEADS, LAYERS, CONTEXT, BATCH = 96, 4, 2, 48, 16
LEARNING_RATE, WARMUP, LOG_EVERY = 4e-3, 40, 100


class State(NamedTuple):
    """The parameters, and Adam's running averages of their gradients."""

    params: Any
    mean: Any
    variance: Any
    step: Any


def initial_state(key: Any, vocabulary: int) -> State:
    keys = iter(xf.random.split(key, 3 + 4 * LAYERS))

    def matrix(rows: int, columns: int) -> xf.Array:
        return xf.random.normal(next(keys), (rows, columns)) / math.sqrt(rows)

    def block() -> dict[str, xf.Array]:
        return {
            "qkv": matrix(WIDTH, 3 * WIDTH),
            "out": matrix(WIDTH, WIDTH) / 4,
            "up": matrix(WIDTH, 4 * WIDTH),
            "down": matrix(4 * WIDTH, WIDTH) / 4,
        }

    params = {
        "characters": matrix(vocabulary, WIDTH),
        "positions": matrix(CONTEXT, WIDTH),
        "blocks": [block() for _ in range(LAYERS)],
        "head": matrix(WIDTH, vocabulary) / 4,
    }
    mean, variance = (xf.tree.map(xnp.zeros_like, params) for _ in range(2))
    return State(params, mean, variance, xnp.zeros((), "int32"))


def normalize(x: Any) -> Any:
    return x * xf.lax.rsqrt(xnp.mean(x * x, -1, keepdims=True) + 1e-6)


def attention(block: Any, x: Any) -> Any:
    q, k, v = xnp.split((x @ block["qkv"]).reshape(*x.shape[:2], HEADS, -1), 3, axis=-1)
    scores = xnp.einsum("bthd,bshd->bhts", q, k) / math.sqrt(WIDTH // HEADS)
    weights = xf.nn.softmax(xnp.where(xnp.tri(CONTEXT, dtype=bool), scores, -xnp.inf))
    return xnp.einsum("bhts,bshd->bthd", weights, v).reshape(x.shape) @ block["out"]


def logits(params: Any, tokens: Any) -> Any:
    x = params["characters"][tokens] + params["positions"]
    for block in params["blocks"]:
        x += attention(block, normalize(x))
        x += xf.nn.relu(normalize(x) @ block["up"]) @ block["down"]
    return normalize(x) @ params["head"]


def loss(params: Any, windows: Any) -> Any:
    log_p = xf.nn.log_softmax(logits(params, windows[:, :-1]))
    return -xnp.take_along_axis(log_p, windows[:, 1:, None], axis=-1).mean()


def adam(state: State, grads: Any, rate: Any) -> State:
    step = state.step + 1
    mean = xf.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state.mean, grads)
    variance = xf.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, state.variance, grads)
    size = rate * xnp.sqrt(1 - 0.99**step) / (1 - 0.9**step)
    update = lambda p, m, v: p - size * m / (xnp.sqrt(v) + 1e-8)
    return State(xf.tree.map(update, state.params, mean, variance), mean, variance, step)


@functools.partial(xf.jit, static_argnames="steps", donate_argnames="state")
def train(state: State, data: Any, key: Any, steps: int) -> tuple[State, Any]:
    """All the steps in one compiled loop, which logs from inside."""

    def step(state: State, key: Any) -> tuple[State, Any]:
        starts = xf.random.randint(key, (BATCH, 1), 0, len(data) - CONTEXT)
        windows = data[starts + xnp.arange(CONTEXT + 1)]
        value, grads = xf.jit(xf.value_and_grad(loss))(state.params, windows)
        log = lambda: xf.debug.print("step {:4d}  loss {:.3f}", state.step, value, ordered=True)
        xf.lax.cond(state.step % LOG_EVERY == 0, log, lambda: None)
        schedule = xnp.minimum((state.step + 1) / WARMUP, 1) * (1 - state.step / steps)
        return adam(state, grads, LEARNING_RATE * schedule), value

    return xf.lax.scan(step, state, xf.random.split(key, steps))


@functools.partial(xf.jit, static_argnames="count")
def sample(params: Any, window: Any, key: Any, count: int) -> Any:
    def step(window: Any, key: Any) -> tuple[Any, Any]:
        token = xf.random.categorical(key, logits(params, window[None])[0, -1] / 0.7)
        return xnp.append(window[1:], token), token

    return xf.lax.scan(step, window, xf.random.split(key, count))[1]


def read_text(path: Path, encoding: str | None) -> str:
    """The text of a file in UTF-8, or in what its byte order mark or `encoding` says."""
    raw = path.read_bytes()
    if encoding is None:
        wide = raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE))
        marked = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-32" if wide else "utf-16" if marked else "utf-8"
    try:
        text = raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not valid {encoding}. Name the file's encoding, for example "
            "--encoding cp1252."
        ) from None
    if "\0" in text:
        raise ValueError("it holds NUL bytes. If it is text, try --encoding utf-16-le.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="default: Python's own help topics")
    parser.add_argument("--encoding")
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if options.file is None:
        from pydoc_data.topics import topics

        text = "\n".join(topics.values())
    else:
        try:
            text = read_text(options.file, options.encoding)
        except (OSError, ValueError, LookupError) as error:
            sys.exit(f"Cannot read {options.file}: {error}")
    if len(text) <= CONTEXT:
        sys.exit(f"The text has {len(text)} characters; training needs more than {CONTEXT}.")
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]

    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    alphabet, tokens, counts = np.unique(points, return_inverse=True, return_counts=True)
    entropy = float(np.sum(counts / len(text) * np.log(len(text) / counts)))
    print(f"{len(text):,} characters, {len(alphabet)} distinct; unigram entropy {entropy:.3f} nats")

    init_key, train_key, sample_key = xf.random.split(xf.random.key(0), 3)
    data, start = xnp.asarray(tokens), time.perf_counter()
    state, losses = train(initial_state(init_key, len(alphabet)), data, train_key, options.steps)
    final, seconds = float(losses[-50:].mean()), time.perf_counter() - start
    print(f"final loss {final:.3f} nats, against {entropy:.3f} for unigrams, in {seconds:.0f} s\n")
    generated = np.asarray(sample(state.params, data[:CONTEXT], sample_key, 400))
    print("".join(map(chr, alphabet[generated])))


if __name__ == "__main__":
    main()
