"""The geometry that convolutions and pooling share: a window that slides over an array."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.ops.shape import slicing
from xlafront._src.ops.shape.slicing import dilated
from xlafront._src.values.array import Array
from xlafront._src.values.sizes.dims import max_dim, surely_at_least
from xlafront._src.values.types import Shape, as_shape

Edges = tuple[tuple[int, int], ...]
_STEP_LIMIT = 2**31  # XLA's arithmetic on a window must not overflow.


def padtype_to_pads(
    in_shape: Sequence[int],
    window_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: str,
) -> list[tuple[int, int]]:
    """The padding that a name stands for.

    Args:
        in_shape, window_shape, window_strides: one size or step per axis.
        padding: "VALID" for none, or "SAME" for `ceil(size / stride)` windows, with any odd element
            at the end. "SAME_LOWER" puts that at the start.

    Returns:
        A list of (before, after), one per axis.
    """
    name = padding.upper()
    if name == "VALID":
        return [(0, 0)] * len(in_shape)
    if name not in ("SAME", "SAME_LOWER"):
        raise ValueError(f"Unknown padding {padding!r}: use 'VALID', 'SAME' or 'SAME_LOWER'.")
    edges = []
    for sizes in zip(in_shape, window_shape, window_strides, strict=True):
        size, window, stride = as_shape(sizes)
        last_start = (size - 1) // stride * stride
        total = max_dim(last_start + window - size, 0)
        before = total // 2 if name == "SAME" else total - total // 2
        edges.append((before, total - before))
    return edges


def as_edges(padding: Any) -> Edges:
    try:
        return tuple((before, after) for before, after in map(as_shape, padding))
    except (TypeError, ValueError):
        raise ValueError(
            f"padding must be a string or a (before, after) pair per axis, got {padding!r}."
        ) from None


class Window(NamedTuple):
    """Each field has one entry per axis. The array is dilated first, and then padded."""

    sizes: Shape
    strides: Shape
    padding: Edges
    base_dilation: Shape
    window_dilation: Shape

    @classmethod
    def over(
        cls,
        name: str,
        shape: Shape,
        sizes: Any,
        strides: Any = None,
        padding: Any = "VALID",
        base_dilation: Any = None,
        window_dilation: Any = None,
    ) -> "Window":
        """The checked window of the function `name`, from its user's arguments."""
        given = sizes, strides, base_dilation, window_dilation
        fields = [(1,) * len(shape) if x is None else as_shape(x) for x in given]
        labels = "window", "strides", "dilation of the operand", "dilation of the window"
        for label, field in zip(labels, fields, strict=True):
            if len(field) != len(shape) or any(size < 1 for size in field):
                raise TypeError(
                    f"{name}: the {label} must be {len(shape)} positive integers, one for each "
                    f"axis of {shape}, got {field}."
                )
        window = cls(fields[0], fields[1], (), fields[2], fields[3])
        if isinstance(padding, str):
            padding = padtype_to_pads(shape, window.spans, window.strides, padding)
        window = window._replace(padding=as_edges(padding))
        if len(window.padding) != len(shape):
            raise ValueError(f"{name}: padding needs one pair per axis of {shape}, got {padding}.")
        if any(size < 0 for size in window.padded_shape(shape)):
            raise ValueError(f"{name}: padding {padding} removes more than there is of {shape}.")
        steps = itertools.chain(*fields[1:], *window.padding)
        if any(surely_at_least(abs(step), _STEP_LIMIT) for step in steps):
            raise ValueError(f"{name}: strides, padding and dilations must be below 2**31.")
        return window

    @property
    def spans(self) -> Shape:
        return tuple(map(dilated, self.sizes, self.window_dilation))

    @property
    def tap_count(self) -> int:
        return math.prod(self.sizes)

    @property
    def pad_config(self) -> slicing.Padding:
        pairs = zip(self.padding, self.base_dilation, strict=True)
        return tuple((*edges, dilation - 1) for edges, dilation in pairs)

    @property
    def pads(self) -> bool:
        return any(map(any, self.pad_config))

    def unpadded(self) -> "Window":
        """The same window, for an array that `pad` has been applied to."""
        rank = len(self.sizes)
        return self._replace(padding=((0, 0),) * rank, base_dilation=(1,) * rank)

    def padded_shape(self, shape: Shape) -> Shape:
        axes = zip(shape, self.base_dilation, self.padding, strict=True)
        return tuple(dilated(size, dilation) + sum(edges) for size, dilation, edges in axes)

    def positions(self, shape: Shape) -> Shape:
        """How many places the window takes along each axis."""
        axes = zip(self.padded_shape(shape), self.spans, self.strides, strict=True)
        return tuple(max_dim((size - span) // stride + 1, 0) for size, span, stride in axes)

    def transposed(self, shape: Shape) -> "Window":
        """The window that slides over this one's results, and visits for each element of `shape`
        those that it went into. Its taps come in the opposite order.
        """
        padding = []
        for axis, count in enumerate(self.positions(shape)):
            before = self.padding[axis][0]
            inputs = dilated(shape[axis], self.base_dilation[axis])
            results = dilated(count, self.strides[axis])
            padding.append((self.spans[axis] - 1 - before, before + inputs - results))
        return self._replace(
            strides=self.base_dilation, padding=tuple(padding), base_dilation=self.strides
        )

    def with_axis(self, axis: int) -> "Window":
        """With one more axis, along which every element is a window of its own."""
        neutral = 1, 1, (0, 0), 1, 1
        return Window(*map(slicing.inserted, self, [axis] * len(self), neutral))

    def pad(self, x: Array, value: Any) -> Array:
        return slicing.pad(x, value, self.pad_config) if self.pads else x

    def offsets(self) -> Iterator[Shape]:
        """Where the window's elements, its taps, lie within it, in row-major order."""
        return itertools.product(
            *map(range, [0] * len(self.sizes), self.spans, self.window_dilation)
        )

    def taps(self, x: Array, value: Any = 0) -> Iterator[Array]:
        """For each tap, the element under it at every position. `value` is the padding."""
        reach = tuple(map(dilated, self.positions(x.shape), self.strides))
        padded = self.pad(x, value)
        for offset in self.offsets():
            start = offset if all(reach) else [0] * x.ndim
            limit = [first + extent for first, extent in zip(start, reach, strict=True)]
            limit = list(map(min, limit, padded.shape))
            yield slicing.slice(padded, start, limit, self.strides)

    def view(self, x: np.ndarray, value: Any = 0) -> np.ndarray:
        """A view of shape `positions + sizes`."""
        shape = self.positions(x.shape) + self.sizes
        if self.pads:
            x = slicing.pad_p.numpy(x, value, padding_config=self.pad_config)  # type: ignore[misc]
        steps = zip(x.strides * 2, self.strides + self.window_dilation, strict=True)
        # `as_strided` goes through the array interface, which cannot name bfloat16.
        raw = x.view(f"V{x.itemsize}")
        strides = [stride * step for stride, step in steps]
        return np.lib.stride_tricks.as_strided(raw, shape, strides, writeable=False).view(x.dtype)

    def attributes(self) -> dict[str, Any]:
        """Those of `stablehlo.reduce_window`, in the order in which its dynamic twin takes them."""
        return {
            "window_dimensions": self.sizes,
            "window_strides": self.strides,
            "base_dilations": self.base_dilation,
            "window_dilations": self.window_dilation,
            "padding": self.padding,
        }


def reduce_window_shape_tuple(
    operand_shape: Sequence[int],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Any,
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Shape:
    """The shape of the result of `reduce_window`.

    Args:
        operand_shape: the shape of the operand.
        window_dimensions, window_strides, padding, base_dilation, window_dilation: as for
            `reduce_window`.

    Returns:
        The number of windows along each axis.
    """
    shape = as_shape(operand_shape)
    geometry = window_dimensions, window_strides, padding, base_dilation, window_dilation
    return Window.over("reduce_window", shape, *geometry).positions(shape)
