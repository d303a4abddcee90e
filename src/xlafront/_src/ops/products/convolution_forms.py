"""Special forms of the general convolution."""

import math
from collections.abc import Sequence

from xlafront._src.base.lists import inverse_permutation
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.convolution import conv_general_dilated
from xlafront._src.ops.products.convolution_layout import (
    ConvGeneralDilatedDimensionNumbers,
    by_position,
    by_role,
    channels_last,
    conv_dimension_numbers,
    transposed_padding,
)
from xlafront._src.ops.products.dot import dot_general
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape, rev, transpose
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import as_shape

PaddingLike = str | Sequence[tuple[int, int]]


def conv(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: PaddingLike,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """A convolution with channels first. The kernel is not flipped.

    Args:
        lhs: the input, of shape (batch, features, spatial axes...).
        rhs: the kernel, of shape (output features, features, spatial axes...).
        window_strides, padding, precision, preferred_element_type: as for `conv_general_dilated`.

    Returns:
        An array of shape (batch, output features, spatial axes...).

    Example:
        >>> signal, kernel = xnp.array([[[1.0, 2.0, 4.0]]]), xnp.array([[[-1.0, 1.0]]])
        >>> print(xf.lax.conv(signal, kernel, (1,), "VALID"))
        [[[1. 2.]]]
    """
    return conv_with_general_padding(
        lhs, rhs, window_strides, padding, None, None, precision, preferred_element_type
    )


def conv_with_general_padding(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: PaddingLike,
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """A dilated convolution with channels first.

    Args:
        lhs, rhs: the input and the kernel, as for `conv`.
        window_strides, padding, lhs_dilation, rhs_dilation, precision, preferred_element_type: as
            for `conv_general_dilated`.

    Returns:
        An array of shape (batch, output features, spatial axes...).
    """
    return conv_general_dilated(
        *(lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation),
        precision=precision,
        preferred_element_type=preferred_element_type,
    )


def conv_transpose(
    lhs: ArrayLike,
    rhs: ArrayLike,
    strides: Sequence[int],
    padding: PaddingLike,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: ConvGeneralDilatedDimensionNumbers = None,
    transpose_kernel: bool = False,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    use_consistent_padding: bool = False,
) -> Array:
    """A convolution with fractional strides, which enlarges its input.

    Args:
        lhs: the input; by default of shape (batch, spatial axes..., features).
        rhs: the kernel; by default of shape (spatial axes..., features, output features).
        strides: those of the forward convolution, by which each spatial axis grows.
        padding: "SAME" or "VALID", which name the forward convolution's padding; or (before, after)
            pairs, which pad the dilated input.
        rhs_dilation, dimension_numbers, precision, preferred_element_type: as for
            `conv_general_dilated`, but the default layout is channels last.
        transpose_kernel: flip the kernel and swap its feature axes. The result is then the gradient
            of the forward convolution with this kernel.
        use_consistent_padding: let pairs too name the forward convolution's padding.

    Returns:
        An array in the result's layout; by default (batch, spatial axes..., output features).
    """
    x, kernel = as_array(lhs), as_array(rhs)
    layout = channels_last(x.ndim) if dimension_numbers is None else dimension_numbers
    numbers = conv_dimension_numbers(x.shape, kernel.shape, layout)
    outputs, inputs, *spatial = numbers.rhs_spec
    sizes = by_role(kernel.shape, spatial)
    window = Window.over("conv_transpose", sizes, sizes, strides, "VALID", None, rhs_dilation)
    edges = transposed_padding(window.spans, window.strides, padding)
    if use_consistent_padding and not isinstance(padding, str):
        pairs = zip(window.spans, edges, strict=True)
        edges = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in pairs)
    if transpose_kernel:
        kernel, numbers = (
            rev(kernel, spatial),
            numbers._replace(rhs_spec=(inputs, outputs, *spatial)),
        )
    return conv_general_dilated(
        *(x, kernel, [1] * len(spatial), edges, strides, rhs_dilation, numbers),
        precision=precision,
        preferred_element_type=preferred_element_type,
    )


def conv_general_dilated_patches(
    lhs: ArrayLike,
    filter_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: PaddingLike,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: ConvGeneralDilatedDimensionNumbers = None,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Extract the windows that a convolution would see.

    Args:
        lhs: the input.
        filter_shape: the window's size along each spatial axis.
        window_strides, padding, lhs_dilation, rhs_dilation, dimension_numbers, precision,
            preferred_element_type: as for `conv_general_dilated`.

    Returns:
        An array like that convolution's result. Its feature axis holds each window's elements, in
        the order (feature, taps...).
    """
    x, sizes = as_array(lhs), as_shape(filter_shape)
    numbers = conv_dimension_numbers(x.shape, (1, 1, *sizes), dimension_numbers)
    features, taps = x.shape[numbers.lhs_spec[1]], math.prod(sizes)
    copied, tap = (broadcasted_iota(dtypes.int32, (features, taps, taps), axis) for axis in (1, 2))
    kernel = reshape(convert(copied == tap, x.dtype), (features * taps, 1, *sizes))
    return conv_general_dilated(
        x,
        transpose(kernel, inverse_permutation(numbers.rhs_spec)),
        *(window_strides, padding, lhs_dilation, rhs_dilation, numbers),
        feature_group_count=features or 1,
        precision=precision,
        preferred_element_type=preferred_element_type,
    )


def conv_general_dilated_local(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: PaddingLike,
    filter_shape: Sequence[int],
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: ConvGeneralDilatedDimensionNumbers = None,
    precision: PrecisionLike = None,
) -> Array:
    """A convolution with a kernel of its own at each position.

    Args:
        lhs: the input.
        rhs: the kernels. Their spatial axes are the output's, and their input axis runs over one
            patch, as `conv_general_dilated_patches` orders it.
        filter_shape: the window's size along each spatial axis.
        window_strides, padding, lhs_dilation, rhs_dilation, dimension_numbers, precision: as for
            `conv_general_dilated`.

    Returns:
        An array in the result's layout.
    """
    x, kernel = as_array(lhs), as_array(rhs)
    numbers = conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    geometry = window_strides, padding, lhs_dilation, rhs_dilation
    patches = conv_general_dilated_patches(x, filter_shape, *geometry, numbers, precision)
    _, rhs_spec, out_spec = numbers
    axes = ([out_spec[1]], [rhs_spec[1]]), (out_spec[2:], rhs_spec[2:])
    result = dot_general(patches, kernel, axes, precision)  # (spatial axes..., batch, feature)
    roles = x.ndim - 2, x.ndim - 1, *range(x.ndim - 2)
    return transpose(result, by_position(roles, out_spec))
