"""Which axis of a convolution's operands is which, and the shapes that follow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import inverse_permutation
from xlafront._src.ops.reduce.window import Edges, Window, as_edges
from xlafront._src.ops.shape.slicing import dilated
from xlafront._src.values.types import Shape, as_shape


class ConvDimensionNumbers(NamedTuple):
    """The positions of the axes.

    Attributes:
        lhs_spec, out_spec: (batch, feature, spatial axes...).
        rhs_spec: (output feature, input feature, spatial axes...).
    """

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


ConvGeneralDilatedDimensionNumbers = tuple[str, str, str] | ConvDimensionNumbers | None


def conv_general_permutations(dimension_numbers: Sequence[str]) -> tuple[Shape, Shape, Shape]:
    """The fields of `ConvDimensionNumbers`, from layouts.

    Args:
        dimension_numbers: three layouts, such as ("NHWC", "HWIO", "NHWC").

    Returns:
        The tuple `(lhs_spec, rhs_spec, out_spec)`.
    """
    spatial = [letter for letter in dimension_numbers[1] if letter not in "OI"]
    specs = []
    for layout, roles in zip(dimension_numbers, ("NC", "OI", "NC"), strict=True):
        letters = [*roles, *spatial]
        if sorted(layout) != sorted(letters) or len(set(layout)) < len(layout):
            raise TypeError(
                f"In the convolution layouts {dimension_numbers}, {layout!r} must hold each of "
                f"{', '.join(letters)} once."
            )
        specs.append(tuple(map(layout.index, letters)))
    return specs[0], specs[1], specs[2]


def conv_dimension_numbers(
    lhs_shape: Sequence[int], rhs_shape: Sequence[int], dimension_numbers: Any
) -> ConvDimensionNumbers:
    """Check a convolution's layouts, and turn them into positions of axes.

    Args:
        lhs_shape, rhs_shape: of the input and the kernel. Only their ranks matter.
        dimension_numbers: three layouts such as ("NHWC", "HWIO", "NHWC"), a `ConvDimensionNumbers`,
            or None for channels first.

    Returns:
        A `ConvDimensionNumbers`.
    """
    rank = len(lhs_shape)
    if len(rhs_shape) != rank or rank < 2:
        raise TypeError(
            "A convolution needs two operands with the same number of axes, at least 2; got "
            f"shapes {tuple(lhs_shape)} and {tuple(rhs_shape)}."
        )
    specs = [range(rank)] * 3 if dimension_numbers is None else dimension_numbers
    if not isinstance(specs, (tuple, list)) or len(specs) != 3:
        raise TypeError(f"dimension_numbers must be three layouts or None, got {specs!r}.")
    if all(isinstance(layout, str) for layout in specs):
        specs = conv_general_permutations(specs)
    numbers = ConvDimensionNumbers(*map(as_shape, specs))
    if any(sorted(spec) != list(range(rank)) for spec in numbers):
        raise TypeError(f"dimension_numbers {dimension_numbers} must each order {rank} axes.")
    return numbers


def channels_last(rank: int) -> ConvDimensionNumbers:
    """("N...C", "...IO", "N...C") for operands with `rank` axes."""
    images = (0, rank - 1, *range(1, rank - 1))
    return ConvDimensionNumbers(images, (rank - 1, rank - 2, *range(rank - 2)), images)


def by_role(shape: Sequence[int], spec: Sequence[int]) -> Shape:
    """Sizes in the order of a spec."""
    return tuple(shape[axis] for axis in spec)


def by_position(sizes: Sequence[int], spec: Sequence[int]) -> Shape:
    """The inverse of `by_role`."""
    return by_role(sizes, inverse_permutation(spec))


def conv_shape_tuple(
    lhs_shape: Sequence[int],
    rhs_shape: Sequence[int],
    strides: Sequence[int],
    pads: Any,
    batch_group_count: int = 1,
) -> Shape:
    """The shape of a convolution in the default layout.

    Args:
        lhs_shape, rhs_shape: of the input and the kernel, with channels first.
        strides, pads, batch_group_count: as the strides, padding and group count of
            `conv_general_dilated`.

    Returns:
        (batch, output features, spatial sizes...).
    """
    batch, _, *spatial = as_shape(lhs_shape)
    if batch % batch_group_count:
        raise ValueError(f"batch_group_count {batch_group_count} must divide the batch, {batch}.")
    window = Window.over("conv_shape_tuple", tuple(spatial), tuple(rhs_shape[2:]), strides, pads)
    return (batch // batch_group_count, rhs_shape[0], *window.positions(tuple(spatial)))


def conv_general_shape_tuple(
    lhs_shape: Sequence[int],
    rhs_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: Any,
    dimension_numbers: Any,
) -> Shape:
    """The shape of a convolution in any layout.

    Args:
        lhs_shape, rhs_shape: of the input and the kernel.
        window_strides, padding, dimension_numbers: as for `conv_general_dilated`.

    Returns:
        A tuple of sizes, in the result's layout.
    """
    numbers = conv_dimension_numbers(lhs_shape, rhs_shape, dimension_numbers)
    shapes = by_role(lhs_shape, numbers.lhs_spec), by_role(rhs_shape, numbers.rhs_spec)
    return by_position(conv_shape_tuple(*shapes, window_strides, padding), numbers.out_spec)


def transposed_padding(spans: Sequence[int], strides: Sequence[int], padding: Any) -> Edges:
    """The padding of `conv_transpose`, for which "SAME" and "VALID" name the forward padding."""
    if not isinstance(padding, str):
        return as_edges(padding)
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"conv_transpose takes 'SAME', 'VALID' or pairs, not {padding!r}.")
    edges = []
    for span, stride in zip(spans, strides, strict=True):
        if padding == "VALID":
            edges.append((span - 1, max(span, stride) - 1))
        else:
            total = span + stride - 2
            before = min(span - 1, total - total // 2)
            edges.append((before, total - before))
    return tuple(edges)


def conv_transpose_shape_tuple(
    lhs_shape: Sequence[int],
    rhs_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: Any,
    dimension_numbers: Any,
) -> Shape:
    """The shape of the result of `conv_transpose`.

    Args:
        lhs_shape, rhs_shape: of the input and the kernel.
        window_strides, padding: as the strides and padding of `conv_transpose`.
        dimension_numbers: the layouts. Here None means channels first.

    Returns:
        A tuple of sizes, in the result's layout.
    """
    numbers = conv_dimension_numbers(lhs_shape, rhs_shape, dimension_numbers)
    batch, features, *spatial = by_role(lhs_shape, numbers.lhs_spec)
    kernel = by_role(rhs_shape, numbers.rhs_spec)
    edges = transposed_padding(kernel[2:], window_strides, padding)
    spread = (batch, features, *map(dilated, spatial, window_strides))
    shape = conv_shape_tuple(spread, kernel, [1] * len(spatial), edges)
    return by_position(shape, numbers.out_spec)
