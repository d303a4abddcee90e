"""The products of `numpy.linalg`: mostly stricter forms of NumPy's own functions."""

import functools
from collections.abc import Sequence
from typing import Any

from xlafront._src.library.numpy import diagonals, products
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import checks_as
from xlafront._src.values.sizes.dims import typical
from xlafront._src.values.types import as_axis


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of three components."""
    x1, x2 = operand("cross", x1), operand("cross", x2)
    if any(x.shape[as_axis(axis, x.ndim)] != 3 for x in (x1, x2)):
        raise ValueError(f"linalg.cross needs size 3 along axis {axis}: {x1.shape}, {x2.shape}.")
    return products.cross(x1, x2, axis=axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The outer product of two vectors."""
    x1, x2 = operand("outer", x1), operand("outer", x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"linalg.outer takes vectors, got shapes {x1.shape} and {x2.shape}.")
    return products.outer(x1, x2)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of the last two axes."""
    return diagonals.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    """The sum of a diagonal of the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


def matmul(
    x1: ArrayLike, x2: ArrayLike, /, *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """The matrix product."""
    return products.matmul(
        x1, x2, precision=precision, preferred_element_type=preferred_element_type
    )


def tensordot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    axes: Any = 2,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: Any = None,
) -> Array:
    """The product summed over pairs of axes."""
    options = {"precision": precision, "preferred_element_type": preferred_element_type}
    return products.tensordot(x1, x2, axes, **options, out_sharding=out_sharding)


@checks_as("matmul")
def multi_dot(arrays: Sequence[ArrayLike], *, precision: Any = None) -> Array:
    """A chain of matrix products, in the cheapest order. Its ends may be vectors."""
    factors = [operand("multi_dot", x) for x in arrays]
    if len(factors) < 2:
        raise ValueError(f"multi_dot needs at least two arrays, got {len(factors)}.")
    if any(x.ndim != 2 for x in factors[1:-1]) or {factors[0].ndim, factors[-1].ndim} - {1, 2}:
        shapes = ", ".join(str(x.shape) for x in factors)
        raise ValueError(f"multi_dot takes matrices, or vectors at the ends; got {shapes}.")
    sizes = [factors[0].shape[0] if factors[0].ndim == 2 else 1] + [x.shape[0] for x in factors[1:]]
    sizes.append(factors[-1].shape[1] if factors[-1].ndim == 2 else 1)
    sizes = list(map(typical, sizes))

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The least cost of a part of the chain, and where to cut it."""
        outer_size = sizes[start] * sizes[stop]
        cost = lambda cut: best(start, cut)[0] + best(cut, stop)[0] + outer_size * sizes[cut]
        return min(((cost(cut), cut) for cut in range(start + 1, stop)), default=(0, start))

    def product(start: int, stop: int) -> Array:
        if stop - start == 1:
            return factors[start]
        cut = best(start, stop)[1]
        return products.matmul(product(start, cut), product(cut, stop), precision=precision)

    return product(0, len(factors))
