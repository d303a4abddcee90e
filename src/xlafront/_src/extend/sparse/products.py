"""Products with dense arrays. Each gathers a slice for every entry, and scatter-adds the terms."""

from collections.abc import Sequence

from xlafront._src.api.staging.composite import composite
from xlafront._src.extend.sparse.base import Axes, DotAxes
from xlafront._src.extend.sparse.entries import (
    Entries,
    coordinates,
    only_where,
    parts,
    per_batch,
    positions,
    read,
    summed_into,
)
from xlafront._src.extend.sparse.kernels import scaled_sum
from xlafront._src.extend.sparse.layouts import flattened
from xlafront._src.library.numpy.einsum import einsum
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.values.array import Array


def others(ndim: int, *taken: Axes) -> list[int]:
    return [axis for axis in range(ndim) if not any(axis in axes for axes in taken)]


def _terms(
    x: Array, y: Array, labels: Sequence[Sequence[int]], precision: PrecisionLike = None
) -> Array:
    """An einsum, given the labels of `x`, `y` and the result."""
    return einsum(x, list(labels[0]), y, list(labels[1]), list(labels[2]), precision=precision)


@composite("numbers", "precision")
def times_dense(lhs: Entries, rhs: Array, numbers: DotAxes, precision: PrecisionLike) -> Array:
    """`dot_general` of operands of one dtype."""
    (contracted, rhs_contracted), (shared, rhs_shared) = numbers
    lhs = flattened(lhs, min([lhs.n_batch, *contracted]), lhs.n_dense)
    n_batch, first_dense = lhs.n_batch, lhs.ndim - lhs.n_dense
    partner = dict(zip([*contracted, *shared], [*rhs_contracted, *rhs_shared], strict=True))
    paired, kept = sorted(partner), others(lhs.ndim, contracted)
    free = others(rhs.ndim, rhs_contracted, rhs_shared)
    free_shape = tuple(rhs.shape[axis] for axis in free)
    rhs = rhs.transpose([*map(partner.__getitem__, paired), *free])
    rhs = expand_dims(rhs, others(n_batch, paired))
    # An axis of `lhs` is its own label. The entries and the free axes of `rhs` take the next ones.
    entry, *trailing = range(lhs.ndim, lhs.ndim + 1 + len(free))
    dense = lambda axes: [axis for axis in axes if axis >= first_dense]
    labels = (
        [entry, *dense(range(lhs.ndim))],
        [entry, *dense(paired), *trailing],
        [entry, *dense(kept), *trailing],
    )

    def one(data: Array, indices: Array, rhs: Array) -> Array:
        at = lambda axes: [indices[:, a - n_batch] for a in axes if n_batch <= a < first_dense]
        shape = tuple(lhs.shape[axis] for axis in kept[n_batch:]) + free_shape
        if not lhs.n_dense:
            return scaled_sum(data, rhs, at(paired), at(kept), shape)
        return summed_into(shape, at(kept), _terms(data, read(rhs, at(paired)), labels, precision))

    result = per_batch(one, n_batch, lhs.data, lhs.indices, rhs)
    result = broadcast_to(result, parts(lhs)[0] + result.shape[n_batch:])
    leading = [kept.index(axis) for axis in shared]
    return result.transpose([*leading, *others(result.ndim, leading)])


def dense_times(lhs: Array, rhs: Entries, numbers: DotAxes, precision: PrecisionLike) -> Array:
    contracted, shared = numbers
    result = times_dense(rhs, lhs, (contracted[::-1], shared[::-1]), precision)
    start, end = len(shared[0]), rhs.ndim - len(contracted[0])
    return result.transpose([*range(start), *range(end, result.ndim), *range(start, end)])


@composite("numbers")
def sampled(pattern: Entries, lhs: Array, rhs: Array, numbers: DotAxes) -> Array:
    """The data of `dot_general(lhs, rhs)` at the entries of `pattern`, computed only there."""
    (lhs_contracted, rhs_contracted), (lhs_shared, rhs_shared) = numbers
    lhs_axes = [*lhs_shared, *others(lhs.ndim, lhs_shared, lhs_contracted)]
    rhs_axes = [*rhs_shared, *others(rhs.ndim, rhs_shared, rhs_contracted)]
    at = positions(pattern.indices, pattern.shape)
    lanes = (*parts(pattern)[0], pattern.nse)
    # An axis of the result is its own label. The contracted axes and the lanes take the next ones.
    inner = range(pattern.ndim, pattern.ndim + len(lhs_contracted))
    outer = range(inner.stop, inner.stop + len(lanes))

    def gathered(x: Array, axes: Axes, labels: Sequence[int]) -> tuple[Array, list[int]]:
        indexed = [at[label] for label in labels if label < len(at)]
        slices = read(x.transpose(axes), indexed)
        rest = slices.shape[slices.ndim - x.ndim + len(indexed) :]
        return broadcast_to(slices, lanes + rest), [*outer, *labels[len(indexed) :]]

    rhs_labels = [*range(len(rhs_shared)), *range(len(lhs_axes), pattern.ndim)]
    x, x_labels = gathered(lhs, [*lhs_axes, *lhs_contracted], [*range(len(lhs_axes)), *inner])
    y, y_labels = gathered(rhs, [*rhs_axes, *rhs_contracted], [*rhs_labels, *inner])
    data = _terms(x, y, (x_labels, y_labels, [*outer, *range(len(at), pattern.ndim)]))
    return only_where(coordinates(pattern)[1], data)
