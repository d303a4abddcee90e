"""Effects that happen after their call has returned, under the option `async_effects`.

A callback that returns nothing need not hold up its program: it only copies its operands into a
queue. One thread empties the queues, a whole call at a time and in the order of the calls.
"""

import collections
import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend import pending
from xlafront._src.backend.host import HostCall
from xlafront._src.backend.runs import Run
from xlafront._src.base.config import override, reporting
from xlafront._src.runtime import xla
from xlafront._src.values.sharding import Sharding

# Beyond these, a program or its caller waits, so that slow callbacks cannot fill the memory.
_MOST_QUEUED_CALLBACKS = 256
_MOST_PENDING_CALLS = 32


def run_with_callbacks(
    loaded: Any,
    buffers: list[xla.Buffer],
    calls: Sequence[HostCall],
    whole: Sharding,
    has_loop: bool,
) -> Any:
    may_defer = reporting("async_effects")
    defers = may_defer and not any(call.results for call in calls)
    pending.finish_effects(leaving=_MOST_PENDING_CALLS - 1 if defers else 0)
    run = Run(calls, whole)
    if may_defer or pending.has_worker():
        # What a callback deferred could wait for the worker, while that waits for the callback.
        run.functions = list(map(override(async_effects=False), run.functions))
    return _launch(run, loaded, buffers) if defers else run.execute(loaded, buffers, has_loop)


def _launch(run: Run, loaded: Any, buffers: list[xla.Buffer]) -> Any:
    jobs: queue.Queue[Callable[[], object] | None] = queue.Queue(_MOST_QUEUED_CALLBACKS)

    def enqueue(function: Callable[..., object], *operands: np.ndarray) -> tuple[()]:
        jobs.put(functools.partial(function, *map(np.array, operands)))  # XLA reuses their memory.
        return ()

    def end(token: Any) -> None:
        with contextlib.suppress(xla.XlaRuntimeError):  # Reading the results reports it.
            if token is not None:
                token.block_until_ready()
        run.close()
        jobs.put(None)

    run.functions = [functools.partial(enqueue, function) for function in run.functions]
    token = None
    try:
        # Before the launch, since a CPU may run the program on this very thread.
        pending.submit(functools.partial(_perform, jobs))
        results = loaded.execute_sharded([*buffers, run.id_buffer], with_tokens=True)
        token = results.consume_token()
        return results
    finally:
        threading.Thread(target=end, args=(token,)).start()


def _perform(jobs: "queue.Queue[Callable[[], object] | None]") -> None:
    """After an exception the queue is still emptied, or the program could not end."""
    remaining = iter(jobs.get, None)
    try:
        for job in remaining:
            job()
    finally:
        collections.deque(remaining, maxlen=0)
