"""The calls whose effects have yet to happen, and the thread that makes them happen in order."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from xlafront._src.backend.callback_errors import reporting_callback_errors
from xlafront._src.runtime import xla

_WORKER_NAME = "xlafront-effects"
_pending: dict[threading.Thread, list[Future[None]]] = {}  # By caller, the oldest first.
_lock = threading.Lock()


@functools.cache
def _worker() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, _WORKER_NAME)


def has_worker() -> bool:
    return bool(_worker.cache_info().currsize)


def submit(effects: Callable[[], None]) -> None:
    with _lock:
        done = _worker().submit(effects)
        _pending.setdefault(threading.current_thread(), []).append(done)


def finish_effects(leaving: int = 0, caller: threading.Thread | None = None) -> None:
    """Wait until a thread has only so many pending calls. Raise what its finished ones raised."""
    if not _pending or xla.is_forked():
        return
    caller = caller or threading.current_thread()
    while (oldest := _due(caller, leaving)) is not None:
        error = oldest.exception()
        with _lock:
            if oldest not in _pending.get(caller, ()):  # Another thread is reporting it.
                continue
            _pending[caller].remove(oldest)
            if not _pending[caller]:
                del _pending[caller]
        if error is not None:
            error.add_note("It was raised by an earlier call, which ran under async_effects.")
            with reporting_callback_errors():
                raise error


def _due(caller: threading.Thread, leaving: int) -> Future[None] | None:
    with _lock:
        calls = _pending.get(caller, [])
        return calls[0] if calls and (len(calls) > leaving or calls[0].done()) else None


def finish_all_effects() -> None:
    """The worker cannot wait for itself, and has finished all that came before."""
    if not threading.current_thread().name.startswith(_WORKER_NAME):
        for caller in list(_pending):
            finish_effects(caller=caller)
