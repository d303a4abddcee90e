"""When a convolution takes one of the variants of `convolution_variants`, and at what price."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Params, Primitive, Rule
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.convolution import (
    accumulator_for,
    conv_general_dilated_p,
    dense_convolution,
    window_of,
)
from xlafront._src.ops.products.convolution_layout import by_role, channels_last
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.optimize.cpu.convolution_variants import (
    Dense,
    by_products,
    convolve,
    only_shifts,
    stays_dense,
)
from xlafront._src.optimize.cpu.pieces import Division, across, under_windows
from xlafront._src.optimize.cpu.variants import Variant, lower_variant
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

# Seconds: where XLA has a dense kernel for the convolution, and elsewhere.
_SAVED_PER_DENSE_TERM, _SAVED_PER_TERM = 2e-10, 1e-9
_FEW_INPUTS, _MANY_OUTPUTS = 2, 8  # In a group.


def _variant(
    x: Array, kernel: Array, dense: Dense = dense_convolution, **params: Any
) -> list[Array]:
    dtype = params["preferred_element_type"] or x.dtype
    wide = accumulator_for(dtype)
    result = convolve(
        convert(x, wide),
        convert(kernel, wide),
        window_of(kernel.shape, params),
        params["dimension_numbers"],
        (params["feature_group_count"], params["batch_group_count"]),
        dense,
    )
    return [convert(result, dtype)]


def _price(
    ctx: Emitter, out: ShapedArray, x: ShapedArray, kernel: ShapedArray, params: Params
) -> int:
    numbers, window = params["dimension_numbers"], window_of(kernel.shape, params)
    groups = params["feature_group_count"] * params["batch_group_count"]
    outputs, inputs = by_role(kernel.shape, numbers.rhs_spec[:2])
    form, itemsize = (
        (window, groups, inputs, outputs // groups),
        accumulator_for(out.dtype).itemsize,
    )
    layouts = zip((x, kernel, out), numbers, channels_last(x.ndim), strict=True)
    moved = sum(aval.size for aval, given, wanted in layouts if given != wanted)
    if stays_dense(*form):  # Outside loops, XLA makes the same copies to put the channels last.
        return itemsize * moved if ctx.loops else 0
    spatial = by_role(x.shape, numbers.lhs_spec[2:])
    images = x.size // math.prod(spatial)
    if only_shifts(*form):
        padded = images * math.prod(window.padded_shape(spatial)) if window.pads else 0
        return itemsize * (moved + padded)
    # Phases and groups do not dilate the input. They make the result in parts, and join those.
    margins = [max(before, 0) + max(after, 0) for before, after in window.padding]
    padded = images * math.prod(map(sum, zip(spatial, margins, strict=True)))
    return itemsize * (moved + padded + kernel.size + 2 * out.size)


def _saving(ctx: Emitter, out: ShapedArray, kernel: ShapedArray, params: Params) -> float:
    outputs, inputs = by_role(kernel.shape, params["dimension_numbers"].rhs_spec[:2])
    groups, terms = params["feature_group_count"], out.size * kernel.size / outputs
    if ctx.loops or params["batch_group_count"] > 1:
        # XLA convolves every batch group with every group of the kernel, and discards the rest.
        return _SAVED_PER_TERM * terms * params["batch_group_count"]
    is_dilated = max(params["lhs_dilation"], default=1) > 1
    if (
        groups > 1
        and inputs <= _FEW_INPUTS
        and outputs >= _MANY_OUTPUTS * groups
        and not is_dilated
    ):
        return 0  # XLA's library is as fast, and needs no transposition.
    return terms * (_SAVED_PER_DENSE_TERM if groups == 1 and outputs > 1 else _SAVED_PER_TERM)


def _along_positions(out: ShapedArray, along: int, params: Params) -> Division:
    axis, _, result_axis = (spec[2 + along] for spec in params["dimension_numbers"])

    def take(
        start: Array, count: int, operands: Sequence[Array], params: Params
    ) -> tuple[list[Array], Params]:
        x, kernel = operands
        part = under_windows(x, axis, window_of(kernel.shape, params), along, start, count, 0)
        return [part, kernel], params | {"padding": replaced(params["padding"], along, (0, 0))}

    return Division(out.shape[result_axis], take, result_axis)


def _divisions(
    out: ShapedArray, x: ShapedArray, kernel: ShapedArray, params: Params
) -> Iterator[Division]:
    lhs, rhs, result = params["dimension_numbers"]
    if kernel.size > out.size:  # As in the gradient of a kernel, which sums over a batch.
        if params["feature_group_count"] == 1 and out.dtype == accumulator_for(out.dtype):
            yield across(x.shape[lhs[1]], [lhs[1], rhs[1]], None)
        return
    if params["batch_group_count"] == 1:
        yield across(x.shape[lhs[0]], [lhs[0], None], result[0])
    undilated = [along for along, step in enumerate(params["lhs_dilation"]) if step == 1]
    yield from (_along_positions(out, along, params) for along in undilated)


def _is_real_work(out: ShapedArray, x: Value, kernel: Value) -> bool:
    """The portable rule takes what is empty, and makes a complex convolution of real ones."""
    return out.kind != "c" and 0 not in (out.size, x.aval.size, kernel.aval.size)


def _lower(ctx: Emitter, out: ShapedArray, x: Value, kernel: Value, **params: Any) -> Value | None:
    if not _is_real_work(out, x, kernel):
        return None
    signature = out, x.aval, kernel.aval, params
    saving = _saving(ctx, out, kernel.aval, params)
    if not saving:
        return None
    variant = Variant(_variant, _price(ctx, *signature), saving, list(_divisions(*signature)))
    results = lower_variant(ctx, variant, [out], [x, kernel], **params)
    return results[0] if results else None


def _lower_for_gpu(
    ctx: Emitter, out: ShapedArray, x: Value, kernel: Value, **params: Any
) -> Value | None:
    """cuDNN has hardly any kernels for integers."""
    if out.kind not in "iu" or not _is_real_work(out, x, kernel):
        return None
    return ctx.call(_variant, x, kernel, dense=by_products, **params)[0]


LOWERINGS: dict[Primitive, Rule] = {conv_general_dilated_p: _lower}
GPU_LOWERINGS: dict[Primitive, Rule] = {conv_general_dilated_p: _lower_for_gpu}
