"""The inner loop of a product with a dense array, and its derivatives.

Each entry reads a slice of `rhs` at its `sources`, scales it, and adds it to the result at its
`targets`. Left to itself, reverse mode would keep all those slices. The rules here keep none.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.flow import loops
from xlafront._src.api.flow.cond import platform_dependent
from xlafront._src.api.staging.composite import composite
from xlafront._src.api.vmap import vmap
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.control.custom_rule import bind_custom
from xlafront._src.core.primitive import Primitive, Zero, is_undefined_primal
from xlafront._src.core.stage import stage
from xlafront._src.core.tiling_rules import whole
from xlafront._src.extend.ffi import ffi_call
from xlafront._src.extend.sparse.entries import read, summed_into
from xlafront._src.library.numpy.creation import ones
from xlafront._src.ops.index.index_maps import as_index
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.optimize.scatters import CHUNK_BYTES, FEWEST_CHUNKS
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import Shape, ShapedArray

CSR_DTYPES = ("int32", "int64", "float32", "float64", "complex64", "complex128")
Columns = Sequence[Array]


def _scaled_sum(data: Array, rhs: Array, sources: Columns, targets: Columns, shape: Shape) -> Array:
    """As an elementwise product, it is done in chunks by `optimize/scatters.py`."""
    slices = read(rhs, sources)
    return summed_into(shape, targets, data.reshape(len(data), *(1,) * (slices.ndim - 1)) * slices)


def _inner_products(x: Array, sources: Columns, y: Array, targets: Columns) -> Array:
    """For each entry, that of its two slices. On a CPU, a chunk of them stays in the cache."""

    def of_entry(at: tuple[Columns, Columns]) -> Array:
        return (read(x, at[0]) * read(y, at[1])).sum(dtype=x.dtype)

    at_once = lambda: vmap(of_entry)((sources, targets))
    count = CHUNK_BYTES // max(x.dtype.itemsize * math.prod(x.shape[len(sources) :]), 1)
    if not 0 < FEWEST_CHUNKS * count <= len(sources[0]):
        return at_once()
    in_chunks = lambda: loops.map(of_entry, (sources, targets), batch_size=count)
    return platform_dependent(cpu=in_chunks, default=at_once)


def _bilinear(
    compute: Callable[..., Array], places: Callable[..., tuple[Columns, Columns]], *operands: Array
) -> Array:
    """`compute(data, rhs, *indices)`, whose sources and targets are `places(*indices)`."""
    again = functools.partial(_bilinear, compute, places)

    def jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Array], list[Array]]:
        changed = [i for i in range(2) if type(tangents[i]) is not Zero]
        terms = [again(*primals[:i], tangents[i], *primals[i + 1 :]) for i in changed]
        return [again(*primals)], [functools.reduce(operator.add, terms)]

    def transpose(cotangents: Sequence[Any], operands: Sequence[Any]) -> list[Array | None]:
        ct, (data, rhs, *indices) = instantiate(cotangents[0]), operands
        (sources, targets), rest = places(*indices), [None] * len(indices)
        if is_undefined_primal(data):
            return [_inner_products(rhs, sources, ct, targets), None, *rest]
        return [None, scaled_sum(data, ct, targets, sources, rhs.aval.shape), *rest]

    body = stage(lambda *xs: [compute(*xs)], [x.aval for x in operands])
    return bind_custom(body, jvp, operands, [], "sparse_product", transpose)[0]


def scaled_sum(data: Array, rhs: Array, sources: Columns, targets: Columns, shape: Shape) -> Array:
    """The product, for a vector of `data` and a result of that `shape`."""
    if not (sources and targets and rhs.ndim > len(sources)):
        return _scaled_sum(data, rhs, sources, targets, shape)
    places = lambda *columns, count=len(sources): (columns[:count], columns[count:])
    compute = lambda data, rhs, *columns: _scaled_sum(data, rhs, *places(*columns), shape)
    return _bilinear(compute, places, data, rhs, *sources, *targets)


def rows_of(nse: int, indptr: Array) -> Array:
    """The row of each entry. Those from `indptr[-1]` on get the number of rows, as padding does."""
    ends = indptr[1:]
    return summed_into((nse,), [ends], ones(len(ends), indptr.dtype)).cumsum(dtype=indptr.dtype)


def _csr_places(indices: Array, indptr: Array) -> tuple[Columns, Columns]:
    return [indices], [rows_of(len(indices), indptr)]


def _csr_type(
    data: ShapedArray, rhs: ShapedArray, indices: ShapedArray, indptr: ShapedArray
) -> ShapedArray:
    return ShapedArray((indptr.shape[0] - 1, *rhs.shape[1:]), rhs.dtype)


def _csr_by_entries(data: Array, rhs: Array, indices: Array, indptr: Array) -> Array:
    out = _csr_type(data.aval, rhs.aval, indices.aval, indptr.aval)
    result = _scaled_sum(data, rhs, *_csr_places(indices, indptr), out.shape)
    return convert(result, out.dtype)


def _csr_by_kernel(data: Array, rhs: Array, indices: Array, indptr: Array) -> Array:
    """jaxlib's kernel checks no index. Those out of range are sent to a new row of zeros."""
    xla.load_sparse_kernels()
    columns = as_index(indices, dtypes.int32, len(rhs))
    columns = select((columns < 0) | (columns > len(rhs)), len(rhs), columns)
    padded = pad(rhs, scalar_like(rhs, 0), [(0, 1, 0), (0, 0, 0)])
    out = _csr_type(data.aval, rhs.aval, indices.aval, indptr.aval)
    kernel = ffi_call("cpu_csr_sparse_dense_ffi", out)
    return kernel(data, indptr.clip(0, len(data)), columns, padded)


def _lower_csr(ctx: Emitter, out: ShapedArray, *operands: Value) -> Value:
    """Another release of jaxlib need not have the kernel, so an export does without it."""
    has_kernel = ctx.platform == "cpu" and not ctx.module.target.is_portable
    return ctx.call(_csr_by_kernel if has_kernel else _csr_by_entries, *operands)


_csr_product_p = Primitive(
    "csr_product", infer=_csr_type, tiling=whole, lower=_lower_csr, expand=_csr_by_entries
)


def _csr_product(data: Array, rhs: Array, indices: Array, indptr: Array) -> Array:
    if math.prod(rhs.shape[1:]) == 1:
        # For one column the kernel uses one thread, and spends longer on each entry than finding
        # its row and scattering it take. The price is 8 more bytes of scratch for each.
        return _csr_by_entries(data, rhs, indices, indptr)
    return _csr_product_p.bind(data, rhs, indices, indptr)


@composite()
def csr_times_dense(data: Array, rhs: Array, indices: Array, indptr: Array) -> Array:
    """For 32-bit indices, one of `CSR_DTYPES`, and a vector or a matrix that is not empty."""
    return _bilinear(_csr_product, _csr_places, data, rhs, indices, indptr)
