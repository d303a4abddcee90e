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
from xlafront._src.ops.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

Entries = list[list[Array]]

# Measured in CPU time on the oldest and the newest jaxlib: within these bounds the unrolled form
# runs faster than LAPACK. Beyond them it gains little, and takes long to compile.
_SHORTEST_BATCH = 256
_LARGEST_CHOLESKY = 6
_LARGEST_LU = 4
_LARGEST_SOLVE = 4


def _pays(x: ShapedArray, largest: int) -> bool:
    *batch, m, n = x.shape
    return (
        local.settings.rewrites
        and x.kind == "f"
        and max(m, n) <= largest
        and math.prod(batch) >= _SHORTEST_BATCH
    )


def cholesky_pays(x: ShapedArray) -> bool:
    return _pays(x, _LARGEST_CHOLESKY)


def lu_pays(x: ShapedArray) -> bool:
    return _pays(x, _LARGEST_LU) and x.shape[-1] == x.shape[-2]


def solve_pays(b: ShapedArray) -> bool:
    return _pays(b, _LARGEST_SOLVE)


def _entries(x: Array) -> Entries:
    return [[x[..., i, j] for j in range(x.shape[-1])] for i in range(x.shape[-2])]


def _matrix(entries: Entries) -> Array:
    flat = stack([entry for row in entries for entry in row], -1)
    return reshape(flat, (*flat.shape[:-1], len(entries), len(entries[0])))


def cholesky(x: Array) -> list[Array]:
    l, n = _entries(x), x.shape[-1]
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
    a, n, pivots = _entries(x), x.shape[-1], []
    for j in range(n):
        pivot, largest = full(x.shape[:-2], j, dtypes.int32), abs(a[j][j])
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
    return [_matrix(a), stack(pivots, -1)]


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
    t, x = _entries(transposed(a) if flipped else a), _entries(b if left_side else transposed(b))
    order = list(range(len(t)))[:: 1 if lower != flipped else -1]
    for done, i in enumerate(order):
        for j in order[:done]:
            x[i] = [p - t[i][j] * q for p, q in zip(x[i], x[j], strict=True)]
        if not unit_diagonal:
            x[i] = [p / t[i][i] for p in x[i]]
    return [_matrix(x) if left_side else transposed(_matrix(x))]
