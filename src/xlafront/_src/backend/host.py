"""Calls from compiled code back into Python.

An executable knows its callbacks only by position. Each execution gets a `Run`, which holds the
Python functions and any exception, and whose id travels through the program as an operand. So
one executable serves every closure with the same code, on any number of threads.
"""

import atexit
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import TOKEN, Emitter, Value
from xlafront._src.base import xla
from xlafront._src.base.config import local, override
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray

_TARGETS = {"cpu": "xla_ffi_python_cpu_callback", "gpu": "xla_ffi_python_gpu_callback"}
_TO_HOST, _BACK = 2, 3  # StableHLO's channel types.


class HostCall(NamedTuple):
    """`function` maps NumPy arrays to a sequence of them, of exactly the types `results`.

    Lowering for a TPU fills in the operands' types and the first of the call's channels.
    """

    function: Callable[..., Sequence[np.ndarray]]
    results: Sequence[ShapedArray]
    ordered: bool
    operands: Sequence[ShapedArray] = ()
    channel: int = 0


def emit_host_call(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    """Outside `shard_map`, the call happens once, on whole values. Inside, once per shard."""
    module = ctx.module
    if module.manual_axes and module.mesh._count(rest := spmd.automatic_axes(module)) > 1:
        body = lambda *blocks: _call_from_leaders(ctx, call, blocks, rest)
    elif module.manual_axes:
        body = lambda *blocks: _call_here(ctx, call, blocks)
    else:
        return _call_here(ctx, call, operands)
    return spmd.fully_manual(ctx, operands, call.results, body, call.ordered)


def _call_from_leaders(
    ctx: Emitter, call: HostCall, operands: Sequence[Value], axes: tuple[Hashable, ...]
) -> list[Value]:
    """Devices along `axes` hold the same shard. The first calls, and tells the others."""

    def lead(index: np.ndarray, *values: np.ndarray) -> Sequence[np.ndarray]:
        return _zeros(call.results) if index else call.function(*values)

    index = spmd.device_index(ctx, axes)
    groups = spmd.replica_groups(ctx.module.mesh._groups(axes))
    results = []
    for x in _call_here(ctx, call._replace(function=lead), [index, *operands]):
        row = x.aval.update((1, *x.aval.shape))
        rows = row.update((ctx.module.mesh._count(axes), *x.aval.shape))
        mine = ctx.op("stablehlo.reshape", [x], row)
        everyone = ctx.op("stablehlo.all_gather", [mine], rows, f"all_gather_dim = 0, {groups}")
        ranges = ", ".join(f"0:{size}" for size in row.shape)
        first = ctx.emit(
            f"stablehlo.slice {everyone} [{ranges}] : ({rows.mlir}) -> {row.mlir}", row
        )
        results.append(ctx.op("stablehlo.reshape", [first], x.aval))
    return results


def _call_here(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    if ctx.platform == "tpu":
        return _send_and_receive(ctx, call, [ctx.run_id, *operands])
    chain = [ctx.token] if call.ordered else []
    result_types = [*[TOKEN] * len(chain), *call.results]
    results = ctx.custom_call(
        _TARGETS[ctx.platform],
        [*chain, ctx.run_id, *operands],
        result_types,
        f"index = {len(ctx.module.callbacks)} : ui64",
        f"has_side_effect = {str(call.ordered).lower()}{_pinned(ctx, len(result_types))}",
    )
    ctx.module.callbacks.append(call)
    if call.ordered:
        ctx.token = results.pop(0)
    return results


def _pinned(ctx: Emitter, result_count: int) -> str:
    if len(ctx.module.devices) == 1 or ctx.module.manual_axes:
        return ""
    return ", " + spmd.on_first_device(ctx.module, result_count)


def _received(call: HostCall) -> Sequence[ShapedArray]:
    """A TPU waits for the host only by receiving something."""
    return call.results or [spmd.INDEX]


def _send_and_receive(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    """A TPU reaches the host through a channel for each operand and for each result."""
    last = ctx.module.callbacks[-1] if ctx.module.callbacks else None
    first = 2 if last is None else last.channel + len(last.operands) + len(_received(last))
    ctx.module.callbacks.append(call._replace(operands=[x.aval for x in operands], channel=first))

    def attributes(channel: int, direction: int, result_count: int) -> str:
        return (
            f"channel_handle = #stablehlo.channel_handle<handle = {channel}, type = {direction}>, "
            "is_host_transfer = true, mhlo.frontend_attributes = {"
            f'_xla_host_transfer_handler_name = "pjrt_rendezvous", '
            f'_xla_host_transfer_rendezvous = "{channel}"}}{_pinned(ctx, result_count)}'
        )

    token = ctx.token if call.ordered else ctx.op("stablehlo.after_all", [], TOKEN)
    for channel, x in enumerate(operands, first):
        token = ctx.op("stablehlo.send", [x, token], TOKEN, attributes(channel, _TO_HOST, 1))
    results = []
    for channel, aval in enumerate(_received(call), first + len(operands)):
        x, token = ctx.op("stablehlo.recv", [token], [aval, TOKEN], attributes(channel, _BACK, 2))
        results.append(x)
    if call.ordered:
        ctx.token = token
    return results[: len(call.results)]


def emit_barrier(ctx: Emitter, axes: tuple[Hashable, ...]) -> None:
    """Make later effects wait for the earlier ones of all devices along some manual axes.

    A token orders effects only on its own device, and XLA has no collective on tokens. So a
    call turns the token into a number, the devices add those, and another call awaits the sum.
    """
    groups = ctx.module.mesh._groups(axes)
    if groups.shape[1] == 1:
        return

    def body() -> list[Value]:
        (arrived,) = _call_here(ctx, HostCall(lambda: _zeros([spmd.INDEX]), [spmd.INDEX], True), [])
        total = spmd.all_reduce(ctx, arrived, groups, "add")
        return _call_here(ctx, HostCall(lambda _: [], [], True), [total])

    spmd.fully_manual(ctx, [], [], body, ordered=True)


def no_callback_has_failed(ctx: Emitter, go: Value, ordered: bool) -> Value:
    """The flag `go`, until a callback has raised. From then on every call returns zeros."""
    return emit_host_call(ctx, HostCall(lambda go: [go], [go.aval], ordered), [go])[0]


def _zeros(avals: Sequence[ShapedArray]) -> list[np.ndarray]:
    return [np.zeros(aval.shape, aval.storage) for aval in avals]


class Run:
    """One execution of a program that has callbacks."""

    def __init__(self, calls: Sequence[HostCall], sharding: Sharding) -> None:
        self.functions = [call.function for call in calls]
        if sharding._devices[0].platform != "cpu" or local.settings.accelerator_waits:
            self.functions = list(map(override(accelerator_waits=True), self.functions))
        self.error: BaseException | None = None
        self.may_abort = sharding.num_devices == 1
        self.done: Any = None
        self.resources: dict[int, Any] = {}  # What callbacks have opened. Closed at the end.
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
        except xla.XlaRuntimeError as failure:
            if self.error is None:
                # Python may take Ctrl-C on entering a callback, before any `try` of ours.
                if "\nKeyboardInterrupt:" not in str(failure):
                    raise
                self.error = KeyboardInterrupt()
        finally:
            del _runs[self.id]
            for resource in self.resources.values():
                resource.close()
        if self.error is not None:
            try:
                raise self.error from self.error.__cause__
            finally:
                self.error = None  # Its traceback holds this frame.
        return results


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
        if run.error is None:
            try:
                return run.functions[position](*operands)
            except BaseException as error:
                run.error = error
        if run.may_abort:
            raise _Abort
        # With several devices, stopping one would leave the others waiting in a collective.
        return _zeros(result_types)

    if call.channel:
        reply = lambda *operands: tuple(invoke(*operands) or _zeros([spmd.INDEX]))
        return xla.channel_callback(client, reply, call.operands, _received(call), call.channel)
    if call.ordered:
        return lambda token, *operands: (token, *invoke(*operands))
    return lambda *operands: tuple(invoke(*operands))


def effects_barrier() -> None:
    """Wait for pending effects.

    A call that has effects returns only once they have happened, so this has work to do only
    when other threads are in such calls.
    """
    for run in () if xla.is_forked() else list(_runs.values()):
        if run.done is not None:
            try:
                run.done.block_until_ready()
            except xla.XlaRuntimeError:  # The thread that made the call reports it.
                continue


atexit.register(effects_barrier)
