"""Arrays made from nothing but a shape."""

from typing import Any

import numpy as np

from xlafront._src.core.primitive import Primitive
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import Shape, ShapedArray, as_axis, as_shape


def _iota_type(*, dtype: DType, shape: Shape, dimension: int) -> ShapedArray:
    if dtypes.KINDS[dtype] not in "iufc":
        raise TypeError(f"iota does not accept dtype {dtype}.")
    return ShapedArray(shape, dtype)


def _iota_numpy(*, dtype: DType, shape: Shape, dimension: int) -> np.ndarray:
    counts = np.arange(shape[dimension]).astype(dtype)
    return np.broadcast_to(counts.reshape(-1, *[1] * (len(shape) - dimension - 1)), shape)


iota_p = Primitive(
    "iota",
    infer=_iota_type,
    numpy=_iota_numpy,
    lower=lambda ctx, out, *, dimension, **_: ctx.emit(
        f"stablehlo.iota dim = {dimension} : {out.mlir}", out
    ),
)


def broadcasted_iota(dtype: DTypeLike, shape: Any, dimension: int) -> Array:
    """An array whose elements are their own index along one axis."""
    shape = as_shape(shape)
    return iota_p.bind(
        dtype=dtypes.canonicalize_dtype(dtype),
        shape=shape,
        dimension=as_axis(dimension, len(shape)),
    )


def iota(dtype: DTypeLike, size: int) -> Array:
    """The numbers from 0 to `size - 1`."""
    return broadcasted_iota(dtype, (size,), 0)
