"""Executions of programs that call back into Python.

An executable knows its callbacks only by position. Each execution gets a `Run`, which holds the
Python functions and any exception, and whose id travels through the program as an operand. So
one executable serves every closure with the same code, on any number of threads.
"""

import atexit
import threading
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.callback_errors import reporting_callback_errors
from xlafront._src.backend.host import HostCall, received, zeros
from xlafront._src.backend.interrupts import InterruptWatch
from xlafront._src.backend.pending import finish_all_effects
from xlafront._src.base.config import local, override
from xlafront._src.runtime import xla
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import INDEX


class Run:
    """One execution of a program that has callbacks."""

    def __init__(self, calls: Sequence[HostCall], sharding: Sharding) -> None:
        self.functions = [call.function for call in calls]
        if sharding._devices[0].platform != "cpu" or local.settings.accelerator_waits:
            self.functions = list(map(override(accelerator_waits=True), self.functions))
        if local.settings.mesh_is_home:  # The mesh is busy with this very run.
            self.functions = list(map(override(mesh_is_home=False), self.functions))
        self.error: BaseException | None = None
        self.may_abort = sharding.num_devices == 1
        self.done: Any = None
        self.interrupts = InterruptWatch()
        self.resources: dict[int, Any] = {}  # What callbacks have opened. Closed at the end.
        with _lock:
            self.id = next(i for i in range(len(_runs) + 1) if i not in _runs)
            _runs[self.id] = self
        self.id_buffer = sharding._upload(np.array(self.id, np.int32), False)

    def execute(self, loaded: Any, buffers: list[xla.Buffer], has_loop: bool) -> Any:
        """Run to the end, so that effects keep their order with the Python code around them.

        Watching for Ctrl-C takes a few system calls, so only a program with a loop pays for it.
        """

        def finish() -> Any:
            results = loaded.execute_sharded([*buffers, self.id_buffer], with_tokens=True)
            self.done = results.consume_token()
            self.done.block_until_ready()
            return results

        try:
            results = self.interrupts.during(finish) if has_loop else finish()
        except KeyboardInterrupt as interrupt:
            self.error = interrupt  # Raised below, without the abort that it caused as its context.
        except xla.XlaRuntimeError as failure:
            if self.error is None:
                # Python may take Ctrl-C on entering a callback, before any `try` of ours.
                if "\nKeyboardInterrupt:" not in str(failure):
                    raise
                self.error = KeyboardInterrupt()
        finally:
            self.close()
        if self.error is not None:
            try:
                with reporting_callback_errors():
                    raise self.error from self.error.__cause__
            finally:
                self.error = None  # Its traceback holds this frame.
        return results

    def close(self) -> None:
        del _runs[self.id]
        for resource in self.resources.values():
            resource.close()


_runs: dict[int, Run] = {}
_lock = threading.Lock()


def running(run_id: int) -> Run:
    return _runs[run_id]


class _Abort(Exception):
    """Stops a program whose callback has failed. The caller raises the real exception."""


def runtime_callbacks(calls: Sequence[HostCall], client: Any) -> list[Any]:
    """What the runtime needs in order to load a program with these calls."""
    return [_trampoline(position, call, client) for position, call in enumerate(calls)]


def _trampoline(position: int, call: HostCall, client: Any) -> Any:
    """What XLA calls in place of callback number `position`."""
    result_types = call.results

    def invoke(run_id: np.ndarray, *operands: np.ndarray) -> Sequence[np.ndarray]:
        run = _runs[run_id.item()]
        if run.error is None and run.interrupts.is_interrupted():
            run.error = KeyboardInterrupt()
        if run.error is None:
            try:
                return run.functions[position](*operands)
            except BaseException as error:
                run.error = error
        if run.may_abort:
            raise _Abort
        # With several devices, stopping one would leave the others waiting in a collective.
        return zeros(result_types)

    if call.channel:
        reply = lambda *operands: tuple(invoke(*operands) or zeros([INDEX]))
        return xla.channel_callback(client, reply, call.operands, received(call), call.channel)
    if call.ordered:
        return lambda token, *operands: (token, *invoke(*operands))
    return lambda *operands: tuple(invoke(*operands))


def effects_barrier() -> None:
    """Wait for the pending effects of all threads, and raise the first error among them.

    Effects are pending under `async_effects`, and while other threads are in calls that have some.
    """
    for run in () if xla.is_forked() else list(_runs.values()):
        if run.done is not None:
            try:
                run.done.block_until_ready()
            except xla.XlaRuntimeError:  # The thread that made the call reports it.
                continue
    finish_all_effects()


@atexit.register
def _finish_at_exit() -> None:
    """Nothing can catch an error any more, so each one is shown."""
    while True:
        try:
            return effects_barrier()
        except Exception:
            traceback.print_exc()
