"""The general convolution."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.backend.emit_control import emit_while
from xlafront._src.base.lists import inverse_permutation
from xlafront._src.core.primitive import LINEAR, Params, Primitive, is_undefined_primal
from xlafront._src.core.tiling_rules import Claim, claims
from xlafront._src.ops.index.dynamic_slicing import (
    dynamic_slice_in_dim,
    dynamic_update_slice_in_dim,
)
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import BOOL, NUMBER, common_dtype, convert
from xlafront._src.ops.products.convolution_layout import (
    ConvDimensionNumbers,
    ConvGeneralDilatedDimensionNumbers,
    by_position,
    by_role,
    conv_dimension_numbers,
)
from xlafront._src.ops.products.precision import PrecisionLike, canonicalize_precision
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import Batched, move_axis, reshape, rev
from xlafront._src.ops.shape.slicing import dilated, pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import any_symbolic, max_dim
from xlafront._src.values.types import INDEX, ShapedArray, with_axis, without_axis


def conv_general_dilated(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: ConvGeneralDilatedDimensionNumbers = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    out_sharding: Any = None,
) -> Array:
    """XLA's convolution, which slides the kernel `rhs` over `lhs` without flipping it.

    Arguments with an entry per spatial axis follow the order of the letters in the kernel's layout.

    Args:
        lhs: the input; by default of shape (batch, features, spatial axes...).
        rhs: the kernel, of the same dtype; by default of shape (output features, input features per
            group, spatial axes...).
        window_strides: the kernel's step along each spatial axis.
        padding: "VALID", "SAME", "SAME_LOWER", or (before, after) per spatial axis. With
            `lhs_dilation`, it must be pairs.
        lhs_dilation, rhs_dilation: the distance between neighbouring elements of the input and of
            the kernel, per spatial axis; by default one.
        dimension_numbers: the layouts of the input, the kernel and the result, such as ("NHWC",
            "HWIO", "NHWC"), or a `ConvDimensionNumbers`.
        feature_group_count, batch_group_count: cut the input's features, or its batch, into groups,
            each of which makes its own share of the output's features.
        precision, preferred_element_type, out_sharding: as for `dot_general`.

    Returns:
        An array in the result's layout; by default (batch, output features, spatial axes...).

    Example:
        >>> images, kernel = xnp.ones((1, 8, 8, 3)), xnp.ones((3, 3, 3, 16))
        >>> xf.lax.conv_general_dilated(
        ...     images, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        ... ).shape
        (1, 4, 4, 16)
    """
    x, kernel = as_array(lhs), as_array(rhs)
    numbers = conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    window = Window.over(
        "conv_general_dilated",
        by_role(x.shape, numbers.lhs_spec[2:]),
        by_role(kernel.shape, numbers.rhs_spec[2:]),
        *(window_strides, padding, lhs_dilation, rhs_dilation),
    )
    if isinstance(padding, str) and max(window.base_dilation, default=1) > 1:
        raise ValueError(
            f"Padding {padding!r} is ambiguous with lhs_dilation. Give (before, after) pairs, or "
            "use conv_transpose."
        )
    if preferred_element_type is not None:
        preferred_element_type = dtypes.canonicalize_dtype(preferred_element_type)
    result = conv_general_dilated_p.bind(
        x,
        kernel,
        **_window_params(window),
        dimension_numbers=numbers,
        feature_group_count=operator.index(feature_group_count),
        batch_group_count=operator.index(batch_group_count),
        precision=canonicalize_precision(precision),
        preferred_element_type=preferred_element_type,
    )
    return place(result, out_sharding)


def _window_params(window: Window) -> dict[str, Any]:
    names = "window_strides", "padding", "lhs_dilation", "rhs_dilation"
    return dict(zip(names, window[1:], strict=True))


def window_of(kernel_shape: Sequence[int], params: dict[str, Any]) -> Window:
    sizes = by_role(kernel_shape, params["dimension_numbers"].rhs_spec[2:])
    dilations = params["lhs_dilation"], params["rhs_dilation"]
    return Window(sizes, params["window_strides"], params["padding"], *dilations)


def _terms(x: ShapedArray, kernel: ShapedArray, **params: Any) -> int:
    return kernel.size // max(kernel.shape[params["dimension_numbers"].rhs_spec[0]], 1)


def _infer(x: ShapedArray, kernel: ShapedArray, **params: Any) -> ShapedArray:
    dtype = common_dtype("conv_general_dilated", [x, kernel], BOOL + NUMBER)
    numbers, preferred = params["dimension_numbers"], params["preferred_element_type"]
    batch, features, *spatial = by_role(x.shape, numbers.lhs_spec)
    outputs, inputs = by_role(kernel.shape, numbers.rhs_spec[:2])
    feature_groups, batch_groups = params["feature_group_count"], params["batch_group_count"]
    if 1 not in (feature_groups, batch_groups) or feature_groups < 1 or batch_groups < 1:
        raise ValueError(
            "conv_general_dilated needs positive group counts, at most one of them above 1; got "
            f"feature_group_count={feature_groups} and batch_group_count={batch_groups}."
        )
    if features != inputs * feature_groups:
        raise ValueError(
            f"conv_general_dilated: the input {x} has {features} features, but the kernel {kernel} "
            f"takes {inputs} in each of {feature_groups} groups. Check dimension_numbers."
        )
    if outputs % (feature_groups * batch_groups) or batch % batch_groups:
        raise ValueError(
            f"conv_general_dilated: {feature_groups * batch_groups} groups must divide the "
            f"{outputs} output features, and {batch_groups} the batch of {batch}."
        )
    if preferred is not None and not _can_accumulate(dtype, preferred):
        raise TypeError(f"conv_general_dilated cannot accumulate {dtype} in {preferred}.")
    sizes = (
        batch // batch_groups,
        outputs,
        *window_of(kernel.shape, params).positions(tuple(spatial)),
    )
    weak_type = x.weak_type and kernel.weak_type and preferred is None
    return ShapedArray(by_position(sizes, numbers.out_spec), preferred or dtype, weak_type)


def _tiling(
    out: ShapedArray, x: ShapedArray, kernel: ShapedArray, **params: Any
) -> Iterator[Claim]:
    """Channels that are summed over pass nothing on, unless each is a group of its own."""
    numbers = params["dimension_numbers"]
    batch, feature, *spatial = numbers.out_spec
    own = feature if kernel.shape[numbers.rhs_spec[1]] == 1 else None
    destinations = dict(zip(numbers.lhs_spec, [batch, own, *spatial], strict=True))
    yield from claims(x, map(destinations.get, range(x.ndim)))
    yield from claims(kernel, map({numbers.rhs_spec[0]: feature}.get, range(kernel.ndim)))


def _can_accumulate(dtype: Any, preferred: Any) -> bool:
    kind, wanted = dtypes.KINDS[dtype], dtypes.KINDS[preferred]
    if kind in "iu" and wanted == "f":
        return True
    same_family = wanted == kind or (kind, wanted) == ("u", "i")
    return same_family and preferred.itemsize >= dtype.itemsize


def accumulator_for(dtype: Any) -> Any:
    return dtypes.float32 if dtype == dtypes.bool_ else dtypes.accumulator(dtype)


def _numpy(x: np.ndarray, kernel: np.ndarray, **params: Any) -> np.ndarray:
    numbers, window = params["dimension_numbers"], window_of(kernel.shape, params)
    dtype = accumulator_for(params["preferred_element_type"] or x.dtype)
    x = x.transpose(numbers.lhs_spec).astype(dtype)
    kernel = kernel.transpose(numbers.rhs_spec).astype(dtype)
    groups = params["feature_group_count"] * params["batch_group_count"]
    batch, (outputs, inputs) = len(x) // params["batch_group_count"], kernel.shape[:2]
    if params["batch_group_count"] > 1:
        x = x.reshape(groups, batch, *x.shape[1:])
    else:
        x = x.reshape(batch, groups, inputs, *x.shape[2:]).swapaxes(0, 1)
    positions, depth = window.positions(x.shape[3:]), inputs * window.tap_count
    patches = window.with_axis(0).with_axis(0).with_axis(0).view(x)
    patches = np.moveaxis(patches, 2, x.ndim - 1).reshape(
        groups, batch * math.prod(positions), depth
    )
    result = kernel.reshape(groups, outputs // groups, depth) @ patches.swapaxes(1, 2)
    result = result.reshape(outputs, batch, *positions).swapaxes(0, 1)
    return result.transpose(inverse_permutation(numbers.out_spec))


def _group_by_group(
    ctx: Emitter, out: ShapedArray, x: Value, kernel: Value, params: Params
) -> Value:
    """StableHLO must be told the number of groups, so a symbolic one becomes a loop."""
    lhs, rhs, result = params["dimension_numbers"]
    groups = params["feature_group_count"] * params["batch_group_count"]
    axes = lhs[0] if params["batch_group_count"] != 1 else lhs[1], rhs[0]
    alone = params | {"feature_group_count": 1, "batch_group_count": 1}

    def step(i: Array, whole: Array, *operands: Array) -> list[Array]:
        sizes = [v.shape[axis] // groups for v, axis in zip(operands, axes, strict=True)]
        parts = map(dynamic_slice_in_dim, operands, [i * n for n in sizes], sizes, axes)
        part = conv_general_dilated_p.bind(*parts, **alone)
        return [i + 1, dynamic_update_slice_in_dim(whole, part, i * sizes[1], result[1])]

    test = lambda i, _: ctx.compare("LT", i, ctx.constant(groups, INDEX))
    state = [ctx.constant(0, INDEX), ctx.constant(0, out)]
    return emit_while(ctx, state, test, lambda *now: ctx.call(step, *now, x, kernel))[1]


def _lower(ctx: Emitter, out: ShapedArray, x: Value, kernel: Value, **params: Any) -> Value:
    if any_symbolic(params["feature_group_count"], params["batch_group_count"]):
        return _group_by_group(ctx, out, x, kernel, params)
    if not (out.size and x.aval.size and kernel.aval.size):
        return ctx.constant(0, out)
    if out.kind == "c":  # Only the CPU has complex convolutions, and there they are scalar loops.
        return _lower_complex(ctx, out, x, kernel, params)
    if kernel.aval.is_symbolic:
        kernel, params = _with_a_tap(ctx, kernel, params)
    return _lower_native(ctx, out, x, kernel, **params)


def _with_a_tap(ctx: Emitter, kernel: Value, params: Params) -> tuple[Value, Params]:
    """A kernel whose size turns out to be zero gets one tap of zero, since XLA refuses it."""
    spatial = params["dimension_numbers"].rhs_spec[2:]
    extra = [max_dim(1 - n, 0) * (axis in spatial) for axis, n in enumerate(kernel.aval.shape)]
    if not any(extra):
        return kernel, params
    edges = zip(params["padding"], spatial, strict=True)
    padding = tuple((low, high + extra[axis]) for (low, high), axis in edges)
    return ctx.call(lambda k: pad(k, 0, [(0, n, 0) for n in extra]), kernel), params | {
        "padding": padding
    }


def _lower_complex(
    ctx: Emitter, out: ShapedArray, x: Value, kernel: Value, params: dict[str, Any]
) -> Value:
    def part(name: str, z: Value) -> Value:
        return ctx.op(f"stablehlo.{name}", [z], z.aval.update(dtype=dtypes.to_real(z.aval.dtype)))

    def product(a: Array, b: Array, c: Array, d: Array) -> list[Array]:
        real = params | {"preferred_element_type": dtypes.to_real(out.dtype)}
        times = functools.partial(conv_general_dilated_p.bind, **real)
        return [times(a, c) - times(b, d), times(a, d) + times(b, c)]

    parts = [part(name, z) for z in (x, kernel) for name in ("real", "imag")]
    return ctx.op("stablehlo.complex", ctx.call(product, *parts), out)


def _lower_native(ctx: Emitter, out: ShapedArray, x: Value, kernel: Value, **params: Any) -> Value:
    def layout(spec: Sequence[int], roles: str) -> str:
        labels = [*roles, *range(len(spec) - 2)]
        return f"[{', '.join(str(labels[role]) for role in inverse_permutation(spec))}]"

    if x.aval.kind != out.kind:
        x, kernel = ctx.call(lambda *xs: [convert(x, out.dtype) for x in xs], x, kernel)
    lhs, rhs, result = map(layout, params["dimension_numbers"], ("bf", "oi", "bf"))
    attributes = [
        f"dimension_numbers = #stablehlo.conv<{lhs}x{rhs}->{result}>",
        *[
            f"{n} = {i64_array(params[n])}"
            for n in ("window_strides", "lhs_dilation", "rhs_dilation")
        ],
        *[f"{n} = {params[n]} : i64" for n in ("feature_group_count", "batch_group_count")],
    ]
    if params["precision"]:
        levels = [f"#stablehlo<precision {level}>" for level in params["precision"]]
        attributes.append(f"precision_config = [{', '.join(levels)}]")
    ctx.module.has_grouped_convolution |= params["feature_group_count"] != 1
    sizes = {"padding": params["padding"]}
    return ctx.sized_op("stablehlo.convolution", [x, kernel], out, sizes, ", ".join(attributes))


_native_p = Primitive("native_convolution", infer=_infer, lower=_lower_native)


def dense_convolution(
    x: Array, kernel: Array, window: Window, numbers: ConvDimensionNumbers
) -> Array:
    """XLA's own operation, without groups. No target replaces it, so theirs can build on it."""
    return _native_p.bind(
        x,
        kernel,
        **_window_params(window),
        dimension_numbers=numbers,
        feature_group_count=1,
        batch_group_count=1,
        precision=None,
        preferred_element_type=None,
    )


def _fold(x: Array, source: int, target: int, groups: int = 1) -> Array:
    """Merge axis `source` into axis `target` of the others, outermost within each group."""
    x = move_axis(x, source, target)
    lanes, size = x.shape[target : target + 2]
    before, after = x.shape[:target], x.shape[target + 2 :]
    if groups != 1:
        x = reshape(x, (*before, lanes, groups, size // groups, *after))
        x = move_axis(x, target, target + 1)
    return reshape(x, (*before, lanes * size, *after))


def _unfold(x: Array, axis: int, lanes: int, size: int, groups: int = 1) -> Array:
    """The inverse of `_fold`: `axis` becomes two, of `lanes` and `size` elements."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if groups != 1:
        x = reshape(x, (*before, groups, lanes, size // groups, *after))
        x = move_axis(x, axis, axis + 1)
    return reshape(x, (*before, lanes, size, *after))


def _regroup(x: Array, source: int, target: int, groups: int) -> Array:
    """Move the division into groups from one axis to another."""
    if groups == 1:
        return x
    return _fold(_unfold(x, source, groups, x.shape[source] // groups), source, target)


def _swapped(spec: Sequence[int]) -> tuple[int, ...]:
    return (spec[1], spec[0], *spec[2:])


def _input_cotangent(ct: Array, x: ShapedArray, kernel: Array, params: dict[str, Any]) -> Array:
    lhs, rhs, out = params["dimension_numbers"]
    groups = params["feature_group_count"] * params["batch_group_count"]
    window = window_of(kernel.shape, params).transposed(by_role(x.shape, lhs[2:]))
    changes = {
        **_window_params(window),
        "dimension_numbers": ConvDimensionNumbers(out, _swapped(rhs), lhs),
        "feature_group_count": groups,
        "batch_group_count": 1,
    }
    flipped = rev(_regroup(kernel, rhs[0], rhs[1], groups), rhs[2:])
    result = conv_general_dilated_p.bind(ct, flipped, **params | changes)
    return _regroup(result, lhs[1], lhs[0], params["batch_group_count"])


def _kernel_cotangent(ct: Array, x: Array, kernel: ShapedArray, params: dict[str, Any]) -> Array:
    """The cotangent slides over the input, with the roles of batch and feature exchanged."""
    lhs, rhs, out = params["dimension_numbers"]
    window, spatial = window_of(kernel.shape, params), by_role(x.shape, lhs[2:])
    reach = map(dilated, window.positions(spatial), window.strides)
    axes = zip(window.padding, window.padded_shape(spatial), reach, window.spans, strict=True)
    changes = {
        "window_strides": window.window_dilation,
        "padding": tuple(
            (before, after + extent + span - 1 - size)
            for (before, after), size, extent, span in axes
        ),
        "rhs_dilation": window.strides,
        "dimension_numbers": ConvDimensionNumbers(*map(_swapped, (lhs, out, rhs))),
        "feature_group_count": params["batch_group_count"],
        "batch_group_count": params["feature_group_count"],
    }
    return conv_general_dilated_p.bind(x, ct, **params | changes)


def _transpose(ct: Array, x: Any, kernel: Any, **params: Any) -> list[Any]:
    if is_undefined_primal(x) and is_undefined_primal(kernel):
        raise TypeError("Cannot transpose a convolution of two inputs: it is not linear.")
    if not (ct.size and x.aval.size and kernel.aval.size):
        return [None, None]
    if is_undefined_primal(x):
        result = _input_cotangent(ct, x.aval, convert(kernel, ct.dtype), params)
        return [convert(result, x.aval.dtype), None]
    result = _kernel_cotangent(ct, convert(x, ct.dtype), kernel.aval, params)
    return [None, convert(result, kernel.aval.dtype)]


def _batch(args: Sequence[Array], axes: Sequence[Any], **params: Any) -> Batched:
    (x, kernel), (x_axis, kernel_axis) = args, axes
    lhs, rhs, out = params["dimension_numbers"]
    feature_groups, batch_groups = params["feature_group_count"], params["batch_group_count"]
    lanes = kernel.shape[kernel_axis] if x_axis is None else x.shape[x_axis]
    lane_types = [
        y.aval if at is None else without_axis(y.aval, at) for y, at in zip(args, axes, strict=True)
    ]
    lane = conv_general_dilated_p.result_type(lane_types, params)
    if not lanes:
        return filled(with_axis(lane, 0, 0), 0), 0
    at, groups = out[1], 1
    if kernel_axis is None:
        x, at = _fold(x, x_axis, lhs[0], batch_groups), out[0]
    elif x_axis is None:
        groups = feature_groups * batch_groups
        kernel = _fold(kernel, kernel_axis, rhs[0], groups)
    else:  # Each lane becomes a set of groups.
        x = _fold(x, x_axis, lhs[0] if batch_groups != 1 else lhs[1])
        kernel = _fold(kernel, kernel_axis, rhs[0])
        params["batch_group_count" if batch_groups != 1 else "feature_group_count"] *= lanes
    result = conv_general_dilated_p.bind(x, kernel, **params)
    return _unfold(result, at, lanes, lane.shape[at], groups), at


conv_general_dilated_p: Primitive = Primitive(
    "conv_general_dilated",
    infer=_infer,
    tiling=_tiling,
    numpy=_numpy,
    lower=_lower,
    cost=_terms,
    partials=[LINEAR, LINEAR],
    transpose=_transpose,
    batch=_batch,
)
