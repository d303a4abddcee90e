"""What a launcher's environment variables say about the processes of a job."""

import os
import re
from collections.abc import Callable
from typing import Any

Found = dict[str, Any]


def _own(name: str) -> str | None:
    return os.environ.get(f"XLAFRONT_{name}") or os.environ.get(f"JAX_{name}") or None


def _integer(text: str | None) -> int | None:
    return None if text is None else int(text)


def _port(job: int) -> int:
    """Every process of a job computes the same port, above Linux's ephemeral range."""
    return _integer(_own("COORDINATOR_PORT")) or 61440 + job % 4096


def _from_variables() -> Found:
    gpus = _own("LOCAL_DEVICE_IDS")
    return {
        "coordinator_address": _own("COORDINATOR_ADDRESS"),
        "num_processes": _integer(_own("NUM_PROCESSES")),
        "process_id": _integer(_own("PROCESS_ID")),
        "local_device_ids": gpus and list(map(int, gpus.split(","))),
    }


def _from_slurm() -> Found:
    env = os.environ
    if "SLURM_STEP_NODELIST" not in env or "SLURM_PROCID" not in env:
        return {}
    # In "gpu[03-05,09]-ib,other", the first node is gpu03-ib.
    nodes = re.sub(r"\[(\w+)[^\]]*\]", r"\1", env["SLURM_STEP_NODELIST"])
    return {
        "coordinator_address": f"{nodes.split(',')[0]}:{_port(int(env['SLURM_JOB_ID']))}",
        "num_processes": int(env.get("SLURM_STEP_NUM_TASKS") or env["SLURM_NTASKS"]),
        "process_id": int(env["SLURM_PROCID"]),
        "local_device_ids": [int(env["SLURM_LOCALID"])],
    }


def _from_open_mpi() -> Found:
    env = os.environ
    if "OMPI_COMM_WORLD_RANK" not in env:
        return {}
    # Such as "1531576320.0;tcp://10.0.0.1,10.1.0.1:34911". Open MPI 5 does not set it.
    pattern = r"(\d+)\.\d+;tcp6?://(?:\[([^\],]+)|([^,:]+))"
    launcher = re.match(pattern, env.get("OMPI_MCA_orte_hnp_uri", ""))
    address = None
    if launcher:
        job, ipv6, ipv4 = launcher.groups()
        address = f"{ipv4 or f'[{ipv6}]'}:{_port(int(job) >> 16)}"  # The low bits are always zero.
    return {
        "coordinator_address": address,
        "num_processes": int(env["OMPI_COMM_WORLD_SIZE"]),
        "process_id": int(env["OMPI_COMM_WORLD_RANK"]),
        "local_device_ids": [int(env["OMPI_COMM_WORLD_LOCAL_RANK"])],
    }


# Open MPI comes first: `mpirun` may itself run under Slurm.
_LAUNCHERS: dict[str, Callable[[], Found]] = {"ompi": _from_open_mpi, "slurm": _from_slurm}


def complete(given: Found, method: str | None) -> Found:
    """Fill in what is None, from our own variables and then from a launcher's."""
    if method not in (None, "deactivate", *_LAUNCHERS):
        raise ValueError(
            f"cluster_detection_method is 'ompi', 'slurm' or 'deactivate', not {method!r}. On "
            "other clusters, pass the coordinator's address and this process's number."
        )
    launchers = (read() for name, read in _LAUNCHERS.items() if method in (None, name))
    sources = [given, _from_variables(), next(filter(None, launchers), {})]
    values = lambda key: (source[key] for source in sources if source.get(key) is not None)
    return {key: next(values(key), None) for key in given}
