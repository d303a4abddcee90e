"""Noticing Ctrl-C on XLA's worker threads.

Python runs signal handlers only on the main thread, which waits inside XLA for as long as a program
runs. But it also writes the number of each signal to a "wakeup" file, which any thread can read.
"""

import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.01  # A read is a system call, which can cost as much as a callback.


@functools.cache
def _pipe() -> tuple[int, int]:
    ends = os.pipe()
    for end in ends:
        os.set_blocking(end, False)
    return ends


class InterruptWatch:
    """The signals that arrive during one execution."""

    def __init__(self) -> None:
        self._signals = bytearray()
        self._thread: int | None = None  # The main thread, while it waits.
        self._next_poll = 0.0

    def during(self, wait: Callable[[], T]) -> T:
        """Call `wait`. This is no context manager, since Ctrl-C would land in its `__exit__`."""
        if threading.current_thread() is not threading.main_thread():
            return wait()
        self._thread = threading.get_ident()
        previous = signal.set_wakeup_fd(_pipe()[1])
        try:
            try:
                return wait()
            finally:
                signal.set_wakeup_fd(previous)
        finally:
            self._collect()
            if self._signals and previous != -1:  # An event loop is waiting to hear of them.
                with contextlib.suppress(OSError):
                    os.write(previous, self._signals)

    def is_interrupted(self) -> bool:
        """Whether the main thread will raise `KeyboardInterrupt` as soon as XLA lets it run."""
        if self._thread is None or self._thread == threading.get_ident():
            return False
        if (now := time.monotonic()) < self._next_poll:
            return False
        self._next_poll = now + _POLL_SECONDS
        self._collect()
        # The user's own handler may mean to let the program finish.
        return (
            signal.SIGINT in self._signals
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def _collect(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._signals += os.read(_pipe()[0], 1 << 16)
