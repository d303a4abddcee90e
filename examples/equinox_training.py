"""Train an equinox model with optax to tell two spirals apart. Run it again, and it resumes.

Needs: pip install equinox optax 'xlafront[checkpoints]'
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import xlafront
import xlafront.compat

xlafront.compat.install()  # Before anything imports jax.

import equinox as eqx  # noqa: E402
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import optax  # noqa: E402

BATCH, SAVE_EVERY = 256, 100
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-2))


class State(NamedTuple):
    model: eqx.nn.MLP
    slots: Any
    key: jax.Array
    step: jax.Array


def spirals(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    keys = jax.random.split(key, 3)
    labels = jax.random.bernoulli(keys[0], shape=(BATCH,))
    radii = jax.random.uniform(keys[1], (BATCH,), minval=0.3, maxval=2.0)
    angles = 4 * radii + jnp.pi * labels
    points = radii[:, None] * jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1)
    return points + 0.05 * jax.random.normal(keys[2], points.shape), labels


def start() -> State:
    key, model_key = jax.random.split(jax.random.key(0))
    model = eqx.nn.MLP(2, "scalar", 64, 3, jax.nn.gelu, key=model_key)
    return State(model, OPTIMIZER.init(eqx.filter(model, eqx.is_array)), key, jnp.int32(0))


@eqx.filter_value_and_grad
def loss(model: eqx.nn.MLP, points: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.sigmoid_binary_cross_entropy(jax.vmap(model)(points), labels).mean()


@eqx.filter_jit
def advance(state: State) -> tuple[State, jax.Array]:
    key, batch_key = jax.random.split(state.key)
    value, grads = loss(state.model, *spirals(batch_key))
    updates, slots = OPTIMIZER.update(grads, state.slots, eqx.filter(state.model, eqx.is_array))
    return State(eqx.apply_updates(state.model, updates), slots, key, state.step + 1), value


def train(path: Path, steps: int) -> None:
    state = start()
    if path.exists():
        state = xlafront.load(path, like=state)
        print(f"resuming from step {state.step}")
    while state.step < steps:
        state, value = advance(state)
        if state.step % SAVE_EVERY == 0 or state.step == steps:
            xlafront.save(path, state)
            print(f"step {state.step}: loss {value:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the file to save to and to resume from")
    parser.add_argument("--steps", type=int, default=500, help="the step to stop at")
    options = parser.parse_args()
    train(options.checkpoint, options.steps)
