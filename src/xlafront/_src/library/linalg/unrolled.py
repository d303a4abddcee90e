"""Tiny matrices on CPU, in long batches or in long loops.

LAPACK takes them one call at a time. Written out entry by entry, the same algorithms are
elementwise over the batch, so XLA vectorizes them; and a small loop with no call in it becomes one
kernel.
"""

import math
from collections.abc import Sequence

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.library.linalg.matrices import transposed
from xlafront._src.library.linalg.routine import nan_unless
from xlafront._src.library.numpy.joining import stack
from xlafront._src.library.numpy.transcendental import sqrt
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.creation import full
from xlafront._src.optimize.cpu.pieces import across_batch
from xlafront._src.optimize.cpu.variants import Function, Variant, lower_variant
from xlafront._src.optimize.targets import is_rewritten
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

Entries = list[list[Array]]

# Measured in CPU time on the oldest and the newest jaxlib. Batches of 512 only break even. For
# larger matrices the gain falls to a factor of two or less, and compilation nears a second.
_FEWEST_MATRICES = 2048  # In a batch; or in a loop, where each counts for `_PER_CALL` more.
_PER_CALL, _SAVED_PER_MATRIX = 32, 1e-7
_LARGEST_CHOLESKY = 4
_LARGEST_LU = 3
_LARGEST_SOLVE = 6
_MOST_SOLVE_STEPS = 64


def _lower(
    ctx: Emitter, function: Function, outs: Sequence[ShapedArray], *args: Value, **params: bool
) -> list[Value] | None:
    """The price is the entries that XLA stores on the way, which LAPACK overwrites in place."""
    x, steps = args[-1].aval, math.prod(loop.steps for loop in ctx.loops)
    matrices = math.prod(x.shape[:-2]) + (_PER_CALL if steps > 1 else 0)
    if not is_rewritten(ctx.platform) or x.kind != "f" or matrices * steps < _FEWEST_MATRICES:
        return None
    price = 2 * sum(aval.nbytes for aval in (*outs, *[x.aval for x in args]))
    # A loop would need a row-major copy of all that LAPACK has given it.
    batch = () if ctx.module.has_other_layouts else range(x.ndim - 2)
    divisions = across_batch(x.shape, batch, len(args))
    return lower_variant(
        ctx,
        Variant(function, price, _SAVED_PER_MATRIX * matrices, divisions, [len(args) - 1]),
        outs,
        args,
        **params,
    )


def lower_cholesky(ctx: Emitter, outs: Sequence[ShapedArray], x: Value) -> list[Value] | None:
    if ctx.module.target.is_portable or x.aval.shape[-1] > _LARGEST_CHOLESKY:
        return None
    return _lower(ctx, _cholesky, outs, x)


def lower_lu(ctx: Emitter, outs: Sequence[ShapedArray], x: Value) -> list[Value] | None:
    """The packed factors and the pivots."""
    rows, columns = x.aval.shape[-2:]
    if ctx.module.target.is_portable or not rows == columns <= _LARGEST_LU:
        return None
    return _lower(ctx, _lu, outs, x)


def lower_solve(
    ctx: Emitter, outs: Sequence[ShapedArray], a: Value, b: Value, **params: bool
) -> list[Value] | None:
    if ctx.module.target.is_portable:
        return None
    sizes = b.aval.shape[-2:]
    if max(sizes) > _LARGEST_SOLVE or a.aval.shape[-1] * math.prod(sizes) > _MOST_SOLVE_STEPS:
        return None
    return _lower(ctx, _triangular_solve, outs, a, b, **params)


def entries_of(x: Array) -> Entries:
    return [[x[..., i, j] for j in range(x.shape[-1])] for i in range(x.shape[-2])]


def _matrix(entries: Entries) -> Array:
    # XLA fuses only concatenations of few operands, so the rows are stacked first.
    return stack([stack(row, -1) for row in entries], -2)


def _cholesky(x: Array) -> list[Array]:
    l, n = entries_of(x), x.shape[-1]
    for j in range(n):
        l[j][j] = sqrt(l[j][j])
        for i in range(j + 1, n):
            l[i][j] = l[i][j] / l[j][j]
            for k in range(j + 1, i + 1):
                l[i][k] = l[i][k] - l[i][j] * l[k][j]
    # A pivot that is not positive makes every later one NaN or negative.
    return [nan_unless(l[-1][-1] > 0, _matrix(l))]


def _lu(x: Array) -> list[Array]:
    a = entries_of(x)
    pivots = eliminate(a)
    return [_matrix(a), stack(pivots, -1)]


def eliminate(a: Entries) -> list[Array]:
    """Overwrite `a` with its packed LU factors, and return the row that each step pivoted on."""
    n, pivots = len(a), []
    for j in range(n):
        pivot, largest = full(a[j][j].shape, j, dtypes.int32), abs(a[j][j])
        for i in range(j + 1, n):
            larger = abs(a[i][j]) > largest
            pivot, largest = select(larger, i, pivot), select(larger, abs(a[i][j]), largest)
        pivots.append(pivot)
        displaced = a[j]
        for i in range(j + 1, n):
            chosen = pivot == i
            a[j] = [select(chosen, p, q) for p, q in zip(a[i], a[j], strict=True)]
            a[i] = [select(chosen, p, q) for p, q in zip(displaced, a[i], strict=True)]
        divisor = select(a[j][j] == 0, 1, a[j][j])
        for i in range(j + 1, n):
            a[i][j] = a[i][j] / divisor
            for k in range(j + 1, n):
                a[i][k] = a[i][k] - a[i][j] * a[j][k]
    return pivots


def _triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> list[Array]:
    # A system on the right is the transpose of one on the left.
    flipped = transpose_a == left_side
    t, x = (
        entries_of(transposed(a) if flipped else a),
        entries_of(b if left_side else transposed(b)),
    )
    order = list(range(len(t)))[:: 1 if lower != flipped else -1]
    for done, i in enumerate(order):
        for j in order[:done]:
            x[i] = [p - t[i][j] * q for p, q in zip(x[i], x[j], strict=True)]
        if not unit_diagonal:
            x[i] = [p / t[i][i] for p in x[i]]
    return [_matrix(x) if left_side else transposed(_matrix(x))]
