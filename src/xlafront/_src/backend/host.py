"""Calls from compiled code back into Python.

An executable knows its callbacks only by position. Each execution gets a `Run`, which holds the
Python functions and any exception, and whose id travels through the program as an operand. So
one executable serves every closure with the same code, on any number of threads.
"""

import atexit
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.emit import TOKEN, Emitter, Value
from xlafront._src.base import xla
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray

_TARGETS = {"cpu": "xla_ffi_python_cpu_callback", "gpu": "xla_ffi_python_gpu_callback"}


class HostCall(NamedTuple):
    """`function` maps NumPy arrays to a sequence of them, of exactly the types `results`."""

    function: Callable[..., Sequence[np.ndarray]]
    results: Sequence[ShapedArray]
    ordered: bool


def emit_host_call(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    if ctx.platform not in _TARGETS:
        raise NotImplementedError(f"Host callbacks have no lowering for {ctx.platform}.")
    chain = [ctx.token] if call.ordered else []
    results = ctx.custom_call(
        _TARGETS[ctx.platform],
        [*chain, ctx.run_id, *operands],
        [*[TOKEN] * len(chain), *call.results],
        f"index = {len(ctx.module.callbacks)} : ui64",
        f"has_side_effect = {str(call.ordered).lower()}",
    )
    ctx.module.callbacks.append(call)
    if call.ordered:
        ctx.token = results.pop(0)
    return results


class Run:
    """One execution of a program that has callbacks."""

    def __init__(self, calls: Sequence[HostCall], sharding: Sharding) -> None:
        self.functions = [call.function for call in calls]
        self.error: BaseException | None = None
        self.may_abort = sharding.num_devices == 1
        self.done: Any = None
        with _lock:
            self.id = next(i for i in range(len(_runs) + 1) if i not in _runs)
            _runs[self.id] = self
        self.id_buffer = sharding._upload(np.array(self.id, np.int32), False)

    def execute(self, loaded: Any, buffers: list[xla.Buffer]) -> Any:
        """Run to the end, so that effects keep their order with the Python code around them."""
        try:
            results = loaded.execute_sharded([*buffers, self.id_buffer], with_tokens=True)
            self.done = results.consume_token()
            self.done.block_until_ready()
        except xla.XlaRuntimeError:
            if self.error is None:
                raise
        finally:
            del _runs[self.id]
        if self.error is not None:
            try:
                raise self.error from self.error.__cause__
            finally:
                self.error = None  # Its traceback holds this frame.
        return results


_runs: dict[int, Run] = {}
_lock = threading.Lock()


class _Abort(Exception):
    """Stops a program whose callback has failed. The caller raises the real exception."""


def trampoline(position: int, call: HostCall) -> Callable[..., tuple[Any, ...]]:
    """What XLA calls in place of callback number `position`."""
    result_types = call.results

    def invoke(run_id: np.ndarray, *operands: np.ndarray) -> Sequence[np.ndarray]:
        run = _runs[run_id.item()]
        if run.error is None:
            try:
                return run.functions[position](*operands)
            except BaseException as error:
                run.error = error
        if run.may_abort:
            raise _Abort
        # With several devices, stopping one would leave the others waiting in a collective.
        return [np.zeros(aval.shape, aval.storage) for aval in result_types]

    if call.ordered:
        return lambda token, *operands: (token, *invoke(*operands))
    return lambda *operands: tuple(invoke(*operands))


def effects_barrier() -> None:
    """Wait for pending effects.

    A call that has effects returns only once they have happened, so this has work to do only
    when other threads are in such calls.
    """
    for run in list(_runs.values()):
        if run.done is not None:
            try:
                run.done.block_until_ready()
            except xla.XlaRuntimeError:  # The thread that made the call reports it.
                continue


atexit.register(effects_barrier)
