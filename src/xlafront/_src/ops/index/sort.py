"""Sorting, and finding the largest elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Zero
from xlafront._src.core.tiling_rules import claims
from xlafront._src.ops.index.gather import gather_along
from xlafront._src.ops.index.host_sort import sort_numpy
from xlafront._src.ops.index.index_maps import index_dtype
from xlafront._src.ops.index.ordering import emit_sort
from xlafront._src.ops.pointwise.narrow import unpacked
from xlafront._src.ops.shape.broadcasting import batch_all_first
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.ops.shape.shapes import Batched, move_axis
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import as_size, surely_at_least
from xlafront._src.values.types import ShapedArray, as_axis, tangent_type


@overload
def sort(
    operand: ArrayLike, dimension: int = -1, is_stable: bool = True, num_keys: int = 1
) -> Array: ...
@overload
def sort(
    operand: Sequence[ArrayLike], dimension: int = -1, is_stable: bool = True, num_keys: int = 1
) -> tuple[Array, ...]: ...
def sort(operand: Any, dimension: int = -1, is_stable: bool = True, num_keys: int = 1) -> Any:
    """Sort in ascending order along an axis. NaN comes last.

    Args:
        operand: an array, or a sequence of arrays of one shape, which are all reordered alike.
        dimension: the axis to sort along.
        is_stable: keep equal elements in their order.
        num_keys: how many of the arrays are compared. Each breaks the ties of those before it.

    Returns:
        The sorted array, or a tuple of them for a sequence.

    Example:
        >>> print(*xf.lax.sort((xnp.array([3, 1, 2]), xnp.array([7, 8, 9]))))
        [1 2 3] [8 9 7]
    """
    many = isinstance(operand, Sequence)
    arrays = [as_array(x) for x in (operand if many else [operand])]
    if not arrays:
        raise TypeError("sort needs at least one operand.")
    results = sort_p.bind(
        *arrays,
        dimension=as_axis(dimension, arrays[0].ndim),
        is_stable=bool(is_stable),
        num_keys=operator.index(num_keys),
    )
    return tuple(results) if many else results[0]


def sort_key_val(
    keys: ArrayLike, values: ArrayLike, dimension: int = -1, is_stable: bool = True
) -> tuple[Array, Array]:
    """Sort `keys`, and move `values` with them.

    Args:
        keys, values: arrays of one shape.
        dimension, is_stable: as for `sort`.

    Returns:
        The pair of reordered arrays.
    """
    keys, values = sort((keys, values), dimension, is_stable)
    return keys, values


def _sort_type(*avals: ShapedArray, num_keys: int, **_: Any) -> list[ShapedArray]:
    if any(aval.shape != avals[0].shape for aval in avals):
        raise TypeError(f"sort needs operands of one shape, got {', '.join(map(str, avals))}.")
    if not 1 <= num_keys <= len(avals):
        raise ValueError(f"sort: num_keys must be between 1 and {len(avals)}, got {num_keys}.")
    for key in avals[:num_keys]:
        if key.kind not in "biufc":
            raise TypeError(f"sort cannot order dtype {key.dtype}.")
    return list(avals)


def _lower_sort(
    ctx: Emitter, outs: Any, *operands: Value, dimension: int, is_stable: bool, num_keys: int
) -> list[Value]:
    if not outs[0].size:
        return list(operands)
    return emit_sort(ctx, operands, dimension, is_stable, num_keys)


def _selected(tangent: Any, like: Array, order: Array, axis: int) -> Any:
    if type(tangent) is Zero or not like.size:
        return Zero(tangent_type(like.aval))
    return gather_along(tangent, order, axis, unique_indices=True)


def _jvp_sort(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    shape, axis = primals[0].shape, params["dimension"]
    positions = iota_p.bind(dtype=index_dtype(shape), shape=shape, dimension=axis)
    *outs, order = sort_p.bind(*primals, positions, **params | {"is_stable": True})
    return outs, [_selected(t, out, order, axis) for t, out in zip(tangents, outs, strict=True)]


sort_p: Primitive = Primitive(
    "sort",
    infer=_sort_type,
    multiple_results=True,
    numpy=sort_numpy,
    numpy_limit=math.inf,
    lower=unpacked(_lower_sort),
    jvp=_jvp_sort,
    batch=lambda args, axes, *, dimension, **params: (
        sort_p.bind(*batch_all_first(args, axes), dimension=dimension + 1, **params),
        [0] * len(args),
    ),
)


def top_k(operand: ArrayLike, k: int, *, axis: int = -1, is_stable: bool = True) -> list[Array]:
    """The `k` largest elements along an axis, largest first, and their positions.

    Floats are in IEEE's total order, so a NaN is the largest or the smallest according to its sign.

    Args:
        operand: an array with at least one axis.
        k: how many to take, known while tracing.
        axis: the axis to search.
        is_stable: has no effect, as ties always go to the lower position.

    Returns:
        `[values, positions]`, both of size `k` along `axis`.

    Example:
        >>> print(*xf.lax.top_k(xnp.array([5, 9, 1, 7]), 2))
        [9 7] [1 3]
    """
    x = as_array(operand)
    if not x.ndim:
        raise TypeError("top_k needs an operand with at least one axis.")
    axis, last = as_axis(axis, x.ndim), x.ndim - 1
    results = top_k_p.bind(move_axis(x, axis, last), k=as_size(k))
    return [move_axis(result, last, axis) for result in results]


def _top_k_type(x: ShapedArray, *, k: int) -> list[ShapedArray]:
    if x.kind not in "biuf":
        raise ValueError(f"top_k does not accept dtype {x.dtype}.")
    if not 0 <= k <= x.shape[-1] or surely_at_least(x.shape[-1], 2**31):
        raise ValueError(f"top_k needs 0 <= k <= size < 2**31, got k={k} and size {x.shape[-1]}.")
    shape = replaced(x.shape, x.ndim - 1, k)
    return [x.update(shape), ShapedArray(shape, dtypes.int32)]


def _top_k_numpy(x: np.ndarray, *, k: int) -> list[np.ndarray]:
    key = x
    if dtypes.KINDS[x.dtype] == "f":
        bits = x.view(f"i{x.itemsize}")
        key = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    order = np.argsort(~key, kind="stable")[..., :k]
    return [np.take_along_axis(x, order, -1), order]


def _lower_top_k(ctx: Emitter, outs: Sequence[ShapedArray], x: Value, *, k: int) -> list[Value]:
    if not outs[0].size:
        return [ctx.constant(0, out) for out in outs]
    return ctx.sized_op("chlo.top_k", [x], list(outs), {"k": k})


def _jvp_top_k(primals: Sequence[Array], tangents: Sequence[Any], *, k: int) -> Any:
    values, order = top_k_p.bind(*primals, k=k)
    tangent = _selected(tangents[0], values, order, order.ndim - 1)
    return [values, order], [tangent, Zero(tangent_type(order.aval))]


def _batch_top_k(args: Sequence[Array], axes: Sequence[int], *, k: int) -> Batched:
    return top_k_p.bind(move_axis(args[0], axes[0], 0), k=k), [0, 0]


top_k_p: Primitive = Primitive(
    "top_k",
    infer=_top_k_type,
    tiling=lambda out, x, *, k: claims(x, range(x.ndim - 1)),
    multiple_results=True,
    numpy=_top_k_numpy,
    lower=unpacked(_lower_top_k),
    jvp=_jvp_top_k,
    batch=_batch_top_k,
)


def approx_max_k(
    operand: ArrayLike,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> list[Array]:
    """The `k` largest elements, largest first, and their positions. It is exact, like `top_k`.

    Args:
        operand: an array with at least one axis.
        k: how many to take, known while tracing.
        reduction_dimension: the axis to search.
        recall_target: in (0, 1]. An exact result meets every target.
        reduction_input_size_override, aggregate_to_topk: have no effect.

    Returns:
        `[values, positions]`, both always of size `k` along that axis.
    """
    if not 0 < recall_target <= 1:
        raise ValueError(f"recall_target must be in (0, 1], got {recall_target}.")
    return top_k(operand, k, axis=reduction_dimension)


def approx_min_k(
    operand: ArrayLike,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> list[Array]:
    """The `k` smallest elements, smallest first, and their positions. It is exact.

    Args:
        operand, k, reduction_dimension, recall_target: as for `approx_max_k`.
        reduction_input_size_override, aggregate_to_topk: have no effect.

    Returns:
        `[values, positions]`, both always of size `k` along that axis.
    """
    x = as_array(operand)
    flip = operator.invert if x.aval.kind in "biu" else operator.neg
    values, positions = approx_max_k(flip(x), k, reduction_dimension, recall_target)
    return [flip(values), positions]
