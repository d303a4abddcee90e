"""Loops with a fixed pattern: over a grid, and over a polynomial's coefficients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.flow.loops import fori_loop
from xlafront._src.api.flow.scan import scan
from xlafront._src.ops.pointwise.elementwise import add_p, convert, mul_p, operands
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to, filled
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import as_shape

_MOST_TERMS_UNROLLED = 8


def nd_loop(
    grid: Sequence[int],
    body_fun: Callable[..., Any] | None = None,
    init: Any = None,
    *,
    compiler_params: None = None,
) -> Any:
    """Run a function at each point of a grid, in row-major order.

    Args:
        grid: the number of points along each axis.
        body_fun: takes a point's coordinates and then the carry, and returns the next carry. If it
            is left out, the result is a decorator that runs the loop.
        init: the first carry. With None there is no carry, and `body_fun` works on refs.
        compiler_params: must be None. They are for a TPU's pipelines.

    Returns:
        The last carry.

    Example:
        >>> print(xf.lax.nd_loop((2, 3), lambda i, j, total: total + i * j, 0))
        3
    """
    if compiler_params is not None:
        raise NotImplementedError("nd_loop does not support compiler_params.")
    if body_fun is None:
        return functools.partial(nd_loop, grid, init=init)
    sizes = as_shape(grid)

    def from_point(point: tuple[Array, ...], carry: Any) -> Any:
        if len(point) == len(sizes):
            return body_fun(*point) if init is None else body_fun(*point, carry)
        step = lambda i, now: from_point((*point, convert(i, i.dtype)), now)
        return fori_loop(0, sizes[len(point)], step, carry)

    return from_point((), init)


def polynomial(
    x: ArrayLike, coeffs: Sequence[ArrayLike] | ArrayLike, *, unroll: int | None = None
) -> Array:
    """Evaluate a polynomial by Horner's rule.

    Args:
        x: where to evaluate it.
        coeffs: from the constant term upwards. They have the dtype of `x`, and broadcast with it.
        unroll: the most terms to write out, by default 8. A longer polynomial becomes a loop that
            takes so many at each step.

    Returns:
        An array of the shape to which `x` and the coefficients broadcast.

    Example:
        >>> print(xf.lax.polynomial(10, [3, 2, 1]))
        123
    """
    limit = _MOST_TERMS_UNROLLED if unroll is None else unroll
    at, *terms = operands(x, *coeffs)  # type: ignore[misc]
    if not terms:
        return filled(at.aval, 0)
    common = broadcast_shapes(*[term.shape for term in terms])
    start = broadcast_to(terms.pop(), broadcast_shapes(at.shape, common))
    horner = lambda total, term: add_p.bind(mul_p.bind(total, at), term)
    if len(terms) < max(limit, 1):
        return functools.reduce(horner, reversed(terms), start)
    rows = concatenate([expand_dims(broadcast_to(term, common), [0]) for term in terms], 0)
    step = lambda total, term: (horner(total, term), None)
    return scan(step, start, rows, reverse=True, unroll=max(limit, 1))[0]
