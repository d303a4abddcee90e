"""The runtime's clients and this process's place in a job, as JAX shows them to libraries."""

from typing import Any

from xlafront._src.runtime import devices


def get_backend(platform: str | None = None) -> Any:
    """jaxlib's client for a platform, or for the default one."""
    return devices.client(platform)


def backends() -> dict[str, Any]:
    """The clients of the CPU, of the default platform, and of any other that has started."""
    for platform in ("cpu", None):
        devices.client(platform)
    return dict(devices.state.clients)


class _GlobalState:
    """A view of what `distributed.initialize` has set up."""

    @property
    def client(self) -> Any:
        """jaxlib's connection to the coordinator, with its barriers and keys; or None."""
        return devices.state.cluster.peer

    @property
    def process_id(self) -> int:
        return devices.state.cluster.rank

    @property
    def num_processes(self) -> int:
        return devices.state.cluster.size


global_state = _GlobalState()
