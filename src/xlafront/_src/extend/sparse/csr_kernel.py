"""jaxlib's CPU kernel for a CSR matrix times a dense one, which needs no scatter."""

from xlafront._src.api.derivatives.custom_jvp import custom_jvp
from xlafront._src.api.flow.cond import platform_dependent
from xlafront._src.api.staging.composite import composite
from xlafront._src.extend.ffi import ffi_call
from xlafront._src.extend.sparse.entries import read, summed_into
from xlafront._src.library.numpy.creation import ones
from xlafront._src.ops.index.index_maps import as_index
from xlafront._src.ops.pointwise.elementwise import select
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


@custom_jvp
def _product(data: Array, indices: Array, indptr: Array, rhs: Array) -> Array:
    return platform_dependent(data, indices, indptr, rhs, cpu=_native, default=_portable)


_product.defjvps(
    lambda t, _, data, indices, indptr, rhs: _portable(t, indices, indptr, rhs),
    None,
    None,
    lambda t, _, data, indices, indptr, rhs: _portable(data, indices, indptr, t),
)


@composite()
def csr_times_dense(data: Array, indices: Array, indptr: Array, rhs: Array) -> Array:
    """For 32-bit indices, one of `KERNEL_DTYPES`, and a vector or a matrix that is not empty."""
    return _product(data, indices, indptr, rhs)
