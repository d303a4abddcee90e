"""Real processes on 127.0.0.1."""

import os
from pathlib import Path

import pytest
from support.jobs import launch

import xlafront as xf
from xlafront._src.runtime.cluster import complete

EXAMPLE = Path(__file__).parents[2] / "examples" / "two_processes.py"
JOIN = """
import os, sys, numpy as np, xlafront as xf
rank = int(sys.argv[3])
xf.distributed.initialize(sys.argv[1], int(sys.argv[2]), rank, {})
mesh = xf.make_mesh((xf.device_count(),), ("i",))
mine = np.arange(2) + 2 * rank
x = xf.make_array_from_process_local_data(xf.NamedSharding(mesh, xf.P("i")), mine)
"""


def test_two_processes_train_as_one_does():
    def losses(results):
        assert all(status == 0 for status, _, _ in results), results
        return [float(x.split()[-1]) for x in results[0][1].splitlines() if x.startswith("step")]

    together, alone = losses(launch([EXAMPLE])), losses(launch([EXAMPLE], 1, [0]))
    assert together == pytest.approx(alone, rel=1e-2) and together[-1] < 1e-4 * together[0]


def test_global_arrays_collectives_and_effects():
    program = (
        JOIN.format("")
        + """
assert (xf.process_index(), xf.process_count(), xf.local_device_count()) == (rank, 2, 2)
assert [shard.data.item() for shard in x.addressable_shards] == [2 * rank, 2 * rank + 1]
assert "other processes" in str(x) and len(x.global_shards) == 4
try:
    np.asarray(x)
except RuntimeError as error:
    print(error)
assert xf.device_put(x, xf.NamedSharding(mesh, xf.P())).tolist() == [0, 1, 2, 3]
total = xf.pmap(lambda x: x + xf.lax.psum(x, "i"), "i")(mine)
assert total.tolist() == [6 + 2 * rank, 7 + 2 * rank]
from xlafront.experimental import multihost_utils as hosts
assert hosts.process_allgather({"a": mine})["a"].tolist() == [[0, 1], [2, 3]]
assert [y.tolist() for y in hosts.process_allgather([mine, x], tiled=True)] == [[0, 1, 2, 3]] * 2
assert hosts.broadcast_one_to_all(rank) == 0 and hosts.broadcast_one_to_all(rank, rank == 1) == 1
hosts.sync_global_devices("same")
with np.testing.assert_raises(AssertionError):
    hosts.sync_global_devices(str(rank))
seen = []
def report(x):
    xf.debug.callback(lambda x: seen.append(x.tolist()), x, ordered=True)
per_shard = xf.shard_map(report, mesh=mesh, in_specs=xf.P("i"), out_specs=None)
xf.jit(lambda x: (per_shard(x), report(x)))(x)
assert sorted(seen[:2]) == [[2 * rank], [2 * rank + 1]] and seen[2:] == [[0, 1, 2, 3]][rank:], seen
if os.path.exists("/proc/self/net/tcp"):  # Every socket that it listens on is on loopback.
    files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    inodes = {name.split("[")[-1][:-1] for name in files}
    tables = [t for t in ("/proc/self/net/tcp", "/proc/self/net/tcp6") if os.path.exists(t)]
    rows = [line.split() for table in tables for line in open(table).readlines()[1:]]
    bound = [row[1] for row in rows if row[3] == "0A" and row[9] in inodes]
    assert bound and all("0100007F:" in address for address in bound), bound
"""
    )
    for status, output, errors in launch(["-c", program]):
        assert status == 0, errors
        assert "in other processes" in output


def test_a_peer_that_is_killed_ends_the_other():
    program = (
        JOIN.format("heartbeat_timeout_seconds=5")
        + """
print(f"sum {x.sum()}", flush=True)
if rank:
    os.kill(os.getpid(), 9)
while True:
    x.sum().block_until_ready()
"""
    )
    (status, output, errors), (killed, _, _) = launch(["-c", program])
    assert killed == -9 and status != 0
    assert "Gloo" in errors or "another task died" in errors
    assert "sum 6" in output


def test_a_peer_that_never_arrives():
    ((status, _, errors),) = launch(["-c", JOIN.format("initialization_timeout=1")], ranks=[0])
    assert status == 1 and "RuntimeError: Process 0 waited 1 s" in errors


SLURM = {
    "SLURM_JOB_ID": "4097",
    "SLURM_STEP_NODELIST": "gpu[03-05,09]-ib,other",
    "SLURM_NTASKS": "8",
    "SLURM_PROCID": "5",
    "SLURM_LOCALID": "1",
}
OPEN_MPI = {
    "OMPI_MCA_orte_hnp_uri": "131072.0;tcp://10.0.0.1,10.1.0.1:34911",
    "OMPI_COMM_WORLD_SIZE": "4",
    "OMPI_COMM_WORLD_RANK": "3",
    "OMPI_COMM_WORLD_LOCAL_RANK": "0",
}


@pytest.mark.parametrize(
    ("variables", "method", "expected"),
    [
        (SLURM, None, ["gpu03-ib:61441", 8, 5, [1]]),
        (SLURM | OPEN_MPI, None, ["10.0.0.1:61442", 4, 3, [0]]),
        (SLURM | OPEN_MPI | {"JAX_COORDINATOR_ADDRESS": "a:1"}, "slurm", ["a:1", 8, 5, [1]]),
        (SLURM | {"XLAFRONT_PROCESS_ID": "0"}, "deactivate", [None, None, 0, None]),
    ],
)
def test_reading_a_launchers_variables(monkeypatch, variables, method, expected):
    monkeypatch.setattr(os, "environ", variables)
    names = ["coordinator_address", "num_processes", "process_id", "local_device_ids"]
    assert list(complete(dict.fromkeys(names), method).values()) == expected


def test_it_is_too_late_once_devices_are_in_use():
    xf.devices()
    with pytest.raises(RuntimeError, match="before any computation"):
        xf.distributed.initialize("127.0.0.1:1", 2, 1)
    assert not xf.distributed.is_initialized()
