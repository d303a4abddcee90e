"""The gradient of picking one element from each row, as a cross-entropy picks its labels' scores.

As a scatter into zeros, it is an array as large as the scores, which a GPU writes and reads back.
As a comparison with an iota, it fuses into its readers. The price is that each of them compares.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.stage import memoized
from xlafront._src.ops.index.gather import scatter_add_p, scatter_primitive
from xlafront._src.ops.index.index_maps import CLIP, clamped
from xlafront._src.ops.pointwise.elementwise import add_p, select
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.optimize.edit import is_zeros, producers
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, ShapedArray


def _one_hot(indices: Array, updates: Array, *, shape: Shape, axis: int, clips: bool) -> Array:
    column = replaced(shape, axis, 1)
    indices = clamped(indices, [shape[axis] - 1]) if clips else indices
    positions = iota_p.bind(dtype=indices.dtype, shape=shape, dimension=axis)
    updates = select(updates == 0, 0, updates)  # Added to zero, -0 would have become +0.
    return select(positions == reshape(indices, column), reshape(updates, column), 0)


def _lower(
    ctx: Emitter, out: ShapedArray, zeros: Value, indices: Value, updates: Value, **params: Any
) -> Value:
    (axis,) = params["dimension_numbers"].scatter_dims_to_operand_dims
    clips = params["mode"] is CLIP
    result = ctx.call(_one_hot, indices, updates, shape=out.shape, axis=axis, clips=clips)
    return Value(result.name, out)


# For lowering only: a `scatter_add_p` of which `_adds_one_per_row` holds.
one_hot_scatter_p = scatter_primitive("one_hot_scatter", "f", np.add, add_p.bind, lower=_lower)


def _adds_one_per_row(eqn: Eqn, made_by: Mapping[Any, Eqn]) -> bool:
    """Whether it adds to zeros, once along one axis for each position along the others."""
    if eqn.primitive is not scatter_add_p or eqn.outvars[0].aval.kind != "f":
        return False
    x, numbers = eqn.invars[0].aval, eqn.params["dimension_numbers"]
    rows, index_rows = numbers.operand_batching_dims, numbers.scatter_indices_batching_dims
    return (
        is_zeros(eqn.invars[0], made_by)
        and x.size > 0
        and len(numbers.scatter_dims_to_operand_dims) == 1
        and len(rows) == x.ndim - 1 > 0
        and list(rows) == sorted(rows)
        and list(index_rows) == sorted(index_rows)
        and not numbers.update_window_dims
        and eqn.invars[2].aval.size == math.prod(x.shape[axis] for axis in rows)
    )


@memoized
def fuse_one_hots(jaxpr: Jaxpr) -> Jaxpr:
    """The same program, with `one_hot_scatter_p` wherever it equals `scatter_add_p`."""
    if scatter_add_p not in jaxpr.primitives:
        return jaxpr
    made_by = producers(jaxpr.eqns)

    def rewritten(eqn: Eqn) -> Eqn:
        if _adds_one_per_row(eqn, made_by):
            return Eqn(one_hot_scatter_p, eqn.invars, eqn.outvars, eqn.params, eqn.source)
        return eqn.with_bodies(fuse_one_hots) if eqn.bodies else eqn

    return Jaxpr(jaxpr.invars, jaxpr.outvars, list(map(rewritten, jaxpr.eqns)))
