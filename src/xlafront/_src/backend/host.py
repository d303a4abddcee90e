"""Lowering calls from compiled code back into Python. `runs.py` answers them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import TOKEN, Emitter, Value
from xlafront._src.values.types import INDEX, ShapedArray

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
        return zeros(call.results) if index else call.function(*values)

    index = spmd.device_index(ctx, axes)
    groups = spmd.replica_groups(ctx.module.mesh._groups(axes))
    results = []
    for x in _call_here(ctx, call._replace(function=lead), [index, *operands]):
        row = x.aval.update((1, *x.aval.shape))
        rows = row.update((ctx.module.mesh._count(axes), *x.aval.shape))
        mine = ctx.op("stablehlo.reshape", [x], row)
        everyone = ctx.op("stablehlo.all_gather", [mine], rows, f"all_gather_dim = 0, {groups}")
        first = ctx.slice(everyone, [(0, size, 1) for size in row.shape], row)
        results.append(ctx.op("stablehlo.reshape", [first], x.aval))
    return results


def _call_here(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    if ctx.platform == "tpu":
        return _call_from_tpu(ctx, call, [ctx.run_id(), *operands])
    if ctx.platform not in _TARGETS:
        raise NotImplementedError(
            f"Callbacks, prints and checks are not supported on {ctx.platform}, whose plugin has "
            "no known way to call Python. Return the values from the program instead."
        )
    pinned = _pinned(ctx, len(call.results) + call.ordered)
    results = ctx.custom_call(
        _TARGETS[ctx.platform],
        [ctx.run_id(), *operands],
        call.results,
        f"index = {len(ctx.module.callbacks)} : ui64",
        f"has_side_effect = {str(call.ordered).lower()}{pinned}",
        ordered=call.ordered,
    )
    ctx.module.callbacks.append(call)
    return results


def _pinned(ctx: Emitter, result_count: int) -> str:
    if ctx.device_count == 1 or ctx.module.manual_axes:
        return ""
    return ", " + spmd.on_first_device(ctx.module, result_count)


def received(call: HostCall) -> Sequence[ShapedArray]:
    """A TPU waits for the host only by receiving something."""
    return call.results or [INDEX]


def _call_from_tpu(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    """A TPU cannot receive an empty array, so the program makes those itself."""

    def function(*values: np.ndarray) -> list[np.ndarray]:
        return [x for x in call.function(*values) if x.size]

    filled = call._replace(function=function, results=[x for x in call.results if x.size])
    arrived = iter(_send_and_receive(ctx, filled, operands))
    return [next(arrived) if aval.size else ctx.constant(0, aval) for aval in call.results]


def _send_and_receive(ctx: Emitter, call: HostCall, operands: Sequence[Value]) -> list[Value]:
    """A TPU reaches the host through a channel for each operand and for each result."""
    last = ctx.module.callbacks[-1] if ctx.module.callbacks else None
    first = 2 if last is None else last.channel + len(last.operands) + len(received(last))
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
    for channel, aval in enumerate(received(call), first + len(operands)):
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
        (arrived,) = _call_here(ctx, HostCall(lambda: zeros([INDEX]), [INDEX], True), [])
        total = spmd.all_reduce(ctx, arrived, groups, "add")
        return _call_here(ctx, HostCall(lambda _: [], [], True), [total])

    spmd.fully_manual(ctx, [], [], body, ordered=True)


def no_callback_has_failed(ctx: Emitter, go: Value, ordered: bool) -> Value:
    """The flag `go`, until a callback has raised. From then on every call returns zeros."""
    return emit_host_call(ctx, HostCall(lambda go: [go], [go.aval], ordered), [go])[0]


def zeros(avals: Sequence[ShapedArray]) -> list[np.ndarray]:
    return [np.zeros(aval.shape, aval.storage) for aval in avals]
