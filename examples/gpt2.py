"""Continue a text with GPT-2, fine-tune the model for a few steps, and continue it again.

Needs: pip install 'xlafront[examples]'
"""

import argparse
import functools
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import xlafront as xf
import xlafront.numpy as xnp

LESSON = (
    "The best way to learn a compiler is to trace a small function, print its program, "
    "and read it line by line until nothing in it surprises you."
)
Params = dict[str, Any]  # By PyTorch's names, such as "h.0.attn.c_attn.weight".


class Config(NamedTuple):
    n_layer: int
    n_head: int
    n_embd: int
    layer_norm_epsilon: float = 1e-5


def find(model: str, name: str) -> Path:
    """A file of a local folder, or of a model on the Hugging Face hub."""
    if Path(model).is_dir():
        return Path(model, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name))


def load(model: str) -> tuple[Config, Params]:
    options = json.loads(find(model, "config.json").read_bytes())
    original = {
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "tie_word_embeddings": True,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    }
    for name, value in original.items():
        if options.get(name, value) != value:
            raise ValueError(f"its {name} is {options[name]!r}, where GPT-2 has {value!r}")
    params = {
        name.removeprefix("transformer."): x.astype("float32")
        for name, x in xf.load(find(model, "model.safetensors")).items()
        if not name.endswith((".attn.bias", ".attn.masked_bias"))  # Stored masks, not weights.
    }
    return Config(*[options[name] for name in Config._fields]), params


def empty_cache(config: Config, length: int) -> list[Any]:
    """The keys and the values of each layer."""
    shape = config.n_head, length, config.n_embd // config.n_head
    return [(xnp.zeros(shape), xnp.zeros(shape)) for _ in range(config.n_layer)]


def forward(config: Config, params: Params, tokens: Any, cache: Any, start: Any) -> Any:
    """The logits after each of `tokens`, which follow `start` cached ones, and the new cache."""

    def dense(name: str, x: xf.Array) -> Any:
        return x @ params[f"{name}.weight"] + params[f"{name}.bias"]

    def norm(name: str, x: Any) -> Any:
        x = xf.nn.standardize(x, variance=x.var(-1, keepdims=True), epsilon=epsilon)
        return x * params[f"{name}.weight"] + params[f"{name}.bias"]

    epsilon, positions = config.layer_norm_epsilon, start + xnp.arange(tokens.size)
    x, updated = params["wte.weight"][tokens] + params["wpe.weight"][positions], []
    for i, (keys, values) in enumerate(cache):
        qkv = dense(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x))
        q, k, v = qkv.reshape(tokens.size, 3, config.n_head, -1).transpose(1, 2, 0, 3)
        keys = xf.lax.dynamic_update_slice_in_dim(keys, k, start, axis=1)
        values = xf.lax.dynamic_update_slice_in_dim(values, v, start, axis=1)
        updated.append((keys, values))
        visible = xnp.arange(keys.shape[1]) <= positions[:, None]
        weights = xf.nn.softmax(q @ keys.mT / q.shape[-1] ** 0.5, where=visible)
        x += dense(f"h.{i}.attn.c_proj", (weights @ values).swapaxes(0, 1).reshape(x.shape))
        hidden = xf.nn.gelu(dense(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x)))
        x += dense(f"h.{i}.mlp.c_proj", hidden)
    return norm("ln_f", x) @ params["wte.weight"].T, updated


def logits(config: Config, params: Params, tokens: Any) -> Any:
    return forward(config, params, tokens, empty_cache(config, tokens.size), 0)[0]


@functools.partial(xf.jit, static_argnames=("config", "count", "temperature"))
def generate(
    config: Config, params: Params, prompt: Any, count: int, key: Any, temperature: float = 0
) -> Any:
    """`count` more tokens. The prompt fills the cache, and then each step reads one token."""

    def pick(scores: Any, position: Any) -> Any:
        if temperature == 0:
            return scores[-1].argmax()
        return xf.random.categorical(xf.random.fold_in(key, position), scores[-1] / temperature)

    def step(state: Any, position: Any) -> Any:
        token, cache = state
        scores, cache = forward(config, params, token[None], cache, position)
        return (pick(scores, position), cache), token

    end = len(prompt) + count - 1
    scores, cache = forward(config, params, prompt, empty_cache(config, end), 0)
    state = pick(scores, len(prompt) - 1), cache
    (last, _), tokens = xf.lax.scan(step, state, xnp.arange(len(prompt), end))
    return xnp.append(tokens, last)


def loss(config: Config, params: Params, tokens: Any) -> Any:
    log_p = xf.nn.log_softmax(logits(config, params, tokens[:-1]))
    return -xnp.take_along_axis(log_p, tokens[1:, None], axis=-1).mean()


@functools.partial(xf.jit, static_argnames="config", donate_argnames="params")
def train_step(config: Config, params: Params, tokens: Any, distance: float) -> Any:
    """Move the weights by `distance` against the gradient. Also returns the loss before."""
    value, grads = xf.value_and_grad(loss, argnums=1)(config, params, tokens)
    rate = distance / xnp.sqrt(sum(xnp.sum(g * g) for g in grads.values()) + 1e-12)
    return xf.tree.map(lambda p, g: p - rate * g, params, grads), value


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a compiler")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--tokens", type=int, default=24, help="how many to generate")
    parser.add_argument("--temperature", type=float, default=0, help="0 picks the likeliest token")
    parser.add_argument("--lesson", default=LESSON, help="the text to fine-tune on")
    parser.add_argument("--steps", type=int, default=12)
    options = parser.parse_args()
    try:
        config, params = load(options.model)
        tokenizer = Tokenizer.from_str(find(options.model, "tokenizer.json").read_text("utf-8"))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot load {options.model}: {error}")
    prompt, lesson = (xnp.array(tokenizer.encode(x).ids) for x in (options.prompt, options.lesson))
    context = len(params["wpe.weight"])
    if not (len(prompt) and 0 < options.tokens <= context - len(prompt)):
        parser.error(f"the prompt and --tokens need a token each, and at most {context} together")
    if not 2 <= len(lesson) <= context:
        parser.error(f"--lesson must have from 2 to {context} tokens, not {len(lesson)}")
    if not options.temperature >= 0:
        parser.error("--temperature cannot be negative")

    def continued(params: Params) -> str:
        new = generate(
            config, params, prompt, options.tokens, xf.random.key(0), options.temperature
        )
        return tokenizer.decode([*prompt.tolist(), *new.tolist()])

    print(f"before: {continued(params)!r}")
    for step in range(options.steps):
        params, value = train_step(config, params, lesson, 0.05)
        print(f"step {step:2d}  loss {value:.3f}")
    print(f"after: {continued(params)!r}")


if __name__ == "__main__":
    main()
