"""jaxlib's CPU kernel for a CSR matrix times a dense one, which needs no scatter."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from xlafront._src.api.derivatives.autodiff import linear_transpose
from xlafront._src.api.flow.cond import platform_dependent
from xlafront._src.api.staging.composite import composite
from xlafront._src.control.custom_rule import bind_custom
from xlafront._src.core.primitive import Zero, is_undefined_primal
from xlafront._src.core.stage import stage
from xlafront._src.extend.ffi import ffi_call
from xlafront._src.extend.sparse.entries import read, summed_into
from xlafront._src.library.numpy.creation import ones
from xlafront._src.ops.index.index_maps import as_index
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import ShapedArray

KERNEL_DTYPES = ("int32", "int64", "float32", "float64", "complex64", "complex128")


def rows_of(nse: int, indptr: Array) -> Array:
    """The row of each entry. Those from `indptr[-1]` on get the number of rows, as padding does."""
    ends = indptr[1:]
    return summed_into((nse,), [ends], ones(len(ends), indptr.dtype)).cumsum(dtype=indptr.dtype)


def _portable(data: Array, indices: Array, indptr: Array, rhs: Array) -> Array:
    terms = data.reshape(len(data), *(1,) * (rhs.ndim - 1)) * read(rhs, [indices])
    return summed_into((len(indptr) - 1, *rhs.shape[1:]), [rows_of(len(data), indptr)], terms)


def _native(data: Array, indices: Array, indptr: Array, rhs: Array) -> Array:
    """The kernel checks no index. Those out of range read a row of zeros that is added to `rhs`."""
    xla.load_sparse_kernels()
    width = len(rhs)
    indices = as_index(indices, dtypes.int32, width)
    indices = select((indices < 0) | (indices > width), width, indices)
    rhs = pad(rhs, scalar_like(rhs, 0), [(0, 1, 0)] + [(0, 0, 0)] * (rhs.ndim - 1))
    out = ShapedArray((len(indptr) - 1, *rhs.shape[1:]), rhs.dtype)
    return ffi_call("cpu_csr_sparse_dense_ffi", out)(data, indptr.clip(0, len(data)), indices, rhs)


def _product(*operands: Array) -> Array:
    """The kernel has no rules of its own. It is linear in the data, and in `rhs`."""
    body = lambda *xs: [platform_dependent(*xs, cpu=_native, default=_portable)]
    closure = stage(body, [x.aval for x in operands])
    return bind_custom(closure, _jvp, operands, [], "csr_times_dense", _transpose)[0]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Array], list[Array]]:
    changed = [i for i, tangent in enumerate(tangents) if type(tangent) is not Zero]
    terms = [_product(*primals[:i], tangents[i], *primals[i + 1 :]) for i in changed]
    return [_product(*primals)], [functools.reduce(operator.add, terms)]


def _transpose(cotangents: Sequence[Any], operands: Sequence[Any]) -> list[Array | None]:
    (position,) = [i for i, x in enumerate(operands) if is_undefined_primal(x)]
    linear = lambda x: _portable(*operands[:position], x, *operands[position + 1 :])
    (result,) = linear_transpose(linear, operands[position].aval)(instantiate(cotangents[0]))
    return [result if i == position else None for i in range(len(operands))]


@composite()
def csr_times_dense(data: Array, indices: Array, indptr: Array, rhs: Array) -> Array:
    """For 32-bit indices, one of `KERNEL_DTYPES`, and a vector or a matrix that is not empty."""
    return _product(data, indices, indptr, rhs)
