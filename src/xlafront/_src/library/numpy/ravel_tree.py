"""A pytree of arrays as one vector."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.creation import full
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import split
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape


@dataclasses.dataclass(frozen=True)
class _Unravel:
    """Compares by value, so that passing it to `jit` as a static argument compiles once."""

    treedef: Any
    shapes: tuple[Shape, ...]
    leaf_dtypes: tuple[DType, ...]
    dtype: DType

    def __call__(self, flat: Any) -> Any:
        x = operand("unravel", flat)
        sizes = [math.prod(shape) for shape in self.shapes]
        if x.shape != (sum(sizes),):
            raise ValueError(f"unravel needs a vector of {sum(sizes)} elements, got {x.aval}.")
        leaves = list(map(reshape, split(x, sizes), self.shapes)) if sizes else []
        if len(set(self.leaf_dtypes)) > 1:
            if x.dtype != self.dtype:
                raise TypeError(f"unravel needs a vector of dtype {self.dtype}, got {x.dtype}.")
            leaves = list(map(convert, leaves, self.leaf_dtypes))
        return self.treedef.unflatten(leaves)


def ravel_pytree(pytree: Any) -> tuple[Array, Callable[[Array], Any]]:
    """The leaves as one vector in their common dtype, and the function that undoes this.

    If all leaves have one dtype, that function accepts and keeps any dtype.
    """
    leaves, treedef = tree.flatten(pytree)
    arrays = [operand("ravel_pytree", x) for x in leaves]
    shapes, leaf_dtypes = tuple(x.shape for x in arrays), tuple(x.dtype for x in arrays)
    if len(set(leaf_dtypes)) > 1:
        # Without its weakness, a Python float beside bfloat16 leaves keeps its precision.
        dtype = dtypes.result_type(*leaf_dtypes)
        arrays = [convert(x, dtype) for x in arrays]
    flat = concatenate(arrays, None) if arrays else full((0,), 0, dtypes.float32)
    return flat, _Unravel(treedef, shapes, leaf_dtypes, flat.dtype)
