"""Long batches of tiny matrices on CPU.

LAPACK takes them one call at a time. Written out entry by entry, the same algorithms are
elementwise over the batch, and XLA vectorizes them.
"""

import math

from xlafront._src.base.config import local
from xlafront._src.linalg.matrices import transposed
from xlafront._src.linalg.routine import nan_unless
from xlafront._src.numpy.joining import stack
from xlafront._src.numpy.transcendental import sqrt
from xlafront._src.ops.creation import full
from xlafront._src.ops.elementwise import select
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

Entries = list[list[Array]]

# Measured in CPU time on the oldest and the newest jaxlib. Batches of 512 only break even. For
# larger matrices the gain falls to a factor of two or less, and compilation nears a second.
_SHORTEST_BATCH = 2048
_LARGEST_CHOLESKY = 4
_LARGEST_LU = 3
_LARGEST_SOLVE = 6
_MOST_SOLVE_STEPS = 64


def _applies(x: ShapedArray) -> bool:
    return local.settings.rewrites and x.kind == "f" and math.prod(x.shape[:-2]) >= _SHORTEST_BATCH


def cholesky_pays(x: ShapedArray) -> bool:
    return _applies(x) and x.shape[-1] <= _LARGEST_CHOLESKY


def lu_pays(x: ShapedArray) -> bool:
    return _applies(x) and x.shape[-2] == x.shape[-1] <= _LARGEST_LU


def solve_pays(a: ShapedArray, b: ShapedArray) -> bool:
    sizes = b.shape[-2:]
    return (
        _applies(b)
        and max(sizes) <= _LARGEST_SOLVE
        and a.shape[-1] * math.prod(sizes) <= _MOST_SOLVE_STEPS
    )


def entries_of(x: Array) -> Entries:
    return [[x[..., i, j] for j in range(x.shape[-1])] for i in range(x.shape[-2])]


def _matrix(entries: Entries) -> Array:
    # XLA fuses only concatenations of few operands, so the rows are stacked first.
    return stack([stack(row, -1) for row in entries], -2)


def cholesky(x: Array) -> list[Array]:
    l, n = entries_of(x), x.shape[-1]
    for j in range(n):
        l[j][j] = sqrt(l[j][j])
        for i in range(j + 1, n):
            l[i][j] = l[i][j] / l[j][j]
            for k in range(j + 1, i + 1):
                l[i][k] = l[i][k] - l[i][j] * l[k][j]
    # A pivot that is not positive makes every later one NaN or negative.
    return [nan_unless(l[-1][-1] > 0, _matrix(l))]


def lu(x: Array) -> list[Array]:
    """The packed factors and the pivots."""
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


def triangular_solve(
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
