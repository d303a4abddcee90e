"""Attention by cuDNN's kernels, on one device.

The kernels take one batch axis, a bias that is whole along both sequences, and either both lengths
or neither. Their only statistic is the `logsumexp`, which we keep as a `top` with a `total` of one.
"""

import math
from collections.abc import Sequence

from xlafront._src.library.nn.attention.cudnn_calls import call_backward, call_forward
from xlafront._src.library.nn.attention.scores import LENGTHS, SEQUENCES, Operands, Spec
from xlafront._src.library.nn.attention.whole import Attended
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to, unbroadcast
from xlafront._src.ops.shape.creation import full
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.tilings import axes_of

_MAX_WIDTH = 256
# The bias of a masked score. The kernels go wrong where they subtract two that are much lower.
_MASKED = {dtypes.bfloat16: -(2.0**41), dtypes.float16: -(2.0**15)}


def _refuse(need: str) -> ValueError:
    return ValueError(f"implementation='cudnn' needs {need}. The default implementation does not.")


def _check(operands: Operands, spec: Spec) -> None:
    query = operands["query"]
    if query.dtype not in _MASKED:
        raise _refuse(f"float16 or bfloat16, not {query.dtype}")
    if query.shape[-1] % 8 or query.shape[-1] > _MAX_WIDTH:
        raise _refuse(f"a width that is a multiple of 8 up to {_MAX_WIDTH}, not {query.shape[-1]}")
    if not query.size or not operands["key"].size:
        raise _refuse("a query and a key that are not empty")
    if "scale" in operands:
        raise _refuse("a scale that is one number, and known while tracing")
    has_window = spec.least_lag is not None or spec.most_lag is not None
    if has_window and (spec.least_lag != 0 or (spec.most_lag or 0) < 0):
        raise _refuse("a window that ends at the target: is_causal, or a size of (left, 0)")


def _with_key_heads_for_each_device(operands: Operands) -> Operands:
    """Repeat the key heads, if explicit mesh axes split the heads into more parts than they."""
    tiling, (batch, sources, key_heads, width) = (
        operands["query"].aval.tiling,
        operands["key"].shape,
    )
    parts = tiling.mesh._count(axes_of(tiling, 4)[2]) if tiling else 1
    copies = parts // math.gcd(parts, key_heads)
    if copies == 1:
        return operands

    def repeated(x: Array) -> Array:
        x = reshape(x, (batch, sources, key_heads, 1, width))
        x = broadcast_to(x, (batch, sources, key_heads, copies, width))
        return reshape(x, (batch, sources, key_heads * copies, width))

    return operands | {name: repeated(operands[name]) for name in ("key", "value")}


def adapted(operands: Operands, spec: Spec) -> Operands:
    """The operands, which have one batch axis, with the mask as a part of the bias."""
    _check(operands, spec)
    operands = dict(_with_key_heads_for_each_device(operands))
    query, key = operands["query"], operands["key"]
    bias, mask = operands.get("bias"), operands.pop("mask", None)
    if bias is not None and bias.dtype != query.dtype:
        bias = convert(maximum(convert(bias, dtypes.float32), _MASKED[query.dtype]), query.dtype)
    if mask is not None:
        bias = select(
            mask, full((), 0, query.dtype) if bias is None else bias, _MASKED[query.dtype]
        )
    if bias is not None:
        operands["bias"] = broadcast_to(bias, (*bias.shape[:2], query.shape[1], key.shape[1]))
    if any(name in operands for name in LENGTHS):
        for name, x in zip(LENGTHS, (query, key), strict=True):
            whole = full((len(x), 1, 1, 1), x.shape[1], dtypes.int32)
            # The kernels would read past the end of a sequence.
            operands[name] = operands[name].clip(0, x.shape[1]) if name in operands else whole
    return operands


def _flat(x: Array, batch: Sequence[int]) -> Array:
    """With the axes that `vmap` has added merged into the batch axis."""
    return reshape(broadcast_to(x, (*batch, *x.shape[-3:])), (math.prod(batch), *x.shape[-3:]))


def _batch_of(name: str, operands: Operands) -> Sequence[int]:
    """The batch axes that the kernels see. They share a bias among all elements, or among none."""
    own = operands[name].shape[:-3]
    return own if name == "bias" and math.prod(own) == 1 else operands["query"].shape[:-3]


def _flattened(operands: Operands) -> Operands:
    flat = {name: _flat(x, _batch_of(name, operands)) for name, x in operands.items()}
    return flat | {
        name: reshape(flat[name], flat[name].shape[:1]) for name in LENGTHS if name in flat
    }


def forward(operands: Operands, spec: Spec, saves: bool) -> list[Array]:
    """The result and, if `saves`, the rest of an `Attended`."""
    shape = operands["query"].shape
    out, *statistics = call_forward(_flattened(operands), spec, saves)
    if not saves:
        return [reshape(out, shape)]
    top = reshape(statistics[0], (*shape[:-1], 1), (0, 2, 1))
    return [reshape(out, shape), top, full(top.shape, 1, top.dtype)]


def pull_back(
    operands: Operands, saved: Attended, ct: Array, wanted: Sequence[str], spec: Spec
) -> list[Array]:
    """The cotangents of the `wanted` operands."""
    *batch, targets, heads, _ = ct.shape
    sources = operands["key"].shape[-3]
    if "bias" in operands and (targets % 2 or sources % 2):
        raise _refuse(
            f"even lengths for a gradient with a bias or a mask, not {targets}, {sources}"
        )
    out, top, ct = (_flat(x, batch) for x in (saved.out, saved.top, ct))
    statistics = reshape(top, (len(top), heads, targets), (0, 2, 1, 3))
    flat = call_backward(_flattened(operands), spec, out, statistics, ct, "bias" in wanted)
    found = dict(zip((*SEQUENCES, "bias"), flat, strict=False))

    def unflattened(name: str) -> Array:
        shape = operands[name].shape
        return unbroadcast(reshape(found[name], (*_batch_of(name, operands), *shape[-3:])), shape)

    return list(map(unflattened, wanted))
