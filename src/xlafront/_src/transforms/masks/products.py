"""Masks at products, where a zero of the cotangent may meet a NaN of the other operand.

The weights' gradient of `x @ w` is `x.T @ ct`. A row of `x` that meets only masked elements of `ct`
is zeroed first. That costs a select on `x`, and a reduction of the mask if it varies within a row.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xlafront._src.core.primitive import Params
from xlafront._src.ops.products.convolution import conv_general_dilated_p, window_of
from xlafront._src.ops.products.convolution_layout import by_role
from xlafront._src.ops.products.dot import dot_general_p, free_axes
from xlafront._src.ops.reduce.cumulative import linear_recurrence_p, previous
from xlafront._src.ops.reduce.window import Window
from xlafront._src.transforms.masks.factors import (
    Factors,
    all_hold,
    factor_for,
    moved,
    projected,
    reshaped,
    strong,
    within,
)
from xlafront._src.transforms.masks.masked import zeroed
from xlafront._src.transforms.masks.windows import running, under_window
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape

Masks = Sequence[Factors | None]
Product = tuple[Array, Factors]  # The result, and its mask.


def _is_smaller(shape: Shape, x: Array) -> bool:
    return all(type(n) is int for n in (*shape, x.size)) and math.prod(shape) < x.size


def _dot(args: Sequence[Array], masks: Masks, params: Params) -> Product:
    side = 0 if masks[0] else 1
    x, other, mask = args[side], args[1 - side], strong(masks[side] or ())
    summed, batch = params["dimension_numbers"]
    free = [free_axes(y.ndim, summed[i], batch[i]) for i, y in enumerate(args)]
    start = len(batch[0]) + side * len(free[0])
    in_result = {axis: new for new, axis in enumerate(batch[side])}
    in_result |= {axis: new for new, axis in enumerate(free[side], start)}
    met = dict(zip(batch[side] + summed[side], batch[1 - side] + summed[1 - side], strict=True))
    # A mask of whole sums may go on the other operand or on the result.
    whole = [y for y in within(mask, in_result) if not y.axes or not met.keys().isdisjoint(y.axes)]
    shape = dot_general_p.result_type([y.aval for y in args], params).shape
    late = whole if _is_smaller(shape, other) else []
    operands = list(args)
    operands[1 - side] = zeroed(other, projected([y for y in mask if y not in late], x.shape, met))
    out = zeroed(dot_general_p.bind(*operands, **params), moved(late, in_result))
    return out, projected(mask, x.shape, in_result)


class _Grouped(NamedTuple):
    """An operand or the result of a convolution, seen with an axis of groups.

    Attributes:
        spec: its axes by role: two that are not spatial, and then the others.
        cut: which of the first two is cut into groups. In the view, they come before it.
    """

    shape: Shape
    spec: Sequence[int]
    cut: int
    groups: int

    @property
    def view(self) -> Shape:
        sizes = by_role(self.shape, self.spec)
        return (
            *sizes[: self.cut],
            self.groups,
            sizes[self.cut] // self.groups,
            *sizes[self.cut + 1 :],
        )


def _slid(
    mask: Factors, source: _Grouped, window: Window, target: _Grouped, matched: dict[int, int]
) -> Factors:
    """From one array's mask to another's. `matched` pairs the views' first three axes."""
    by_roles = moved(mask, {axis: role for role, axis in enumerate(source.spec)})
    seen = reshaped(by_roles, by_role(source.shape, source.spec), source.view)
    spatial = {axis: axis for axis in range(3, len(source.view))}
    slid = under_window(
        projected(seen, source.view, matched | spatial),
        target.view[:3] + source.view[3:],
        window.with_axis(0).with_axis(0).with_axis(0),
    )
    found = reshaped(slid, target.view, by_role(target.shape, target.spec))
    return moved(found, dict(enumerate(target.spec)))


def _window_of_taps(x: Array, ct: Array, params: Params) -> Window:
    """For a kernel's cotangent, the window by which the forward pass made `ct` from `x`."""
    lhs = params["dimension_numbers"][0]
    window, spatial = window_of(ct.shape, params), by_role(x.shape, lhs[2:])
    axes = zip(
        window.padding, window.padded_shape(spatial), window.spans, window.strides, strict=True
    )
    padding = tuple((low, high - (size - span) % step) for (low, high), size, span, step in axes)
    sizes = window.positions(spatial)
    return Window(sizes, window.window_dilation, padding, window.base_dilation, window.strides)


def _convolution(args: Sequence[Array], masks: Masks, params: Params) -> Product:
    (x, kernel), (lhs, rhs, out) = args, params["dimension_numbers"]
    has_batch_groups = params["batch_group_count"] != 1
    groups = params["feature_group_count"] * params["batch_group_count"]
    of_x = _Grouped(x.shape, lhs, 0 if has_batch_groups else 1, groups)
    if masks[0]:  # The input's cotangent, in which the result's cotangent stands for `x`.
        mask = strong(masks[0])
        if groups == 1:
            kernel = zeroed(kernel, moved(mask, {lhs[1]: rhs[1]}))
        result = conv_general_dilated_p.bind(x, kernel, **params)
        matched = {0: 1, 1: 0} if has_batch_groups else {0: 0, 1: 1}
        of_result = _Grouped(result.shape, out, 1, groups)
        return result, _slid(mask, of_x, window_of(kernel.shape, params), of_result, matched)
    # The kernel's cotangent, in which the result's cotangent stands for the kernel.
    mask, matched = strong(masks[1] or ()), {0: of_x.cut, 2: 2}
    window = _window_of_taps(x, kernel, params).transposed(by_role(x.shape, lhs[2:]))
    x = zeroed(x, _slid(mask, _Grouped(kernel.shape, rhs, 0, groups), window, of_x, matched))
    return conv_general_dilated_p.bind(x, kernel, **params), moved(mask, {rhs[0]: out[1]})


def _recurrence(args: Sequence[Array], masks: Masks, params: Params) -> Product:
    """A decay is zeroed where the element that it multiplies is masked."""
    decay, x = args
    mask = running(strong(masks[1] or ()), x.shape, **params)
    for factor in mask:
        if params["axis"] in factor.axes:
            reached = previous(all_hold([factor], x.shape), False, **params)
            factor = factor_for(reached, x.ndim, factor.cause)
        decay = zeroed(decay, (factor,))
    return linear_recurrence_p.bind(decay, x, **params), mask


# Each binds its primitive on `(operands, their masks, parameters)`.
PRODUCTS = {
    dot_general_p: _dot,
    conv_general_dilated_p: _convolution,
    linear_recurrence_p: _recurrence,
}
