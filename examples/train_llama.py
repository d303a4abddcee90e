"""Train `llama.py` to continue arithmetic progressions, on a mesh of CPUs. In two processes:

    for rank in 0 1; do python examples/train_llama.py --checkpoints /tmp/run $rank 2 & done; wait

Kill them, and they resume from the last checkpoint, also with another --mesh or another number of
processes. Checkpoints need: pip install orbax-checkpoint
"""

import argparse
import contextlib
import importlib
import math
from pathlib import Path

import llama
import numpy as np

import xlafront as jax
import xlafront.compat

CONFIG = llama.Config()
BATCH, LENGTH = 16, 16


class Checkpoints:
    """The last two states, in a folder that all processes see. Saving goes on in the background."""

    def __init__(self, folder: Path, every: int) -> None:
        xlafront.compat.install()  # Orbax imports jax, and gets xlafront.
        self.orbax = importlib.import_module("orbax.checkpoint")
        options = self.orbax.CheckpointManagerOptions(max_to_keep=2, save_interval_steps=every)
        self.manager = self.orbax.CheckpointManager(folder.resolve(), options=options)

    def latest(self, mesh: jax.sharding.Mesh) -> llama.State | None:
        """The last complete state, laid out on `mesh` as a new one would be."""
        if self.manager.latest_step() is None:
            return None

        def on_mesh(x: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            """A type says how an array is split, but not over which devices."""
            sharding = jax.NamedSharding(mesh, jax.typeof(x).sharding.spec)
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)

        like = jax.tree.map(on_mesh, llama.init.eval_shape(CONFIG, 0))
        target = self.orbax.args.StandardRestore(like)
        state: llama.State = self.manager.restore(self.manager.latest_step(), args=target)
        return state

    def save(self, number: int, state: llama.State, *, is_last: bool) -> None:
        self.manager.save(number, args=self.orbax.args.StandardSave(state), force=is_last)

    def close(self) -> None:
        self.manager.close()


def batch(number: int, mesh: jax.sharding.Mesh) -> jax.Array:
    """It depends on the step's number alone, so a resumed run sees what an unbroken one would."""
    random = np.random.default_rng(number)
    first, stride = (random.integers(1, end, (BATCH, 1)) for end in (CONFIG.vocabulary, 4))
    tokens = (first + stride * np.arange(LENGTH + 1)) % CONFIG.vocabulary
    sharding = jax.NamedSharding(mesh, llama.TOKENS)
    return jax.make_array_from_callback(tokens.shape, sharding, lambda block: tokens[block])


def report(message: str) -> None:
    if jax.process_index() == 0:
        print(message, flush=True)


def train(mesh: jax.sharding.Mesh, steps: int, checkpoints: Checkpoints | None) -> None:
    state = (checkpoints and checkpoints.latest(mesh)) or llama.init(CONFIG, 0)
    done = int(state.steps)
    report(f"starting after step {done}, with an embedding of {jax.typeof(state.params.embedding)}")
    for number in range(done + 1, steps + 1):
        state, loss = llama.step(CONFIG, state, batch(number, mesh))
        report(f"step {number}: loss {float(loss):.6f}")
        if checkpoints:
            checkpoints.save(number, state, is_last=number == steps)
    stats = llama.step.compile_stats()
    report(f"traces: {stats.traces}, compilations: {stats.compilations + stats.disk_loads}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small sharded language model.")
    parser.add_argument("rank", nargs="?", type=int, default=0)
    parser.add_argument("processes", nargs="?", type=int, default=1)
    parser.add_argument("--coordinator", default="127.0.0.1:29500", help="host:port of process 0")
    parser.add_argument("--mesh", nargs=2, type=int, default=(2, 2), metavar=("DATA", "MODEL"))
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--checkpoints", type=Path, help="a folder to save in and resume from")
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    options = parser.parse_args()
    data, model = options.mesh
    if min(data, model) < 1 or math.gcd(BATCH, CONFIG.width) % data or CONFIG.key_heads % model:
        parser.error(f"--mesh needs a divisor of {BATCH}, and then one of {CONFIG.key_heads}")
    if not 0 <= options.rank < options.processes or data * model % options.processes:
        parser.error("the number of processes must exceed the rank, and divide the mesh's size")

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", data * model // options.processes)
    if options.processes > 1:
        jax.distributed.initialize(options.coordinator, options.processes, options.rank)
    mesh = jax.make_mesh((data, model), ("data", "model"))
    with jax.set_mesh(mesh), contextlib.ExitStack() as stack:
        checkpoints = None
        if options.checkpoints:
            checkpoints = Checkpoints(options.checkpoints, options.save_every)
            stack.callback(checkpoints.close)
        train(mesh, options.steps, checkpoints)


if __name__ == "__main__":
    main()
