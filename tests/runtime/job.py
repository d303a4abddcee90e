"""What each of two processes runs for `test_job.py`: the `CHECKS`, in order."""

import os
import signal
import sys
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal, assert_raises_regex

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import NamedSharding, P
from xlafront._src.backend import compile as compiler, moving
from xlafront._src.runtime import votes, xla
from xlafront._src.runtime.devices import state
from xlafront.experimental import mesh_utils, multihost_utils as hosts
from xlafront.sharding import Mesh

VALUE = np.arange(32, dtype=np.float32).reshape(4, 8)
CHECKS = []
check = CHECKS.append


def meet(name):
    """A barrier that needs no devices."""
    state.cluster.peer.wait_at_barrier(name, 60_000)


def mesh_of(order):
    grid = np.array(xf.devices())[np.array(order)]
    return Mesh(grid, ("a", "b")[: grid.ndim])


def assert_holds(x, value):
    for shard in x.addressable_shards:
        assert_array_equal(shard.data, value[shard.index])


@check
def one_process_starts_its_client_before_the_other_has_set_its_options(rank, folder):
    if rank == 0:
        xf.config.update("jax_num_cpu_devices", 2)
        assert len(xf.devices("cpu")) == 4
    meet("started")
    xf.config.update("jax_num_cpu_devices", 2)
    assert xf.local_device_count() == 2


@check
def arrays_move_to_another_order_of_their_devices(rank, folder):
    x = xf.device_put(VALUE, NamedSharding(mesh_of([0, 1, 2, 3]), P("a")))
    for order, spec in [
        ([2, 0, 3, 1], P("a")),
        ([[3, 0], [1, 2]], P("b", "a")),
        ([1, 2, 3, 0], P()),
    ]:
        x = xf.device_put(x, there := NamedSharding(mesh_of(order), spec))
        assert x.sharding is there
        assert_holds(x, VALUE)


@check
def arrays_move_between_one_device_and_all_without_the_host(rank, folder):
    mesh, mine = mesh_of([0, 1, 2, 3]), xf.local_devices()[1]
    with (
        mock.patch.object(moving, "has_views", lambda _: False),
        mock.patch.object(xla, "fetch", None),
    ):
        columns = xf.device_put(xf.device_put(VALUE, mine), NamedSharding(mesh, P(None, "a")))
        back = xf.device_put(xf.device_put(columns, NamedSharding(mesh, P())), mine)
    assert_holds(columns, VALUE)
    assert back.device == mine and back.tolist() == VALUE.tolist()
    with assert_raises_regex(RuntimeError, "in other processes"):
        xf.device_put(columns, mine)
    first = xf.device_put(back, NamedSharding(mesh_of([0, 1]), P("a")))
    assert len(first.addressable_shards) == (0 if rank else 2)


@check
def a_broadcast_keeps_every_bit(rank, folder):
    sent = {
        "floats": np.float32([-0.0, -np.nan, np.inf]),
        "narrow": np.array([[1.5, -2, 3]], xnp.bfloat16).T,
        "flags": np.array([True, False, True]),
        "empty": np.zeros((0, 2), np.complex64),
    }
    mine = sent if rank else xf.tree.map(np.ones_like, sent)
    with xf.set_mesh(Mesh(xf.local_devices(), "other")):
        got = hosts.broadcast_one_to_all(mine, is_source=rank == 1)
    for name, x in sent.items():
        assert (got[name].tobytes(), got[name].dtype, got[name].shape) == (
            x.tobytes(),
            x.dtype,
            x.shape,
        )
    with assert_raises_regex(ValueError, r"shapes and dtypes.*\[1\]"):
        hosts.broadcast_one_to_all(np.zeros(5 + rank))
    with assert_raises_regex(ValueError, "Exactly one"):
        hosts.broadcast_one_to_all(1, is_source=True)


@check
def a_broadcast_needs_one_copy(rank, folder):
    value = np.arange(1 << 20, dtype=np.int32)
    mine = value * (1 - rank)
    with mock.patch("xlafront._src.api.parallel.multihost._CHUNK_BYTES", 1 << 16):
        hosts.broadcast_one_to_all(mine[: 1 << 15])  # It compiles.
        tracemalloc.start()
        got = hosts.broadcast_one_to_all(mine)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_array_equal(got, value)
    assert value.nbytes < peak < 1.5 * value.nbytes, peak


@check
def values_are_compared(rank, folder):
    spread = xf.device_put(VALUE, NamedSharding(mesh_of([0, 1, 2, 3]), P("a")))
    hosts.assert_equal(
        [np.nan, 0.0 * (rank - 0.5), spread, xf.random.key(0), xnp.ones(2, "bfloat16")]
    )
    for mine, message in [
        ({"a": 1, "b": 1 + rank * 1e-12}, r"^Oh: in_tree\['b'\] in the processes \[1\]"),
        ([np.zeros(2 + rank)], r"in_tree\[0\]"),
        ([1] * rank, "structure"),
    ]:
        with assert_raises_regex(AssertionError, message):
            hosts.assert_equal(mine, "Oh")


@check
def host_local_arrays_become_global_and_back(rank, folder):
    mesh, specs = mesh_of([[0, 1], [2, 3]]), {"x": P("a", "b"), "y": P(None, "b")}
    mine = {"x": VALUE[2 * rank : 2 * rank + 2], "y": xnp.asarray(VALUE)}
    joined = hosts.host_local_array_to_global_array(mine, mesh, specs)
    for name, x in joined.items():
        assert (x.shape, x.sharding) == ((4, 8), NamedSharding(mesh, specs[name]))
        assert_holds(x, VALUE)
    assert hosts.host_local_array_to_global_array(joined, mesh, specs)["x"] is joined["x"]
    parts = hosts.global_array_to_host_local_array(joined, mesh, P("a", "b"))
    for part in parts.values():
        assert part.sharding.mesh.shape == {"a": 1, "b": 2}
        xf.jit(lambda x: x + 1, donate_argnums=0)(part).block_until_ready()
    parts = hosts.global_array_to_host_local_array(joined, mesh, P("a"))
    assert parts["x"].tolist() == parts["y"].tolist() == mine["x"].tolist()
    with assert_raises_regex(ValueError, "do not form a box"):
        hosts.host_local_array_to_global_array(VALUE, mesh_of([0, 2, 1, 3]), P("a"))
    with assert_raises_regex(ValueError, r"such as P\(\)"):
        hosts.host_local_array_to_global_array(VALUE, mesh, None)
    with assert_raises_regex(TypeError, "traced"):
        xf.jit(lambda x: hosts.host_local_array_to_global_array(x, mesh, P("a")))(VALUE)


@check
def a_hybrid_mesh_has_a_box_for_each_process(rank, folder):
    grid = mesh_utils.create_hybrid_device_mesh((2, 1), (1, 2), process_is_granule=True)
    assert [[device.process_index for device in row] for row in grid] == [[0, 1], [0, 1]]


def compiles(cache, factor):
    """Run a program on all devices as a new job would, and say whether XLA had to compile it."""
    x, seen = xf.device_put(VALUE, NamedSharding(mesh_of([0, 1, 2, 3]), P("a"))), []
    xf.clear_caches()

    def f(x):
        xf.debug.callback(lambda total: seen.append(float(total)), x.sum())
        return x * factor + x.sum()

    with (
        mock.patch.dict(os.environ, XLAFRONT_CACHE_DIR=str(cache)),
        mock.patch.object(xla, "parse_module", wraps=xla.parse_module) as parse,
    ):
        assert_holds(xf.jit(f)(x), VALUE * factor + VALUE.sum())
    assert seen == [VALUE.sum()] * (1 - xf.process_index())
    return parse.called


@check
def processes_share_one_entry_of_the_disk_cache(rank, folder):
    cache = folder / "shared"
    compiles(cache, 2)
    meet("written")
    assert not compiles(cache, 2) and len(list(cache.glob("*/*"))) == 1


@check
def programs_on_each_ones_own_devices_share_an_entry_too(rank, folder):
    mesh = Mesh(xf.local_devices(), "a")
    layouts = mesh.devices[1], NamedSharding(mesh, P("a"))
    if rank == 1:
        meet("stored by process 0")
    with (
        mock.patch.dict(os.environ, XLAFRONT_CACHE_DIR=str(folder / "local")),
        mock.patch.object(xla, "parse_module", wraps=xla.parse_module) as parse,
    ):
        for x in (xf.device_put(VALUE + rank, layout) for layout in layouts):
            y = xf.jit(lambda x: x * x.sum())(x)
            assert y.devices() == x.devices()
            assert_holds(y, (VALUE + rank) * (VALUE + rank).sum())
    if rank == 0:
        meet("stored by process 0")
    assert parse.call_count == (0 if rank else 2)


@check
def one_process_loads_what_the_other_compiles(rank, folder):
    assert compiles(folder / "shared" if rank else "", 2) == (rank == 0)


@check
def where_compiling_is_joint_all_load_or_none(rank, folder):
    own = folder / f"own{rank}"
    assert compiles(own, 3)
    with mock.patch.object(compiler, "_COMPILES_JOINTLY", ("cpu",)):
        assert not compiles(own, 3)
        assert compiles(folder / "shared" if rank else own, 2)


@check
def a_vote_that_one_process_is_late_for_fails_for_both(rank, folder):
    with mock.patch.object(votes, "_PATIENCE_MS", 50):
        for turn in range(2):
            if turn == rank:
                assert not votes.is_unanimous("late", True, 2)
            meet(f"turn {turn}")


@check
def all_stop_at_one_step_when_one_is_preempted(rank, folder):
    step = 0
    while not hosts.reached_preemption_sync_point(step):
        if (step, rank) == (3, 1):
            os.kill(os.getpid(), signal.SIGTERM)
        step += 1
        time.sleep(0.02)
        assert step < 1500
    assert step > 3
    hosts.assert_equal(step)


@check
def a_death_is_reported_to_the_survivor(rank, folder):
    everyone = xf.devices()
    with assert_raises_regex(KeyError, "mine"), hosts.live_devices(everyone) as alive:
        raise KeyError("mine")
    assert alive == everyone
    try:
        with hosts.live_devices(everyone):
            if rank == 1:
                print("a_death_is_reported_to_the_survivor", flush=True)
                os._exit(0)
    except hosts.ProcessFailureError as error:
        assert error.failed_devices == set(everyone[2:])
    else:
        raise AssertionError("No failure was reported.")
    with hosts.live_devices(everyone) as alive:
        assert alive == everyone[:2]


if __name__ == "__main__":
    folder, address, size, rank = sys.argv[1:]
    xf.config.update("jax_enable_recoverability", True)
    xf.distributed.initialize(address, int(size), int(rank), heartbeat_timeout_seconds=4)
    for each in CHECKS:
        each(int(rank), Path(folder))
        print(each.__name__, flush=True)
