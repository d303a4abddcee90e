"""Products whose operands are rounded to a block-scaled format, forwards and backwards."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from xlafront._src.api.derivatives.custom_vjp import custom_vjp
from xlafront._src.base.source import warn
from xlafront._src.library.nn.scaled import scaled_matmul
from xlafront._src.library.numpy.floats import frexp, ldexp
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.ops.barrier import optimization_barrier
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.dot import DotDimensionNumbers, dot_general
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike

_FORMATS = {
    "mxfp8": (32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu),
    "mxfp4": (32, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu),
    "nvfp4": (16, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn),
}
_ROWS_BY_ROWS = (((2,), (2,)), ((0,), (0,)))


@dataclasses.dataclass
class BlockScaleConfig:
    """A format in which `block_size` elements share a scale, and all share the `global_scale`."""

    mode: str
    block_size: int
    data_type: DTypeLike
    scale_type: DTypeLike
    global_scale: ArrayLike | None


def get_scaled_dot_general_config(
    mode: str, global_scale: ArrayLike | None = None
) -> BlockScaleConfig:
    """The format `mode`: "mxfp8", "mxfp4", or "nvfp4", which alone has a `global_scale`."""
    if mode not in _FORMATS:
        raise ValueError(f"mode is one of {list(_FORMATS)}, got {mode!r}.")
    if mode == "nvfp4":
        global_scale = operand(
            "global_scale", np.float32(1) if global_scale is None else global_scale
        )
    elif global_scale is not None:
        raise ValueError(f"The format {mode} has no global scale.")
    return BlockScaleConfig(mode, *_FORMATS[mode], global_scale)


def _largest(dtype: DTypeLike) -> float:
    return float(dtypes.finfo(dtype).max)


def _quantized(x: Array, config: BlockScaleConfig) -> tuple[Array, Array]:
    """The elements and the scales of the blocks along the last axis."""
    count, rest = divmod(x.shape[-1], config.block_size)
    if rest:
        raise ValueError(
            f"The format {config.mode} needs a multiple of {config.block_size} terms in each sum, "
            f"got {x.shape[-1]}."
        )
    blocks = convert(x, dtypes.float32).reshape(*x.shape[:-1], count, config.block_size)
    limit = _largest(config.data_type)
    if config.global_scale is None:  # The scale is a power of two, rounded up.
        fraction, exponent = frexp(abs(blocks).max(-1) / limit)
        exact = ldexp(np.float32(1), (exponent - (fraction == 0.5)).clip(-126, 127))
    else:
        blocks = blocks / config.global_scale
        exact = (abs(blocks).max(-1) / limit).clip(max=_largest(config.scale_type))
    # Without the barriers, XLA would skip a rounding that is followed by a conversion back.
    scales = optimization_barrier(exact.astype(config.scale_type))
    divisors = convert(scales, dtypes.float32)[..., None]
    elements = (blocks / select(divisors == 0, 1, divisors)).clip(-limit, limit)
    return optimization_barrier(elements.astype(config.data_type)).reshape(x.shape), scales


def _rounded_product(x: Array, y: Array, configs: Sequence[BlockScaleConfig]) -> Array:
    (x, x_scales), (y, y_scales) = map(_quantized, (x, y), configs)
    overall = math.prod(c.global_scale for c in configs if c.global_scale is not None)  # type: ignore[misc]
    return scaled_matmul(x, y, x_scales, y_scales) * overall


def _product(x: Array, y: Array, configs: Sequence[BlockScaleConfig]) -> Array:
    """Of stacks of rows. With NVFP4, gradients are not rounded, and are zero where it saturates."""
    for_x, for_y, for_gradient = configs

    def slope(ct: Array, own: Array, other: Array, formats: Sequence[BlockScaleConfig]) -> Array:
        if for_gradient.global_scale is None:
            return convert(_rounded_product(ct, other.mT, (for_gradient, formats[1])), own.dtype)
        config = formats[0]
        reach = _largest(config.data_type) * _largest(config.scale_type)
        reach *= 1 if config.global_scale is None else config.global_scale  # type: ignore[assignment]
        whole = dot_general(ct, convert(other.mT, ct.dtype), _ROWS_BY_ROWS)
        return convert(select(abs(own) <= reach, whole, 0), own.dtype)

    def backward(saved: tuple[Array, Array], ct: Array) -> tuple[Array, Array]:
        x, y = saved
        return slope(ct, x, y, (for_x, for_y)), slope(ct.mT, y, x, (for_y, for_x))

    forward = functools.partial(_rounded_product, configs=(for_x, for_y))
    product = custom_vjp(lambda x, y: forward(x, y))
    product.defvjp(lambda x, y: (forward(x, y), (x, y)), backward)
    return product(x, y)


def _as_rows(x: Array, contracted: Sequence[int], batch: Sequence[int]) -> tuple[Array, list[int]]:
    """`x` as a stack of matrices whose rows are summed over, and the sizes of its free axes."""
    free = [axis for axis in range(x.ndim) if axis not in (*contracted, *batch)]
    sizes = [[x.shape[axis] for axis in axes] for axes in (batch, free, contracted)]
    return x.transpose(*batch, *free, *contracted).reshape(list(map(math.prod, sizes))), sizes[1]


def scaled_dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: DotDimensionNumbers,
    preferred_element_type: DTypeLike = np.float32,
    configs: Sequence[BlockScaleConfig] | None = None,
    implementation: str | None = None,
) -> Array:
    """`lax.dot_general`, after rounding the operands to block-scaled formats.

    Args:
        lhs, rhs: floats.
        dimension_numbers: as for `lax.dot_general`.
        preferred_element_type: that of the result.
        configs: three results of `get_scaled_dot_general_config`: for `lhs`, for `rhs`, and for the
            result's gradient. With None, nothing is rounded.
        implementation: has no effect, and warns.

    Returns:
        The product, as `scaled_matmul` computes it.
    """
    if implementation is not None:
        warn("scaled_dot_general: implementation has no effect.")
    x, y = (operand("scaled_dot_general", z) for z in (lhs, rhs))
    if configs is None:
        return dot_general(x, y, dimension_numbers, None, preferred_element_type)
    if len(configs) != 3:
        raise ValueError(f"scaled_dot_general needs three configs, got {len(configs)}.")
    (x_sum, y_sum), (x_batch, y_batch) = dimension_numbers
    (rows, x_free), (columns, y_free) = _as_rows(x, x_sum, x_batch), _as_rows(y, y_sum, y_batch)
    shape = [*(x.shape[axis] for axis in x_batch), *x_free, *y_free]
    return _product(rows, columns, configs).reshape(shape).astype(preferred_element_type)
