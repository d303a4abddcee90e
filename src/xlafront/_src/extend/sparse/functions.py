"""The `bcoo_*` and `bcsr_*` functions. Most are `sparsify` of a function of `lax`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.tracing import eval_shape
from xlafront._src.extend.sparse import ordering, products, shapes
from xlafront._src.extend.sparse.base import Axes, DotAxes
from xlafront._src.extend.sparse.bcoo import BCOO
from xlafront._src.extend.sparse.bcsr import BCSR
from xlafront._src.extend.sparse.entries import extracted, only_where, per_batch, read
from xlafront._src.extend.sparse.transform import run, sparse_operands
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import full, zeros
from xlafront._src.library.numpy.promotion import promote_together
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice
from xlafront._src.ops.index.gather import gather
from xlafront._src.ops.index.index_maps import GatherDimensionNumbers, Mode
from xlafront._src.ops.products.convolution import conv_general_dilated
from xlafront._src.ops.products.dot import dot_general
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import reshape, rev, squeeze, transpose
from xlafront._src.ops.shape.slicing import concatenate, slice as static_slice
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.types import ShapedArray, as_axes, as_shape

Operand = BCOO | ArrayLike


def _on(mat: BCOO, function: Callable[..., Array], *args: object, **kwargs: object) -> BCOO:
    sparse_operands(f"bcoo_{function.__name__}", BCOO, [mat])
    return run(lambda x: function(x, *args, **kwargs), mat)


def _refuse_sharding(sharding: Sharding | None) -> None:
    if sharding is not None:
        raise NotImplementedError("A sparse operation takes no sharding. Place its arrays instead.")


def bcoo_fromdense(
    mat: ArrayLike,
    *,
    nse: int | None = None,
    n_batch: int = 0,
    n_dense: int = 0,
    index_dtype: DTypeLike = np.int32,
) -> BCOO:
    """As `BCOO.fromdense`."""
    return BCOO.fromdense(mat, nse=nse, n_batch=n_batch, n_dense=n_dense, index_dtype=index_dtype)


def bcoo_todense(mat: BCOO) -> Array:
    """As `mat.todense()`."""
    return mat.todense()


def bcoo_sort_indices(mat: BCOO) -> BCOO:
    """As `mat.sort_indices()`."""
    return mat.sort_indices()


def bcoo_sum_duplicates(mat: BCOO, nse: int | None = None) -> BCOO:
    """As `mat.sum_duplicates(nse, remove_zeros=False)`."""
    return mat.sum_duplicates(nse, remove_zeros=False)


def bcoo_eliminate_zeros(mat: BCOO, nse: int | None = None) -> BCOO:
    """As `mat.sum_duplicates(nse)`, which drops the entries that are zero."""
    return mat.sum_duplicates(nse)


def bcoo_update_layout(
    mat: BCOO,
    *,
    n_batch: int | None = None,
    n_dense: int | None = None,
    on_inefficient: str | None = "error",
) -> BCOO:
    """As `mat.update_layout(...)`."""
    return mat.update_layout(n_batch=n_batch, n_dense=n_dense, on_inefficient=on_inefficient)


def bcoo_extract(sparr: BCOO, arr: ArrayLike, *, assume_unique: bool | None = None) -> BCOO:
    """The elements of the dense `arr` at the entries of `sparr`, which has the same shape.

    Of entries with one index only the first gets the element, unless `assume_unique`, which is
    `sparr.unique_indices` by default.
    """
    sparse_operands("bcoo_extract", BCOO, [sparr])
    if (x := asarray(arr)).shape != sparr.shape:
        raise ValueError(f"bcoo_extract needs arrays of one shape, got {sparr} and {x.aval}.")
    data = extracted(sparr._entries(), x)
    if sparr.unique_indices if assume_unique is None else assume_unique:
        return sparr._replace(data=data)

    def is_first(slot: Array) -> Array:
        entry = iota(dtypes.int32, len(slot))
        return read(full(len(slot), len(slot)).at[slot].min(entry, mode="drop"), [slot]) == entry

    firsts = per_batch(is_first, sparr.n_batch, ordering.slots(sparr))
    return sparr._replace(data=only_where(firsts, data))


def _promoted_dot(lhs: Array, rhs: Array, *options: Any) -> Array:
    lhs, rhs = promote_together("dot_general", lhs, rhs)
    return dot_general(lhs, rhs, *options)


def bcoo_dot_general(
    lhs: Operand,
    rhs: Operand,
    *,
    dimension_numbers: DotAxes,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
    out_sharding: Sharding | None = None,
) -> Any:
    """As `lax.dot_general`. The result is a `BCOO` if both operands are, and otherwise dense."""
    _refuse_sharding(out_sharding)
    options = dimension_numbers, precision, preferred_element_type
    return run(lambda x, y: _promoted_dot(x, y, *options), lhs, rhs)


def bcoo_dot_general_sampled(
    A: ArrayLike, B: ArrayLike, indices: ArrayLike, *, dimension_numbers: DotAxes
) -> Array:
    """The data that `lax.dot_general(A, B)` has at a `BCOO`'s `indices`, computed only there."""
    lhs, rhs = promote_together("bcoo_dot_general_sampled", A, B)
    contracted, shared = ((as_shape(left), as_shape(right)) for left, right in dimension_numbers)
    numbers = contracted, shared
    shape = eval_shape(functools.partial(dot_general, dimension_numbers=numbers), lhs, rhs).shape
    *batch, nse, n_sparse = (vectors := asarray(indices)).shape
    blank = zeros((*[1] * len(batch), nse, *shape[len(batch) + n_sparse :]), bool)
    return products.sampled(BCOO((blank, vectors), shape=shape), lhs, rhs, numbers)


def bcoo_multiply_dense(sp_mat: BCOO, v: ArrayLike) -> Array:
    """The data of `sp_mat * v`, for a dense `v` that broadcasts to the shape of `sp_mat`."""
    sparse_operands("bcoo_multiply_dense", BCOO, [sp_mat])
    x = asarray(v)
    if np.broadcast_shapes(x.shape, sp_mat.shape) != sp_mat.shape:
        raise ValueError(f"{x.aval} does not broadcast to the shape of {sp_mat}.")
    return sp_mat.data * extracted(sp_mat._entries(), x)


def bcoo_multiply_sparse(lhs: BCOO, rhs: BCOO) -> BCOO:
    """`lhs * rhs`, element by element."""
    sparse_operands("bcoo_multiply_sparse", BCOO, [lhs, rhs])
    return lhs * rhs


def bcoo_reduce_sum(mat: BCOO, *, axes: Axes) -> BCOO:
    """The sum over `axes`. Entries that then have the same index are not merged."""
    sparse_operands("bcoo_reduce_sum", BCOO, [mat])
    return shapes.summed(mat._entries(), sorted(set(as_axes(axes, mat.ndim))))


def bcoo_squeeze(arr: BCOO, *, dimensions: Axes) -> BCOO:
    """As `lax.squeeze`. The other axes stay of the kinds that they are."""
    eval_shape(lambda x: squeeze(x, dimensions), ShapedArray(arr.shape, arr.dtype))
    return bcoo_reduce_sum(arr, axes=dimensions)


def bcoo_transpose(mat: BCOO, *, permutation: Axes) -> BCOO:
    """As `lax.transpose`."""
    return _on(mat, transpose, permutation)


def bcoo_rev(operand: BCOO, dimensions: Axes) -> BCOO:
    """As `lax.rev`."""
    return _on(operand, rev, dimensions)


def bcoo_reshape(
    mat: BCOO, *, new_sizes: Axes, dimensions: Axes | None = None, sharding: Sharding | None = None
) -> BCOO:
    """As `lax.reshape`."""
    _refuse_sharding(sharding)
    return _on(mat, reshape, new_sizes, dimensions)


def bcoo_broadcast_in_dim(
    mat: BCOO, *, shape: Axes, broadcast_dimensions: Axes, sharding: Sharding | None = None
) -> BCOO:
    """As `lax.broadcast_in_dim`. New leading axes are batch axes, which take no memory."""
    _refuse_sharding(sharding)
    return _on(mat, broadcast_in_dim, shape, broadcast_dimensions)


def bcoo_concatenate(operands: Sequence[BCOO], *, dimension: int) -> BCOO:
    """As `lax.concatenate`."""
    sparse_operands("bcoo_concatenate", BCOO, operands)
    return run(lambda xs: concatenate(xs, dimension), list(operands))


def bcoo_slice(
    mat: BCOO, *, start_indices: Axes, limit_indices: Axes, strides: Axes | None = None
) -> BCOO:
    """As `lax.slice`."""
    return _on(mat, static_slice, start_indices, limit_indices, strides)


def bcoo_dynamic_slice(mat: BCOO, start_indices: Sequence[ArrayLike], slice_sizes: Axes) -> BCOO:
    """As `lax.dynamic_slice`."""
    return _on(mat, dynamic_slice, start_indices, slice_sizes)


def bcoo_gather(
    operand: BCOO,
    start_indices: ArrayLike,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Axes,
    *,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    mode: Mode = None,
    fill_value: int | None = None,
) -> BCOO:
    """As `lax.gather`. The mode "fill" needs `fill_value=0`."""
    hints = {"unique_indices": unique_indices, "indices_are_sorted": indices_are_sorted}
    arguments = start_indices, dimension_numbers, slice_sizes
    return _on(operand, gather, *arguments, mode=mode, fill_value=fill_value, **hints)


def bcoo_conv_general_dilated(
    lhs: Operand,
    rhs: Operand,
    *,
    window_strides: Axes,
    padding: str | Sequence[tuple[int, int]],
    lhs_dilation: Axes | None = None,
    rhs_dilation: Axes | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
    out_sharding: Sharding | None = None,
) -> BCOO:
    """As `lax.conv_general_dilated`, without groups. Either operand may be dense."""
    _refuse_sharding(out_sharding)
    window = window_strides, padding, lhs_dilation, rhs_dilation, dimension_numbers
    rest = feature_group_count, batch_group_count, precision, preferred_element_type
    return run(lambda x, y: conv_general_dilated(x, y, *window, *rest), lhs, rhs)


def bcsr_fromdense(
    mat: ArrayLike,
    *,
    nse: int | None = None,
    n_batch: int = 0,
    n_dense: int = 0,
    index_dtype: DTypeLike = np.int32,
) -> BCSR:
    """As `BCSR.fromdense`."""
    return BCSR.fromdense(mat, nse=nse, n_batch=n_batch, n_dense=n_dense, index_dtype=index_dtype)


def bcsr_todense(mat: BCSR) -> Array:
    """As `mat.todense()`."""
    return mat.todense()


def bcsr_sum_duplicates(mat: BCSR, nse: int | None = None) -> BCSR:
    """As `mat.sum_duplicates(nse, remove_zeros=False)`."""
    return mat.sum_duplicates(nse, remove_zeros=False)


def bcsr_eliminate_zeros(mat: BCSR, nse: int | None = None) -> BCSR:
    """As `mat.sum_duplicates(nse)`, which drops the entries that are zero."""
    return mat.sum_duplicates(nse)


def bcsr_extract(indices: ArrayLike, indptr: ArrayLike, mat: ArrayLike) -> Array:
    """The data that the dense `mat` has at the `indices` and `indptr` of a `BCSR`."""
    x, columns = asarray(mat), asarray(indices)
    blank = zeros(columns.shape + x.shape[columns.ndim + 1 :], bool)
    return extracted(BCSR((blank, columns, indptr), shape=x.shape).to_bcoo(), x)


def bcsr_dot_general(
    lhs: BCSR | ArrayLike,
    rhs: BCSR | ArrayLike,
    *,
    dimension_numbers: DotAxes,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
    out_sharding: Sharding | None = None,
) -> Any:
    """As `lax.dot_general`. The result is sparse if both operands are, and otherwise dense."""
    _refuse_sharding(out_sharding)
    options = dimension_numbers, precision, preferred_element_type
    return run(lambda x, y: _promoted_dot(x, y, *options), lhs, rhs)


def bcsr_broadcast_in_dim(
    mat: BCSR, *, shape: Axes, broadcast_dimensions: Axes, sharding: Sharding | None = None
) -> BCSR:
    """As `lax.broadcast_in_dim`, for a result with two sparse axes."""
    _refuse_sharding(sharding)
    return BCSR.from_bcoo(_on(mat.to_bcoo(), broadcast_in_dim, shape, broadcast_dimensions))


def bcsr_concatenate(operands: Sequence[BCSR], *, dimension: int) -> BCSR:
    """As `lax.concatenate`, along a batch axis or a sparse one."""
    sparse_operands("bcsr_concatenate", BCSR, operands)
    return BCSR.from_bcoo(bcoo_concatenate([x.to_bcoo() for x in operands], dimension=dimension))
