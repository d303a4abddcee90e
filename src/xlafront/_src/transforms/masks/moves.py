"""What becomes of masks in operations that move elements: slicing, padding, gathering and such."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_p, dynamic_update_slice_p
from xlafront._src.ops.index.gather import gather_p, scatter_add_p
from xlafront._src.ops.index.index_maps import window_axes
from xlafront._src.ops.index.scatter import scatter_p
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce.cumulative import cumsum_p
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import rev_p
from xlafront._src.ops.shape.slicing import concatenate_p, pad_p, slice_p, split_p
from xlafront._src.transforms.masks.factors import (
    GAP,
    Cause,
    Deferred,
    Factor,
    Factors,
    Positions,
    all_hold,
    at_positions,
    axes_of,
    is_nowhere,
    moved,
    strongest,
    thin,
    wide_axes,
    worth_combining,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, Literal
from xlafront._src.values.types import Shape, ShapedArray

_LONGEST_TRACKED = 1 << 22  # An axis whose positions are known takes a bit for each.
Targets = dict[int, int]  # The operand's axes that it leaves alone, and where they end up.


class Move(NamedTuple):
    """One operation. A mask of None stands for an operand that is all zeros."""

    primitive: Primitive
    args: Sequence[Array]
    masks: Sequence[Factors | None]
    params: Params
    shapes: Sequence[Shape]  # Of its results.

    @property
    def data(self) -> list[int]:
        return [i for i, x in enumerate(self.args) if x.aval.kind in "fc"]


def _unchanged(move: Move, is_touched: Callable[[int], bool] = lambda axis: False) -> list[Targets]:
    """The axes that have one size in all operands and results."""
    shapes = [*move.shapes, *(move.args[i].shape for i in move.data if move.args[i].ndim)]
    same = [len(set(sizes)) == 1 for sizes in zip(*shapes, strict=True)]
    kept = {axis: axis for axis, is_same in enumerate(same) if is_same and not is_touched(axis)}
    return [kept if move.args[i].ndim else {} for i in move.data]


def _matched(numbers: Any, shape: Shape, picked: Shape, with_batches: bool) -> Targets:
    """From the axes of an array to those of the windows that are read from it or written to it."""
    offsets, _, indexed, paired, index_paired = numbers
    pairs = zip(window_axes(numbers, len(shape)), offsets, strict=True)
    found = {a: b for a, b in pairs if shape[a] == picked[b] and a not in indexed}
    lanes = [axis for axis in range(len(picked)) if axis not in offsets]
    return found | {a: lanes[b] for a, b in zip(paired, index_paired, strict=True) if with_batches}


def _untouched(move: Move, with_batches: bool) -> list[Targets]:
    """For each operand that is data. A batch of indices has the same axes, but cannot shrink."""
    primitive, params, shape = move.primitive, move.params, move.args[0].shape
    if primitive is gather_p:
        return [_matched(params["dimension_numbers"], shape, move.shapes[0], with_batches)]
    if primitive in (scatter_p, scatter_add_p):
        pairs = _matched(params["dimension_numbers"], shape, move.args[2].shape, with_batches)
        return [{a: a for a in pairs}, {b: a for a, b in pairs.items()}]
    if primitive is pad_p:
        return _unchanged(move, lambda axis: any(params["padding_config"][axis]))
    if primitive is rev_p:
        return _unchanged(move, lambda axis: axis in params["dimensions"])
    return _unchanged(move, lambda axis: primitive is cumsum_p and axis == params["axis"])


def _traced_through(move: Move, masks: Sequence[Factors | None], cause: Cause) -> list[Factors]:
    """Apply the operation to ones and zeros, which are thin along the axes that do not matter."""
    targets = _untouched(move, with_batches=False)
    constant = (
        set.intersection(*(set(to.values()) for to in targets if to)) if any(targets) else set()
    )
    for i, to in zip(move.data, targets, strict=True):
        constant -= {to.get(axis) for axis in axes_of(masks[i] or ())}
    shapes = [thin(shape, set(range(len(shape))) - constant) for shape in move.shapes]
    found: list[Array] = []

    def run(result: int) -> Array:
        args, params = list(move.args), dict(move.params)
        for i, to in zip(move.data, targets, strict=True) if not found else ():
            full, mask = args[i].shape, masks[i]
            shape = thin(full, [axis for axis in range(len(full)) if to.get(axis) not in constant])
            if mask:
                args[i] = broadcast_to(convert(all_hold(mask, full), dtypes.float32), shape)
            else:
                args[i] = filled(ShapedArray(shape, dtypes.float32), int(mask is not None))
        for name in {"limit_indices", "slice_sizes"} & params.keys():
            sizes = enumerate(params[name])
            params[name] = tuple(1 if targets[0].get(a) in constant else n for a, n in sizes)
        if "fill_value" in params:
            params["fill_value"] = 0
        if not found:
            found.extend(move.primitive.listed(move.primitive.bind(*args, **params)))
        return found[result] != 0

    needs = [factor for mask in masks for factor in mask or ()]
    vma = [axis for x in move.args for axis in x.aval.vma]
    return [
        (Factor(Deferred(lambda k=k: run(k), needs, vma), wide_axes(shape), cause),)  # type: ignore[misc]
        for k, shape in enumerate(shapes)
    ]


def _bits(mask: Factors | None, axis: int, size: int) -> int:
    """The positions along an axis that may hold something."""
    bits = 0 if mask is None or is_nowhere(mask) else (1 << size) - 1
    for factor in mask or ():
        if type(factor.test) is Positions and factor.axes == (axis,):
            bits &= factor.test.bits
    return bits


def _positions(move: Move, axis: int) -> list[int] | None:
    """`_bits` of each result, if they are known while tracing."""
    primitive, args, masks, params = move[:4]
    sizes = [args[i].shape[axis] for i in move.data if args[i].ndim]
    everything = [*sizes, *(shape[axis] for shape in move.shapes)]
    if not all(type(size) is int and size <= _LONGEST_TRACKED for size in everything):
        return None
    first = _bits(masks[0], axis, sizes[0])
    if primitive is pad_p and masks[1] is None:
        low, _, gap = params["padding_config"][axis]
        bits = ((1 << sizes[0] * (gap + 1)) - 1) // ((2 << gap) - 1) if gap else first
        return [bits << low if low >= 0 else bits >> -low]
    if primitive is slice_p and params["strides"][axis] == 1:
        start = params["start_indices"][axis]
        return [first >> start] if type(start) is int else None
    if primitive is split_p:
        return [first >> sum(params["sizes"][:k]) for k in range(len(move.shapes))]
    if primitive is concatenate_p:
        bits = 0
        for mask, size in zip(reversed(masks), reversed(sizes), strict=True):
            bits = bits << size | _bits(mask, axis, size)
        return [bits]
    if primitive is dynamic_update_slice_p and type(start := args[2 + axis]) is Literal:
        offset = min(max(int(start.val), 0), sizes[0] - sizes[1])
        is_whole = sum(a != b for a, b in zip(args[0].shape, args[1].shape, strict=True)) == 1
        covered = ((1 << sizes[1]) - 1) << offset if is_whole else 0
        return [first & ~covered | _bits(masks[1], axis, sizes[1]) << offset]
    return None


def _leaves_gaps(move: Move) -> bool:
    """Whether it surely leaves zeros, at positions that are not known while tracing."""
    if None not in move.masks:
        return False
    if move.primitive is dynamic_update_slice_p:
        pairs = zip(move.args[0].shape, move.args[1].shape, move.args[2:], strict=True)
        are_known = [type(start) is Literal for a, b, start in pairs if a != b]
        return not all(are_known) or (len(are_known) > 1 and move.masks[1] is None)
    if move.primitive is scatter_add_p:
        # With as many updates as elements, finding the gaps could double the cost of the scatter.
        sizes = move.args[2].size, move.args[0].size
        return all(type(size) is int for size in sizes) and sizes[0] < sizes[1]
    return move.primitive is scatter_p


def masks_after(move: Move, notes_gaps: bool) -> list[Factors]:
    """The mask of each result. With `notes_gaps`, it also covers the zeros that are filled in."""
    targets = dict(zip(move.data, _untouched(move, with_batches=True), strict=True))
    live = {i: mask for i in move.data if (mask := move.masks[i]) is not None}
    if list(live) == [0] and move.primitive in (dynamic_update_slice_p, scatter_p):
        targets[0] = {axis: axis for axis in range(move.args[0].ndim)}  # It only adds zeros.
    carried = [moved(mask, targets[i]) for i, mask in live.items()]
    kept = tuple([x for x in carried[0] if all(x in others for others in carried)]) if live else ()
    rest = [mask and () for mask in move.masks]
    for i, mask in live.items():
        rest[i] = tuple(
            [x for x in worth_combining(mask) if not set(moved([x], targets[i])) & set(kept)]
        )
    found = [kept] * len(move.shapes)
    if any(rest) or (notes_gaps and _leaves_gaps(move)):
        cause = strongest(x for mask in live.values() for x in mask) if any(rest) else GAP
        return [kept + new for new in _traced_through(move, rest, cause)]
    if notes_gaps or any(live.values()):
        still = _untouched(move, with_batches=True)[0]
        for axis in range(len(move.shapes[0])) if move.primitive in _BY_POSITION else ():
            if axis not in still and (bits := _positions(move, axis)):
                triples = zip(found, bits, move.shapes, strict=True)
                found = [_narrowed(mask, new, shape[axis], axis) for mask, new, shape in triples]
    return found


def _narrowed(mask: Factors, bits: int, size: int, axis: int) -> Factors:
    others = [x for x in mask if type(x.test) is not Positions or x.axes != (axis,)]
    return (*others, *at_positions(bits, size, axis))


_BY_POSITION = frozenset([pad_p, slice_p, split_p, concatenate_p, dynamic_update_slice_p])
MOVES = _BY_POSITION | {dynamic_slice_p, gather_p, scatter_p, scatter_add_p, rev_p, cumsum_p}
# Their transposes fill in zeros for what they do not read.
READS_PART = frozenset(
    [slice_p, split_p, dynamic_slice_p, gather_p, dynamic_update_slice_p, scatter_p]
)
