"""The runtime's clients and their devices. A client starts on first use, never at import."""

import os
import re
import threading
from typing import Any

from xlafront._src.base import xla
from xlafront._src.base.config import local

_clients: dict[str, Any] = {}
_starting = threading.RLock()


def _cpu_device_count() -> int:
    if local.settings.num_cpu_devices > 0:
        return local.settings.num_cpu_devices
    flags = os.environ.get("XLA_FLAGS", "")
    counts = re.findall(r"--xla_force_host_platform_device_count=(\d+)", flags)
    return int(counts[-1]) if counts else 1


def client(platform: str | None = None) -> Any:
    """The runtime client of a platform, or of the default one."""
    platform = platform or default_backend()
    with _starting:
        if platform not in _clients:
            if platform != "cpu":
                raise RuntimeError(f"Unknown backend {platform!r}; only 'cpu' is available.")
            _clients[platform] = xla.xla_client.make_cpu_client(
                asynchronous=local.settings.cpu_enable_async_dispatch,
                num_devices=_cpu_device_count(),
            )
        return _clients[platform]


def default_backend() -> str:
    """The platform on which computations run unless their operands say otherwise."""
    return "cpu"


def devices(backend: str | None = None) -> list[Any]:
    """All devices of a platform, across processes."""
    return client(backend).devices()


def local_devices(process_index: int | None = None, backend: str | None = None) -> list[Any]:
    """The devices of one process, by default this one."""
    process = client(backend).process_index() if process_index is None else process_index
    return [device for device in devices(backend) if device.process_index == process]


def device_count(backend: str | None = None) -> int:
    """The number of devices, across processes."""
    return len(devices(backend))


def local_device_count(backend: str | None = None) -> int:
    """The number of devices of this process."""
    return len(local_devices(backend=backend))


def home_device() -> Any:
    """Where arrays without a recorded placement live."""
    return client().local_devices()[0]


def current_device() -> Any:
    """Where a computation runs when none of its operands is committed."""
    chosen = local.settings.default_device
    if chosen is None:
        return home_device()
    return local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen
