"""The runtime's clients and their devices. A client starts on first use, never at import."""

import collections
import functools
import json
import os
import re
import threading
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from xlafront._src.base.config import local, reporting
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.xla_flags import xla_flags

_PLATFORMS = {"cpu": "cpu", "gpu": "gpu", "cuda": "gpu", "tpu": "tpu"}
_VISIBLE = {"gpu": "cuda_visible_devices", "rocm": "rocm_visible_devices"}
START_REQUEST = "xlafront/start/"  # With a platform, a key in the coordinator's store.


class Cluster(NamedTuple):
    """This process among several. `host` is the address at which the others reach it.

    `exit_wait` is the number of seconds for which it waits for them at its end, if it does.
    """

    peer: Any = None
    rank: int = 0
    size: int = 1
    host: str | None = None
    gpus: Sequence[int] | None = None
    partition: int | None = None
    exit_wait: float | None = None


class _Runtime:
    def __init__(self) -> None:
        self.clients: dict[str, Any] = {}
        self.default: str | None = None
        self.cluster = Cluster()
        self.absent: set[Any] = set()  # The clients that only compile.
        # One each: a client that waits for other processes must not keep another from starting.
        self.locks: dict[str, Any] = collections.defaultdict(threading.RLock)
        self.others: dict[Any, str] = {}  # The name of each client that another plugin made.


state = _Runtime()


def platform_named(name: str) -> str:
    """One of "cpu", "gpu" and "tpu", or the name of another PJRT plugin. "gpu" is CUDA."""
    if name in _PLATFORMS:
        return _PLATFORMS[name]
    if name == "rocm" or name in state.clients or xla_plugins.plugin_path(name):
        return name
    raise RuntimeError(
        f"Unknown backend {name!r}. The platforms are {', '.join(_PLATFORMS)}. For another PJRT "
        f"plugin, set {xla_plugins.NAMING_VARIABLE}={name}{os.pathsep}/path/to/plugin.so"
    )


def backend_of(device: Any) -> str:
    """A name for `platform_named`. jaxlib says "gpu" for AMD's too, which lack CUDA's kernels."""
    return state.others.get(device.client, device.platform)


def _refuse_excluded(platform: str) -> None:
    """The CPU is never excluded: callbacks from an accelerator compute there."""
    names = local.settings.platforms
    chosen = [_PLATFORMS.get(name.strip(), name.strip()) for name in (names or "").split(",")]
    if names and platform not in (*chosen, "cpu"):
        raise RuntimeError(
            f"Unknown backend {platform!r}: the option `platforms` is {names!r}. Add it to "
            "XLAFRONT_PLATFORMS or JAX_PLATFORMS, after a comma."
        )


def chosen_cpu_count() -> int | None:
    """The number of CPU devices that this process has asked for, if any."""
    if local.settings.num_cpu_devices > 0:
        return local.settings.num_cpu_devices
    counts = re.findall(r"--xla_force_host_platform_device_count=(\d+)", xla_flags("cpu"))
    return int(counts[-1]) if counts else None


def _start_cpu(cluster: Cluster) -> Any:
    joint: dict[str, Any] = {}
    if cluster.peer is not None:
        joint = {
            "distributed_client": cluster.peer,
            "node_id": cluster.rank,
            "num_nodes": cluster.size,
            "collectives": xla.native.make_gloo_tcp_collectives(cluster.peer, cluster.host),
        }
    return xla.xla_client.make_cpu_client(
        asynchronous=local.settings.cpu_enable_async_dispatch,
        num_devices=chosen_cpu_count() or 1,
        **joint,
    )


def _start_accelerator(platform: str, cluster: Cluster) -> Any:
    options: dict[str, Any] = {"node_id": cluster.rank, "num_nodes": cluster.size}
    if cluster.gpus is not None:
        options["visible_devices"] = list(cluster.gpus)
    elif platform in _VISIBLE and (visible := reporting(_VISIBLE[platform])) != "all":
        options["visible_devices"] = [int(number) for number in visible.split(",")]
    if cluster.partition is not None:
        options["partition_index"] = cluster.partition
    try:
        started = xla_plugins.start_client(platform, options, cluster.peer)
    except (RuntimeError, ImportError, OSError) as error:
        raise RuntimeError(
            f"Unable to initialize backend {platform!r}: {error}\n"
            "To run on the CPU instead, set XLAFRONT_PLATFORMS=cpu."
        ) from error
    if platform not in _PLATFORMS:
        state.others[started] = platform
    return started


def _ask_peers_to_start(platform: str, peer: Any) -> None:
    """A client starts only once those of all processes do. `client_watch.py` reads this."""
    xla.refuse_fork()
    options = [chosen_cpu_count() or 1, local.settings.cpu_enable_async_dispatch]
    peer.key_value_set(START_REQUEST + platform, json.dumps(options), allow_overwrite=True)


def client(platform: str | None = None) -> Any:
    """The runtime client of a platform, or of the default one."""
    platform = platform_named(platform) if platform else default_backend()
    with state.locks[platform]:
        if platform not in state.clients:
            _refuse_excluded(platform)
            xla.home_process = xla.home_process or os.getpid()
            xla_flags(platform)  # Records what XLA is about to read.
            if state.cluster.peer is not None:
                _ask_peers_to_start(platform, state.cluster.peer)
            state.clients[platform] = (
                _start_cpu(state.cluster)
                if platform == "cpu"
                else _start_accelerator(platform, state.cluster)
            )
        return state.clients[platform]


@functools.cache
def _detected_platform() -> str:
    for platform in filter(xla_plugins.has_hardware, ("tpu", "gpu")):
        if xla_plugins.plugin_path(platform):
            return platform
        warnings.warn(
            f"This machine seems to have a {platform.upper()}, but its plugin is missing, so the "
            f"CPU is used. Install xlafront[{xla_plugins.EXTRAS[platform]}], or set "
            "XLAFRONT_PLATFORMS=cpu.",
            stacklevel=2,
        )
    if xla_plugins.has_hardware("rocm"):
        warnings.warn(
            "This machine has an AMD GPU, on which xlafront has never been tried, so the CPU is "
            "used. Set XLAFRONT_PLATFORMS=rocm to try the ROCm plugin, or XLAFRONT_PLATFORMS=cpu.",
            stacklevel=2,
        )
    return "cpu"


def default_backend() -> str:
    """The platform on which computations run unless their operands say otherwise."""
    names = local.settings.platforms
    platform = platform_named(names.split(",")[0].strip()) if names else None
    if state.default is None:
        return platform or _detected_platform()
    if platform not in (None, state.default):
        raise RuntimeError(
            f"Arrays already live on the {state.default}. Choose the platform {names!r} before "
            "the first computation."
        )
    return state.default


def devices(backend: str | None = None) -> list[Any]:
    """All devices of a platform, across processes.

    Args:
        backend: a platform's name, such as "cpu", "gpu" or "tpu"; by default `default_backend()`.

    Returns:
        A list of `Device`s. For several on the CPU, set the option `num_cpu_devices` before the
        first computation.
    """
    running, wanted = client(backend), local.settings.num_cpu_devices
    if running.platform == "cpu" and 0 < wanted != running.local_device_count():
        raise RuntimeError(
            f"The CPU runtime had started with {running.local_device_count()} devices before "
            f"num_cpu_devices became {wanted}. Set it before the first computation."
        )
    return running.devices()


def process_index(backend: str | None = None) -> int:
    """The number of this process, from zero. `backend` is as for `devices`."""
    return client(backend).process_index()


def process_count(backend: str | None = None) -> int:
    """The number of processes. `backend` is as for `devices`."""
    return len(process_indices(backend))


def process_indices(backend: str | None = None) -> list[int]:
    """A sorted list of the numbers of all processes. `backend` is as for `devices`."""
    return sorted({device.process_index for device in devices(backend)})


def local_devices(
    process_index: int | None = None, backend: str | None = None, host_id: int | None = None
) -> list[Any]:
    """The devices of one process.

    Args:
        process_index, host_id: two names for the process's number; by default, this one's.
        backend: as for `devices`.

    Returns:
        A list of `Device`s.
    """
    process = next(
        i for i in (process_index, host_id, client(backend).process_index()) if i is not None
    )
    found = [device for device in devices(backend) if device.process_index == process]
    if not found:
        raise ValueError(f"Unknown process_index {process}; there are {process_indices(backend)}.")
    return found


def device_count(backend: str | None = None) -> int:
    """The number of devices, across processes. `backend` is as for `devices`."""
    return len(devices(backend))


def local_device_count(backend: str | None = None) -> int:
    """The number of devices of this process. `backend` is as for `devices`."""
    return len(local_devices(backend=backend))


def is_absent(device: Any) -> bool:
    """Whether the device only stands for hardware to compile for."""
    return device.client in state.absent


def is_local(device: Any) -> bool:
    return is_absent(device) or device.process_index == device.client.process_index()


def home_device() -> Any:
    """Where arrays without a recorded placement live."""
    device = client().local_devices()[0]
    state.default = default_backend()
    return device


def current_device() -> Any:
    """Where a computation runs when none of its operands is committed."""
    chosen = "cpu" if local.settings.accelerator_waits else local.settings.default_device
    if chosen is None:
        return home_device()
    return local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def refuse_waiting(device: Any) -> None:
    """Work for an accelerator would queue behind the program that is waiting for its callback."""
    if local.settings.accelerator_waits and device.platform != "cpu":
        raise RuntimeError(
            f"A callback cannot compute on {device!r}, which is waiting for it to return. Inside "
            "one, only arrays that are uncommitted or on the CPU can be used; convert the others "
            "with numpy.asarray."
        )
