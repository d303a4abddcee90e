"""Which processes of a job are alive, and whether one is about to be stopped."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import state
from xlafront._src.runtime.xla import Device

_preemption_watch: list[Any] = []  # Empty until a program asks, since it takes over SIGTERM.


def reached_preemption_sync_point(step_id: int) -> bool:
    """Whether this is the step at which all processes should save, as one of them got SIGTERM.

    Every process calls it at every step, with the same rising `step_id`. From the first call on,
    SIGTERM no longer ends the process. Without `distributed.initialize`, it returns False.
    """
    if state.cluster.peer is None:
        return False
    if not local.settings.enable_preemption_service:
        raise RuntimeError("Preemption is not watched for: enable_preemption_service is off.")
    if not _preemption_watch:
        watch = xla.native.create_preemption_sync_manager()
        watch.initialize(state.cluster.peer)
        _preemption_watch.append(watch)
    return _preemption_watch[0].reached_sync_point(step_id)


def stop_watching() -> None:
    while _preemption_watch:
        _preemption_watch.pop().shutdown()


class ProcessFailureError(Exception):
    """A process died or restarted during a `live_devices` block.

    Attributes:
        failed_devices: the set of its devices.
    """

    def __init__(self, failed_devices: set[Device]) -> None:
        super().__init__(failed_devices)
        self.failed_devices = failed_devices

    def __str__(self) -> str:
        return f"The processes of these devices have failed: {self.failed_devices}."


@contextlib.contextmanager
def live_devices(devices: Sequence[Device]) -> Iterator[list[Device]]:
    """A context manager that gives those of `devices` whose processes are alive, sorted by id.

    Each process that has one of `devices` must enter it. They wait for each other at both ends of
    the block, and so agree on the list. If one of them dies in between, all the others raise
    `ProcessFailureError`. For them to outlive it, set the option `enable_recoverability` before
    `distributed.initialize`.
    """
    peer, processes = state.cluster.peer, sorted({device.process_index for device in devices})
    if peer is None:
        raise RuntimeError("live_devices needs distributed.initialize to have been called.")
    if state.cluster.rank not in processes:
        raise ValueError(f"live_devices needs a device of this process, got {list(devices)}.")
    # From each process's number to that of its incarnation, which a restart changes.
    before = peer.get_live_nodes(processes)
    alive = sorted((d for d in devices if d.process_index in before), key=lambda d: d.id)
    try:
        yield list(alive)
    finally:
        after = peer.get_live_nodes(processes)
        if failed := {d for d in alive if after.get(d.process_index) != before[d.process_index]}:
            raise ProcessFailureError(failed)
