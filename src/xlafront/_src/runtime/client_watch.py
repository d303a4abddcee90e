"""Starting a client because another process of the job has begun to start its own.

The clients of one platform exchange their devices as they start, so each waits for all the others.
Yet a client starts on first use, and that may come in one process only: a callback or a log line in
process 0, say. They cannot all start in `initialize`, since programs set options after it. So a
process that starts one says so in the coordinator's store, and a thread in each other follows.
"""

import json
import threading
import warnings
from typing import Any

from xlafront._src.base.config import local, override
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.devices import (
    START_REQUEST,
    chosen_cpu_count,
    client,
    platform_named,
    state,
)

# Between looks at the store. A process also gets this long to start the client by itself.
_SECONDS = 1.0
_stopping = threading.Event()
_threads: list[threading.Thread] = []


def _request(platform: str, peer: Any) -> str | None:
    try:
        return peer.key_value_try_get(START_REQUEST + platform)
    except xla.XlaRuntimeError:  # There is none yet, or the job has ended.
        return None


def _follow(platform: str, peer: Any) -> None:
    request = None
    while not _stopping.wait(_SECONDS) and platform not in state.clients:
        if request is not None:
            _start_as_asked(platform, request)
            return
        request = _request(platform, peer)


def _start_as_asked(platform: str, request: str) -> None:
    """This process may not have reached the lines that set its options, so it takes the asker's."""
    cpu_count, is_async = json.loads(request)
    try:
        with override(
            num_cpu_devices=chosen_cpu_count() or cpu_count,
            cpu_enable_async_dispatch=is_async and local.settings.cpu_enable_async_dispatch,
        ):
            client(platform)
    except RuntimeError as error:
        warnings.warn(f"Another process waits for our {platform} client. {error}", stacklevel=1)


def start() -> None:
    """Watch for requests, on each platform that this machine has."""
    _stopping.clear()
    present = filter(xla_plugins.has_hardware, ("gpu", "tpu", "rocm"))
    named = map(platform_named, xla_plugins.named_plugins())
    for platform in dict.fromkeys(["cpu", *present, *named]):
        thread = threading.Thread(target=_follow, args=(platform, state.cluster.peer), daemon=True)
        _threads.append(thread)
        thread.start()


def stop() -> None:
    """A thread that returns from jaxlib while Python is exiting would abort the process."""
    _stopping.set()
    while _threads:
        _threads.pop().join(5 * _SECONDS)  # One may be waiting for a process that has died.
