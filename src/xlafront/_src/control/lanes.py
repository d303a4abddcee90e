"""Running a branch or a loop body for only some lanes of a `vmap`.

All lanes compute, so the idle ones must be kept from having effects, from spinning in inner loops,
and from adding NaN to gradients.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.ops.index.gather import gather
from xlafront._src.ops.index.index_maps import GatherDimensionNumbers
from xlafront._src.ops.pointwise.elementwise import common_shape, select
from xlafront._src.ops.reduce.reductions import reduce_min
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim, broadcast_to
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.transforms.batch import Axis, Dims, stack_lanes
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.guard import guarded
from xlafront._src.values import dtypes

# `active(mask, x)` returns `x`, and has a derivative only where `mask` holds.
_active_p: Primitive = Primitive(
    "active",
    infer=lambda mask, x: x.update(common_shape("active", [mask, x])),
    expand=lambda mask, x: broadcast_to(x, common_shape("active", [mask.aval, x.aval])),
    partials=[None, lambda t, out, mask, x: select(mask, t, 0)],
    transpose=lambda ct, mask, x: [None, select(mask, ct, 0)],
    elementwise=True,
)


def select_lanes(mask: Any, on_true: Any, on_false: Any, dim: int = 0) -> Any:
    return select(broadcast_in_dim(mask, on_true.shape, [dim]), on_true, on_false)


def needs_stand_in(jaxpr: Jaxpr, axis: Axis, dims: Dims) -> bool:
    """Whether idle lanes must repeat an active one's computation, instead of doing their own.

    They must if `checkify` would take their NaNs and indices for failures. They also must if the
    body reads a differentiable array that all lanes share. The gradient of such an array sums over
    lanes, so masking it afterwards is too late, and masking it beforehand would copy it to every
    lane.
    """
    inputs = zip(jaxpr.in_avals, dims, dce(jaxpr, None)[1], strict=True)
    shares_arrays = any(
        used and dim is None and aval.kind in "fc" and aval.size > 1 for aval, dim, used in inputs
    )
    return axis.size > 0 and (shares_arrays or local.settings.checks_operations)


def _is_safe_to_repeat(jaxpr: Jaxpr) -> bool:
    """Whether a second lane with the same inputs takes the same steps, and nobody can tell."""
    guards = (p for p in jaxpr.primitives if p.guard and not p.passes_guard_on)
    return not (jaxpr.effects or jaxpr.named_axes) and all(p.holds is Holds.LOOP for p in guards)


def _lane_at(x: Any, position: Any, dim: int) -> Any:
    """If the lanes are split over devices, XLA would fetch all of them for a dynamic slice."""
    others = tuple([axis for axis in range(x.ndim) if axis != dim])
    sizes = (*x.shape[:dim], 1, *x.shape[dim + 1 :])
    return gather(x, position, GatherDimensionNumbers(others, (dim,), (dim,)), sizes)


def call_for_lanes(
    axis: Axis, jaxpr: Jaxpr, mask: Any, args: Sequence[Any], dims: Dims
) -> list[Any]:
    """The results of `jaxpr` along axis 0. Those of lanes outside `mask` mean nothing.

    If `needs_stand_in`, one lane at least must be active: the idle ones repeat its computation,
    which is finite wherever the true result is.
    """
    stand_in = needs_stand_in(jaxpr, axis, dims)
    if stand_in:
        positions = select(mask, iota(dtypes.int32, axis.size), axis.size - 1)
        first = reshape(reduce_min(positions, [0]), (1, 1))
        args = [
            x
            if dim is None or x.aval.kind == "r"
            else select_lanes(mask, x, _lane_at(x, first, dim), dim)
            for x, dim in zip(args, dims, strict=True)
        ]
    masked: Callable[[Any, Any], bool] = lambda x, dim: (
        x.aval.kind in "fc" and (dim is not None or (not stand_in and x.aval.size == 1))
    )

    def lane(active: Any, *xs: Any) -> list[Any]:
        pairs = zip(xs, dims, strict=True)
        inputs = [_active_p.bind(active, x) if masked(x, dim) else x for x, dim in pairs]
        if stand_in and _is_safe_to_repeat(jaxpr):  # A guard would skip the idle lanes' loops.
            return Closure(jaxpr)(*inputs)
        return guarded(active, Closure(jaxpr), *inputs)

    return stack_lanes(lane, axis, [mask, *args], [0, *dims])
