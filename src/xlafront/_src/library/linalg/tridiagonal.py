"""Tridiagonal systems."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.flow.scan import scan
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Zero, is_undefined_primal
from xlafront._src.library.linalg.matrices import as_column
from xlafront._src.library.linalg.routine import (
    OneResult,
    host_lapack,
    kernel,
    nan_unless,
    on_xla,
    routine,
    succeeded,
)
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.ops.pointwise.elementwise import add_tangents, convert, select
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.sizes.dims import surely_at_least
from xlafront._src.values.types import ShapedArray

_FEWEST_CUSPARSE_ROWS = 3


def tridiagonal_solve(
    dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike, *, perturb_singular: bool = False
) -> Array:
    """Solve a tridiagonal system.

    Args:
        dl, d, du: of shape (..., n). Row `i` of the matrix holds `dl[i], d[i], du[i]` around the
            diagonal, so `dl[0]` and `du[-1]` lie outside it.
        b: the right-hand sides, of shape (..., n, k).
        perturb_singular: move tiny pivots away from zero.

    Returns:
        The solutions, an array like `b`.
    """
    arrays = map(as_array, (dl, d, du, b))
    return tridiagonal_solve_p.bind(*arrays, perturb_singular=bool(perturb_singular))[0]


def _results(*avals: ShapedArray, perturb_singular: bool) -> list[OneResult]:
    if len({x.shape[0] for x in avals}) > 1:
        shapes = ", ".join(str(x.shape) for x in avals)
        raise TypeError(f"tridiagonal_solve takes shapes (n,), (n,), (n,), (n, k), got {shapes}.")
    return [(avals[3].shape, avals[3].dtype)]


def _numpy(*arrays: np.ndarray, perturb_singular: bool) -> Sequence[np.ndarray]:
    dl, d, du, b = arrays
    if perturb_singular:
        return on_xla(tridiagonal_solve_p, arrays, {"perturb_singular": True})
    if len(d) == 1:
        return succeeded(b / d, d[0] == 0)
    return succeeded(*host_lapack("gtsv", d)(dl[1:], d, du[:-1], b))[-1:]


def _shifted(x: Array, by: int, axis: int) -> Array:
    """Move the elements toward higher indices, with zeros coming in."""
    padding = [(by, -by, 0) if i == axis % x.ndim else (0, 0, 0) for i in range(x.ndim)]
    return pad(x, scalar_like(x, 0), padding)


def _eliminate(dl: Array, d: Array, du: Array, b: Array, *, perturb_singular: bool) -> list[Array]:
    """Gaussian elimination with row pivoting. A row is its three entries and its right side."""

    def forward(held: Any, row: Any) -> Any:
        swap = abs(row[0]) > abs(held[0])
        pivot = [select(swap, x, y) for x, y in zip(row, held, strict=True)]
        other = [select(swap, y, x) for x, y in zip(row, held, strict=True)]
        factor = other[0] / select(pivot[0] == 0, 1, pivot[0])
        first, second, rhs = (x - factor * y for x, y in zip(other[1:], pivot[1:], strict=True))
        return [first, second, zeros_like(first), rhs], pivot

    def backward(known: Any, row: Any) -> Any:
        x = (row[3] - row[1] * known[0] - row[2] * known[1]) / row[0]
        return (x, known[0]), x

    axis = d.ndim - 1
    dl, d, du, b = (move_axis(x, axis, 0) for x in (*map(as_column, (dl, d, du)), b))
    du = du.at[-1].set(0)
    # After the shift, a last row of zeros pushes out the row that is still held.
    rows = [_shifted(x, -1, 0) for x in (dl, d, du, b)]
    _, (pivots, *rest) = scan(forward, [d[0], du[0], zeros_like(d[0]), b[0]], rows)
    if perturb_singular:
        largest = maximum(abs(pivots), maximum(abs(rest[0]), abs(rest[1]))).max(0)
        least = select(largest == 0, 1, largest) * float(dtypes.finfo(d.dtype).eps)
        nudged = convert(select(pivots.real < 0, -least, least), d.dtype)
        pivots = select(abs(pivots) < least, nudged, pivots)
    _, x = scan(backward, (zeros_like(b[0]),) * 2, [pivots, *rest], reverse=True)
    return [nan_unless((pivots != 0).all((0, -1)), move_axis(x, 0, axis))]


def _without_corners(dl: Array, du: Array) -> list[Array]:
    """cuSPARSE needs zeros in the two entries that lie outside the matrix."""
    row = broadcasted_iota(dtypes.int32, dl.shape, dl.ndim - 1)
    return [select(row == 0, 0, dl), select(row == dl.shape[-1] - 1, 0, du)]


def _lower(ctx: Emitter, out: list[ShapedArray], *args: Value, perturb_singular: bool) -> Any:
    (dl, d, du, b), rank = args, out[0].ndim - 2
    if ctx.platform == "cpu" and not perturb_singular:
        avals = [x.aval for x in args]
        found = kernel(ctx, "gtsv", args, avals, overwrites=range(4), status=True, batch_rank=rank)
        return found[3:]
    if (
        ctx.platform == "gpu"
        and not perturb_singular
        and surely_at_least(d.aval.shape[-1], _FEWEST_CUSPARSE_ROWS)
    ):
        dl, du = ctx.call(_without_corners, dl, du)
        return kernel(ctx, "gtsv2", [dl, d, du, b], out, overwrites=[3], batch_rank=rank)
    return ctx.call(_eliminate, *args, perturb_singular=perturb_singular)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: bool) -> Any:
    (x,) = tridiagonal_solve_p.bind(*primals, **params)
    rhs = tangents[3]
    for band, shift in zip(tangents[:3], (1, 0, -1), strict=True):
        if type(band) is not Zero and x.size:
            rhs = add_tangents(rhs, as_column(band) * _shifted(-x, shift, -2))
    return [x], tridiagonal_solve_p.bind(*primals[:3], instantiate(rhs), **params)


def _transpose(cts: Sequence[Array], dl: Any, d: Any, du: Any, b: Any, **params: bool) -> Any:
    if any(map(is_undefined_primal, (dl, d, du))):
        raise TypeError("Cannot transpose tridiagonal_solve in its matrix: it is not linear.")
    bands = _shifted(du, 1, -1), d, _shifted(dl, -1, -1)
    return [None, None, None, *tridiagonal_solve_p.bind(*bands, cts[0], **params)]


tridiagonal_solve_p: Primitive = routine(
    "tridiagonal_solve",
    (1, 1, 1, 2),
    _results,
    _numpy,
    dict.fromkeys(["cpu", "gpu", "tpu"], _lower),
    jvp=_jvp,
    transpose=_transpose,
    slicewise=lambda *avals, **_: (1, [*range(avals[3].ndim - 2), avals[3].ndim - 1]),
)
