"""`ragged_all_to_all`, from the collectives that every platform has."""

from collections.abc import Hashable, Sequence
from typing import Any

from xlafront._src.ops.parallel.collective_functions import all_gather, all_to_all
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.creation import iota
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.exports import library_function


@library_function
def ragged_all_to_all(
    operand: ArrayLike,
    output: ArrayLike,
    input_offsets: ArrayLike,
    send_sizes: ArrayLike,
    output_offsets: ArrayLike,
    recv_sizes: ArrayLike,
    *,
    axis_name: Hashable,
    axis_index_groups: Sequence[Sequence[int]] | None = None,
) -> Array:
    """Send runs of rows, of lengths that may differ, to the members of a mapped axis.

    Every member gathers the whole `operand` of every other, so it moves as much as `all_gather`.

    Args:
        operand: the rows to send.
        output: the rows that stay wherever none is received.
        input_offsets, send_sizes: the start and length of each run in `operand`. The runs go to the
            members in order, and equally many to each.
        output_offsets: where each run that is sent starts in its receiver's result.
        recv_sizes: the length of each run that is received, as its sender gave it.
        axis_name: the mapped axis.
        axis_index_groups: lists of positions on it that exchange only among themselves.

    Returns:
        `output` with the rows that were received.
    """
    x, result = as_array(operand), as_array(output)
    vectors = list(map(as_array, (input_offsets, send_sizes, output_offsets, recv_sizes)))
    if len({v.shape for v in vectors}) > 1 or any(v.aval.kind not in "iu" for v in vectors):
        found = ", ".join(str(v.aval) for v in vectors)
        raise ValueError(f"ragged_all_to_all needs integer vectors of one length, got {found}.")
    if not x.ndim or x.shape[1:] != result.shape[1:] or x.dtype != result.dtype:
        raise ValueError(f"ragged_all_to_all cannot put rows of {x.aval} into {result.aval}.")
    groups: dict[str, Any] = {"axis_index_groups": axis_index_groups}
    everyone = all_gather(x, axis_name, **groups)
    sources, sizes, targets = all_to_all(vectors[:3], axis_name, 0, 0, tiled=True, **groups)
    within = iota("int32", len(result)) - targets.astype("int32")[:, None]
    covers = (within >= 0) & (within < sizes[:, None]) & (within < vectors[3][:, None])
    run = covers.argmax(0)
    row = sources.astype("int32")[run] + within[run, iota("int32", len(result))]
    received = everyone.at[run // (len(sources) // len(everyone)), row].get(mode="clip")
    return select(covers.any(0).reshape(len(result), *(1,) * (x.ndim - 1)), received, result)
