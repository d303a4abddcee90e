"""The custom calls that XLA's GPU compiler turns into cuDNN's attention kernels.

Operands have one batch axis, and the lengths are vectors. The statistics are the `logsumexp` of the
scores, as float32 of shape (B, N, T).
"""

import json
from collections.abc import Sequence

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.nn.attention.scores import LENGTHS, SEQUENCES, Operands, Spec
from xlafront._src.ops.shape.shapes import transpose
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

# A result like the query is declared as (B, N, T, H), and lies in memory as (B, T, N, H).
_HEADS_SECOND = 0, 2, 1, 3
_WORKSPACE = ShapedArray((0,), dtypes.uint8)  # XLA gives it its size.

# For each matrix product, the summed axes of its two factors, and then their batch axes.
_Products = dict[str, tuple[Sequence[int], ...]]
_OVER_WIDTH = [3], [3], [0, 2], [0, 2]
_OVER_SOURCES = [3], [1], [0, 1], [0, 2]
_OVER_TARGETS = [2], [1], [0, 1], [0, 2]
_FORWARD: _Products = {"bmm1": _OVER_WIDTH, "bmm2": _OVER_SOURCES}
_BACKWARD: _Products = {
    "bmm1_grad_gemm1": _OVER_TARGETS,
    "bmm1_grad_gemm2": _OVER_SOURCES,
    "bmm2_grad_gemm1": _OVER_TARGETS,
    "bmm2_grad_gemm2": _OVER_WIDTH,
}


def _config(operands: Operands, spec: Spec, products: _Products) -> str:
    """XLA's `CudnnfMHABackendConfig`, as JSON."""
    query, sources = operands["query"], operands["key"].shape[1]
    batch, targets, heads, _ = query.shape
    masks = {"PADDING": "key_lengths" in operands, "CAUSAL": spec.least_lag is not None}
    fields = {
        "algorithm": {
            "algo_id": 0,
            "math_type": "TENSOR_OP_MATH",
            "tuning_knobs": {"17": 1, "24": 0},
            "is_cudnn_frontend": True,
            "workspace_size": 0,
        },
        "fmha_scale": spec.scale,
        "mask_type": "_".join(name for name, is_on in masks.items() if is_on) or "NO_MASK",
        "sliding_window_length": 0 if spec.most_lag is None else spec.most_lag + 1,
        "is_flash_attention": True,
        "max_seg_per_batch": 1,
        "intermediate_tensor_shape": {
            "element_type": "BF16" if query.dtype == dtypes.bfloat16 else "F16",
            "dimensions": [batch, heads, targets, sources],
            "is_dynamic_dimension": [False] * 4,
            "layout": {"minor_to_major": [3, 2, 1, 0]},
        },
    }
    keys = [f"{x}_{role}_dimensions" for role in ("contracting", "batch") for x in ("lhs", "rhs")]
    for name, axes in products.items():
        fields[f"{name}_dot_dimension_numbers"] = dict(zip(keys, axes, strict=True))
    return json.dumps({"cudnn_fmha_backend_config": fields})


def _call(
    target: str,
    args: Sequence[Array],
    config: str,
    like_sequences: Sequence[Array],
    others: Sequence[ShapedArray],
) -> list[Array]:
    """The results are first one like each of `like_sequences`, and then the `others`."""
    shapes = [tuple(x.shape[axis] for axis in _HEADS_SECOND) for x in like_sequences]
    types = (*[ShapedArray(shape, args[0].dtype) for shape in shapes], *others)
    count = len(shapes)
    results = kernel_p.bind(*args, target=target, config=config, types=types, transposed=count)
    return [transpose(x, _HEADS_SECOND) for x in results[:count]] + results[count:]


def _target(operands: Operands) -> str:
    return "__cudnn$fmhaScaleBiasSoftmax" if "bias" in operands else "__cudnn$fmhaSoftmax"


def _present(operands: Operands, *names: str) -> list[Array]:
    return [operands[name] for name in names if name in operands]


def call_forward(operands: Operands, spec: Spec, saves: bool) -> list[Array]:
    """The result and, if `saves`, the statistics."""
    query = operands["query"]
    batch, targets, heads, _ = query.shape
    args = _present(operands, *SEQUENCES, "bias", *LENGTHS)
    statistics = [ShapedArray((batch, heads, targets), dtypes.float32)] if saves else []
    return _call(_target(operands), args, _config(operands, spec, _FORWARD), [query], statistics)


def call_backward(
    operands: Operands, spec: Spec, out: Array, statistics: Array, ct: Array, of_bias: bool
) -> list[Array]:
    """The cotangents of the query, the key, the value and, if `of_bias`, the bias."""
    sequences = _present(operands, *SEQUENCES)
    args = [*sequences, statistics, ct, *_present(operands, "bias"), out]
    args += _present(operands, *LENGTHS)
    bias = [ShapedArray(operands["bias"].shape, ct.dtype)] if of_bias else []
    config = _config(operands, spec, _BACKWARD)
    return _call(_target(operands) + "Backward", args, config, sequences, bias)


def _lower(
    ctx: Emitter,
    outs: Sequence[ShapedArray],
    *args: Value,
    target: str,
    config: str,
    types: Sequence[ShapedArray],
    transposed: int,
) -> list[Value]:
    if ctx.platform != "gpu":
        raise NotImplementedError(
            f"dot_product_attention with implementation='cudnn' needs an NVIDIA GPU, not a "
            f"{ctx.platform}. The default implementation runs anywhere."
        )
    results = [*outs, _WORKSPACE]
    layouts: list[Sequence[int]] = [range(x.aval.ndim) for x in args]
    layouts += [_HEADS_SECOND if i < transposed else range(x.ndim) for i, x in enumerate(results)]
    return ctx.custom_call(target, args, results, config, layouts=layouts, is_ffi=False)[:-1]


# It is bound only while lowering, so no transformation meets it.
kernel_p = Primitive(
    "cudnn_attention",
    infer=lambda *_, types, **__: list(types),
    multiple_results=True,
    lower=_lower,
)
