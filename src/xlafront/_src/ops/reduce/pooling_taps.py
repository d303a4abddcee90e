"""Pooling and its derivatives as elementwise operations on the taps of a window."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from xlafront._src.ops.pointwise.elementwise import add, convert, select, widened
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape import slicing
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import from_numpy, literal
from xlafront._src.values.types import Shape


def sum_from_zero(terms: Iterable[Array]) -> Array:
    """A sum in at least 32 bits. Like XLA's it is never -0, but XLA would drop a leading `0 +`."""
    first, *rest = terms
    total = functools.reduce(add, map(widened, rest), widened(first))
    total = convert(total, first.dtype, total.weak_type)
    return select(total == 0, 0, total) if total.aval.kind == "f" else total


def holds(held: Array, new: Array, largest: bool) -> Array:
    """Whether the winner so far keeps its place against a later element."""
    return ((held >= new) if largest else (held <= new)) | (held != held)


def of_winner(x: Array, labels: Iterable[Array], window: Window, largest: bool) -> Array:
    """For each window, the label of its winning tap."""
    candidates = zip(window.taps(x), labels, strict=True)
    best, chosen = next(candidates)
    for value, label in candidates:
        stays = holds(best, value, largest)
        best, chosen = select(stays, best, value), select(stays, chosen, label)
    return broadcast_to(chosen, best.shape)


def overlap_counts(spans: Shape, strides: Shape) -> Shape:
    """The most windows that cover one element, along each axis."""
    return tuple(-(-span // stride) for span, stride in zip(spans, strides, strict=True))


def _interleaved(first: Iterable[int], second: Iterable[int]) -> Shape:
    return tuple(itertools.chain(*zip(first, second, strict=True)))


def _spread(source: Array, window: Window, winner: Array | None = None) -> Array:
    """Add each element of `source` to the taps of its window, or to the `winner` among them.

    The result is cut into cells of one stride. A cell takes a term from its own window and from
    the few before it that reach it, so nothing is dilated and nothing is scattered.
    """
    strides, ones = window.strides, (1,) * source.ndim
    overlaps = overlap_counts(window.spans, strides)
    cells = [count + overlap - 1 for count, overlap in zip(source.shape, overlaps, strict=True)]
    tap_at: Any = np.full(np.multiply(overlaps, strides), -1, np.int32)
    for tap, offset in enumerate(window.offsets()):
        tap_at[offset] = tap
    tap_at = tap_at.reshape(_interleaved(overlaps, strides))

    margins = [(overlap - 1, overlap - 1, 0) for overlap in overlaps]
    if max(overlaps) > 1:
        source = slicing.pad(source, 0, margins)
        winner = None if winner is None else slicing.pad(winner, 0, margins)

    def shifted(x: Array, lag: Shape) -> Array:
        start = np.subtract(overlaps, lag) - 1
        return reshape(
            slicing.slice(x, start.tolist(), (start + cells).tolist()), _interleaved(cells, ones)
        )

    terms = []
    for lag in np.ndindex(*overlaps):
        taps = tap_at[_interleaved(lag, [slice(None)] * source.ndim)]  # type: ignore[list-item]
        if taps.max() < 0:
            continue
        term = shifted(source, lag)
        table = from_numpy(taps.reshape(_interleaved(ones, strides)))
        if winner is not None:
            term = select(shifted(winner, lag) == table, term, 0)
        elif taps.min() < 0:
            term = select(table >= 0, term, 0)
        terms.append(term)
    total = sum_from_zero(terms)
    return reshape(broadcast_to(total, _interleaved(cells, strides)), np.multiply(cells, strides))


def _framed(x: Array, before: Iterable[int], shape: Shape) -> Array:
    """`x` at an offset within zeros of the given shape, cut where it does not fit."""
    axes = zip(before, x.shape, shape, strict=True)
    padding = [(low, size - low - have, 0) for low, have, size in axes]
    return slicing.pad(x, 0, padding) if any(map(any, padding)) else x


def scatter_to_winners(source: Array, x: Array, *, window: Window, largest: bool) -> Array:
    """The gradient of an extremum over windows that need no padding."""
    if not x.ndim:
        return source
    labels = [literal(tap, dtypes.int32) for tap in range(window.tap_count)]
    winner = of_winner(x, labels, window, largest)
    return _framed(_spread(source, window, winner), [0] * x.ndim, x.shape)


def sum_of_dilated(x: Array, *, window: Window) -> Array:
    """A sum with unit strides over a dilated operand, which never visits the gaps."""
    spread = _spread(x, window.unpadded()._replace(strides=window.base_dilation))
    before = [low + 1 - size for (low, _), size in zip(window.padding, window.sizes, strict=True)]
    return _framed(spread, before, window.positions(x.shape))
