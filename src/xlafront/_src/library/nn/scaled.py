"""Products of matrices that are stored in narrow floats, with a scale for each block of a row."""

import json

from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.ops.pointwise.arithmetic import mul
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.dot import dot_general
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import ShapedArray

# The elements, scales and block sizes of MXFP8 and NVFP4, for which some GPUs have instructions.
_NATIVE_FORMATS = {
    ("float8_e4m3fn", "float8_e8m0fnu", 32),
    ("float8_e5m2", "float8_e8m0fnu", 32),
    ("float4_e2m1fn", "float8_e4m3fn", 16),
}
_NATIVE_RESULTS = {dtypes.float32: "F32", dtypes.bfloat16: "BF16", dtypes.float16: "F16"}


def _type(*avals: ShapedArray, dtype: DType) -> ShapedArray:
    x, y, x_scales, y_scales = avals
    fits = all(aval.ndim == 3 for aval in avals) and (
        x.shape[::2] == y.shape[::2]
        and x_scales.shape == (*x.shape[:2], y_scales.shape[2])
        and y_scales.shape[:2] == y.shape[:2]
        and x_scales.shape[2] > 0
        and x.shape[2] % x_scales.shape[2] == 0
    )
    if not fits:
        raise ValueError(
            "scaled_matmul needs shapes (B, M, K), (B, N, K), (B, M, S) and (B, N, S), where S "
            f"divides K; got {', '.join(str(aval.shape) for aval in avals)}."
        )
    return ShapedArray((*x.shape[:2], y.shape[1]), dtype)


def _scaled(x: Array, scales: Array, dtype: DType) -> Array:
    blocks = reshape(convert(x, dtype), (*scales.shape, x.shape[2] // scales.shape[2]))
    return reshape(mul(blocks, expand_dims(convert(scales, dtype), [3])), x.shape)


def _product(x: Array, y: Array, x_scales: Array, y_scales: Array, *, dtype: DType) -> Array:
    x, y = _scaled(x, x_scales, dtype), _scaled(y, y_scales, dtype)
    return dot_general(x, y, (((2,), (2,)), ((0,), (0,))))


def _lower(ctx: Emitter, out: ShapedArray, *values: Value, dtype: DType) -> Value:
    """XLA's GPU compiler picks a kernel for its own custom call, but cannot partition that."""
    x, y, x_scales, y_scales = (value.aval for value in values)
    block = x.shape[2] // x_scales.shape[2]
    formats = {(a.dtype.name, b.dtype.name, block) for a, b in ((x, x_scales), (y, y_scales))}
    is_native = formats <= _NATIVE_FORMATS and dtype in _NATIVE_RESULTS and out.size
    if not (is_native and ctx.platform == "gpu" and ctx.device_count == 1):
        return ctx.call(_product, *values, dtype=dtype)
    settings = {
        "lhs_batch_dimensions": [0],
        "rhs_batch_dimensions": [0],
        "dequantize_type": _NATIVE_RESULTS[dtype],
    }
    config = quoted(json.dumps({"scaled_dot_backend_config": settings}))
    attributes = f'call_target_name = "__op$block_scaled_dot", backend_config = {config}'
    return ctx.op("stablehlo.custom_call", values, out, attributes)


scaled_matmul_p = Primitive(
    "scaled_matmul",
    infer=_type,
    lower=_lower,
    expand=_product,
    cost=lambda x, *_, dtype: x.shape[2],
)


def scaled_matmul(
    lhs: ArrayLike,
    rhs: ArrayLike,
    lhs_scales: ArrayLike,
    rhs_scales: ArrayLike,
    preferred_element_type: DTypeLike = dtypes.float32,
) -> Array:
    """Multiply stacks of matrices whose rows have a scale for each block of elements.

    On one GPU, MXFP8 and NVFP4 operands go to XLA's block-scaled product. Otherwise they are
    converted and scaled first.

    Args:
        lhs, rhs: of shapes (B, M, K) and (B, N, K).
        lhs_scales, rhs_scales: of shapes (B, M, S) and (B, N, S). Each is for K / S elements.
        preferred_element_type: the dtype in which to scale and multiply, and of the result.

    Returns:
        An array of shape (B, M, N).

    Example:
        >>> x, scales = xnp.array([[[1, 2, 3, 4]]]), xnp.array([[[1.0, 0.5]]])
        >>> print(xf.nn.scaled_matmul(x, x, scales, scales))
        [[[11.25]]]
    """
    arrays = [operand("scaled_matmul", x) for x in (lhs, rhs, lhs_scales, rhs_scales)]
    dtype = dtypes.requested_dtype(preferred_element_type, "scaled_matmul")
    _type(*[x.aval for x in arrays], dtype=dtype)  # Under a transformation it is only expanded.
    if any(x.aval.tiling for x in arrays):  # The steps know how shardings carry over.
        return _product(*arrays, dtype=dtype)
    return scaled_matmul_p.bind(*arrays, dtype=dtype)
