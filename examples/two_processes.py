"""Data-parallel training in several processes. On one machine:

    for rank in 0 1; do python examples/two_processes.py 127.0.0.1:29500 2 $rank & done; wait

Under Slurm or Open MPI, leave the arguments out.
"""

import argparse

import numpy as np

import xlafront as jax
import xlafront.numpy as jnp

EXAMPLES, FEATURES = 64, 8


def dataset() -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).normal(size=(EXAMPLES, FEATURES)).astype(np.float32)
    return x, x @ np.arange(FEATURES, dtype=np.float32)


@jax.jit
def step(weights: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - y) ** 2))(weights)
    return weights - 0.1 * gradient, loss


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a linear model in several processes.")
    parser.add_argument("coordinator", nargs="?", help="host:port of process 0")
    parser.add_argument("processes", nargs="?", type=int)
    parser.add_argument("rank", nargs="?", type=int)
    options = parser.parse_args()
    jax.distributed.initialize(options.coordinator, options.processes, options.rank)

    mesh = jax.make_mesh((jax.device_count(),), ("data",))
    mine = [np.split(part, jax.process_count())[jax.process_index()] for part in dataset()]
    x, y = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, jax.P("data")), mine)
    weights = jax.device_put(jnp.zeros(FEATURES), jax.NamedSharding(mesh, jax.P()))
    for number in range(41):
        weights, loss = step(weights, x, y)
        loss.block_until_ready()
        if number % 10 == 0 and jax.process_index() == 0:
            print(f"step {number}: loss {loss:.6f}")


if __name__ == "__main__":
    main()
