"""Joining several processes into one runtime, through jaxlib's coordination service."""

import atexit
import ipaddress
import os
import socket
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.runtime import client_watch, health, xla
from xlafront._src.runtime.cluster import complete
from xlafront._src.runtime.devices import Cluster, state

_services: list[Any] = []  # Process 0 runs the coordinator.
_NEVER = 10**7  # Seconds. When jaxlib's own wait for the others ends, it aborts the process.


def _split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or not 0 < int(port) < 65536:
        raise ValueError(f"coordinator_address has the form 'host:port', got {address!r}.")
    return host.strip("[]"), int(port)


def _own_address(host: str, port: int) -> str:
    """This machine's address on its route to the coordinator. No packet is sent."""
    try:
        routes = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
        family, kind, _, _, target = min(routes, key=lambda route: route[0] != socket.AF_INET)
        with socket.socket(family, kind) as probe:
            probe.connect(target)
            return probe.getsockname()[0]
    except OSError as error:
        raise RuntimeError(f"There is no route to the coordinator {host!r}: {error}") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _connects(peer: Any, timeout: float) -> bool:
    """Waiting on another thread also leaves this one open to Ctrl-C."""
    connected = threading.Event()

    def connect() -> None:
        peer.connect()
        connected.set()

    threading.Thread(target=connect, daemon=True).start()
    return connected.wait(timeout)


def initialize(
    coordinator_address: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    local_device_ids: int | Sequence[int] | None = None,
    cluster_detection_method: str | None = None,
    initialization_timeout: int = 300,
    heartbeat_timeout_seconds: int = 100,
    shutdown_timeout_seconds: int = 300,
    coordinator_bind_address: str | None = None,
    slice_index: int | None = None,
    partition_index: int | None = None,
    mtls_cert_file: str | None = None,
    mtls_key_file: str | None = None,
    mtls_ca_file: str | None = None,
    mtls_peer_uri_prefix: str | None = None,
    verify_secure_credentials: bool | None = None,
) -> None:
    """Join the other processes of a job. Each calls this before its first computation.

    Args:
        coordinator_address: "host:port" at which process 0 listens.
        num_processes, process_id: how many processes there are, and which one this is.
        local_device_ids: the GPUs that this process uses.
        cluster_detection_method: "slurm" or "ompi" reads only that launcher's variables for what
            is not given above, and "deactivate" reads neither's.
        initialization_timeout: seconds to wait for all processes, before raising RuntimeError.
        heartbeat_timeout_seconds: when a process is silent for this long, the others exit.
        shutdown_timeout_seconds: how long `shutdown` waits for the others.
        coordinator_bind_address: by default, loopback if the coordinator is, else all interfaces.
        partition_index, slice_index: which group of tightly linked GPUs this process is in.
        mtls_cert_file, mtls_key_file, mtls_ca_file, mtls_peer_uri_prefix,
            verify_secure_credentials: mutual TLS for the coordinator, with jaxlib 0.12.
    """
    if state.cluster.peer is not None or state.clients:
        raise RuntimeError(
            "distributed.initialize must be called once, before any computation and any use of "
            "devices."
        )
    given = {
        "coordinator_address": coordinator_address,
        "num_processes": num_processes,
        "process_id": process_id,
        "local_device_ids": local_device_ids,
    }
    address, size, index, gpus = complete(given, cluster_detection_method).values()
    for name, value in zip(given, (address, size, index), strict=False):
        if value is None:
            raise ValueError(
                f"distributed.initialize needs {name}. Pass it, set XLAFRONT_{name.upper()}, or "
                "launch with Slurm or Open MPI."
            )
    if not 0 <= index < size:
        raise ValueError(f"process_id must be from 0 to {size - 1}, got {index}.")
    security = {
        "mtls_cert_file": mtls_cert_file,
        "mtls_key_file": mtls_key_file,
        "mtls_ca_file": mtls_ca_file,
        "mtls_peer_uri_prefix": mtls_peer_uri_prefix,
        "verify_secure_credentials": verify_secure_credentials,
    }
    shared: dict[str, Any] = {name: value for name, value in security.items() if value is not None}
    if shared and xla.VERSION < (0, 12):
        raise NotImplementedError("Mutual TLS needs jaxlib 0.12 or later.")
    shared |= {
        "heartbeat_timeout": heartbeat_timeout_seconds,
        "shutdown_timeout": shutdown_timeout_seconds,
    }
    host, port = _split_address(address)
    own, bind = _own_address(host, port), f"[::]:{port}"
    reachable: str | None = own
    if _is_loopback(host):
        bind = address = f"[{own}]:{port}" if ":" in own else f"{own}:{port}"
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        exempt = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy", "")  # noqa: SIM112
        os.environ["no_grpc_proxy"] = f"{own},{exempt}".rstrip(",")  # noqa: SIM112
    elif _is_loopback(own):  # The machine's own name resolves to loopback, which others lack.
        reachable = None
    if index == 0:
        _services.append(
            xla.native.get_distributed_runtime_service(
                coordinator_bind_address or bind,
                size,
                cluster_register_timeout=_NEVER,
                recoverable=local.settings.enable_recoverability,
                **shared,
            )
        )
    peer = xla.native.get_distributed_runtime_client(
        address, index, init_timeout=_NEVER, shutdown_on_destruction=False, **shared
    )
    if not _connects(peer, initialization_timeout):
        raise RuntimeError(
            f"Process {index} waited {initialization_timeout} s, but not all {size} processes "
            f"reached the coordinator at {address}. Check that each was started, with this "
            "address and a process_id of its own, or raise initialization_timeout."
        )
    gpus = [gpus] if isinstance(gpus, int) else gpus
    partition = slice_index if partition_index is None else partition_index
    exit_wait = None if local.settings.enable_recoverability else shutdown_timeout_seconds
    state.cluster = Cluster(peer, index, size, reachable, gpus, partition, exit_wait)
    xla.home_process = os.getpid()
    client_watch.start()


def is_initialized() -> bool:
    """Whether this process has joined others."""
    return state.cluster.peer is not None


def _meets_the_others(seconds: float) -> bool:
    """jaxlib has a barrier for this, but one that an uncaught exception could not skip.

    Once one process has given up on it, the others do not wait either.
    """
    try:
        state.cluster.peer.wait_at_barrier("xlafront/shutdown", max(int(seconds * 1000), 1))
    except xla.XlaRuntimeError:
        return False
    return True


def shutdown() -> None:
    """Wait for the other processes to get here, and leave them. It also runs at exit."""
    peer, wait = state.cluster.peer, state.cluster.exit_wait
    all_came = wait is None or _meets_the_others(wait)  # Meanwhile they may need our clients.
    health.stop_watching()
    client_watch.stop()
    state.cluster = Cluster()
    if peer is not None:
        peer.shutdown()
    while _services:
        _services.pop().shutdown()
    if not all_came:
        warnings.warn(f"Another process failed, or did not end within {wait} s.", stacklevel=2)


@atexit.register
def _leave() -> None:
    if xla.is_forked():
        return
    if not hasattr(sys, "last_value") or hasattr(sys, "ps1"):
        shutdown()
        return
    # After an uncaught exception, the others may be in a collective that only our exit can end.
    client_watch.stop()
    if state.cluster.exit_wait is not None:
        _meets_the_others(0)
