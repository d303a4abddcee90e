"""`orbax_job.py folder written read rank count`: one process of a job with four devices in all.

It saves a training state to `folder/written` in each of orbax's ways, and then restores those in
the comma-separated folders `read`. It runs on JAX and under the alias alike.
"""

import os
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from orbax.checkpoint import v1

folder, written, read = Path(sys.argv[1]), sys.argv[2], sys.argv[3].split(",")
rank, count = map(int, sys.argv[4:])
jax.config.update("jax_num_cpu_devices", 4 // count)
if count > 1:
    # The port is free, since the job has a network of its own.
    jax.distributed.initialize("127.0.0.1:29500", count, rank, None, "deactivate")

GRID = jax.make_mesh((2, 2), ("data", "model"))
LINE = jax.make_mesh((4,), ("line",), (AxisType.Auto,), devices=jax.devices()[::-1])
# By rank.
LAYOUTS = {GRID: [P(), P("model"), P("data", "model")], LINE: [P(), P("line"), P(None, "line")]}
OPTIMIZER = optax.adamw(0.1)


def make_state(step):
    params = {
        "weight": jnp.arange(32.0).reshape(4, 8) + step,
        "bias": jnp.arange(8, dtype=jnp.bfloat16) / 4,
    }
    _, optimizer = OPTIMIZER.update(params, OPTIMIZER.init(params), params)
    return {
        "params": params,
        "optimizer": optimizer,
        "key": jax.random.key(step),
        "keys": jax.random.split(jax.random.key(1), 4),
        "mask": jnp.arange(4) > 1,
        "quantized": jnp.arange(-8, 8).astype(jnp.int4).reshape(4, 4),
    }


ABSTRACT = jax.eval_shape(make_state, 0)


def shardings_on(mesh):
    return jax.tree.map(lambda x: NamedSharding(mesh, LAYOUTS[mesh][x.ndim]), ABSTRACT)


def state_on(mesh, step):
    return jax.jit(make_state, out_shardings=shardings_on(mesh))(step)


def target_on(mesh):
    struct = lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)
    return jax.tree.map(struct, ABSTRACT, shardings_on(mesh))


def local_bits(x):
    is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
    shards = (jax.random.key_data(x) if is_key else x).addressable_shards
    return {shard.device.id: np.asarray(shard.data).tolist() for shard in shards}


def assert_same(got, expected):
    assert jax.tree.structure(got) == jax.tree.structure(expected), got
    for (path, x), y in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected)):
        assert isinstance(x, jax.Array) and (x.shape, x.dtype) == (y.shape, y.dtype), (path, x)
        assert x.sharding.is_equivalent_to(y.sharding, x.ndim), (path, x.sharding)
        assert local_bits(x) == local_bits(y), (path, local_bits(x), local_bits(y))


def save(place):
    state = state_on(GRID, 3)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(place / "standard", doomed := state_on(GRID, 3))
        # Saving goes on in the background, while training reuses the arrays' memory.
        jax.jit(lambda p: jax.tree.map(jnp.negative, p), donate_argnums=0)(doomed["params"])
    ocp.PyTreeCheckpointer().save(place / "pytree", state)
    with jax.set_mesh(GRID):
        v1.save_async(place / "v1", state).result()
    options = ocp.CheckpointManagerOptions(max_to_keep=2, save_interval_steps=3)
    with ocp.CheckpointManager(place / "manager", options=options) as manager:
        for step in range(7):
            items = {"state": ocp.args.StandardSave(state_on(GRID, step))}
            manager.save(step, args=ocp.args.Composite(**items, notes=ocp.args.JsonSave([step])))


def restore(place):
    moved, target = state_on(LINE, 3), target_on(LINE)
    with ocp.StandardCheckpointer() as checkpointer:
        assert_same(checkpointer.restore(place / "standard", target), moved)
        assert_same(checkpointer.restore(place / "standard", state_on(GRID, 0)), state_on(GRID, 3))
        if place.name.endswith(str(count)):  # The saved shardings name devices that we have too.
            untargeted = checkpointer.restore(place / "standard")
            expected = state_on(GRID, 3)
            for name in ["params", "key", "keys"]:
                assert_same(untargeted[name], expected[name])
    arguments = ocp.checkpoint_utils.construct_restore_args(target)
    assert_same(
        ocp.PyTreeCheckpointer().restore(place / "pytree", target, restore_args=arguments), moved
    )
    with jax.set_mesh(LINE):
        loaded = v1.load(place / "v1", target)
    assert_same(loaded, moved)
    with ocp.CheckpointManager(place / "manager") as manager:
        assert sorted(manager.all_steps()) == [3, 6]
        items = {"state": ocp.args.StandardRestore(target), "notes": ocp.args.JsonRestore()}
        latest = manager.restore(manager.latest_step(), args=ocp.args.Composite(**items))
    assert latest.notes == [6]
    assert_same(latest.state, state_on(LINE, 6))


if written:
    save(folder / written)
for name in filter(None, read):
    restore(folder / name)
    # In one write, or the processes' words would mingle.
    os.write(1, f"restored {name} on {jax.grad.__module__.partition('.')[0]}\n".encode())
