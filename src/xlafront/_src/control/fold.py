"""The `reduce` primitive, which folds any scalar function over axes."""

import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.core.tiling_rules import by_reducing
from xlafront._src.ops.effects.callbacks import may_call_python
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.elementwise import add_p, convert, mul_p
from xlafront._src.ops.pointwise.logic import and_p, or_p, xor_p
from xlafront._src.ops.reduce import reductions
from xlafront._src.ops.shape.broadcasting import (
    batch_all_first,
    batch_size,
    broadcast_to,
    reduce_sum_p,
)
from xlafront._src.ops.shape.shapes import Batched, past, reshape
from xlafront._src.ops.shape.slicing import concatenate, slice_in_dim
from xlafront._src.transforms.batch import Axis, stack_lanes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, ShapedArray

_MONOIDS = {
    add_p: reduce_sum_p,
    mul_p: reductions.reduce_prod_p,
    max_p: reductions.reduce_max_p,
    min_p: reductions.reduce_min_p,
    and_p: reductions.reduce_and_p,
    or_p: reductions.reduce_or_p,
    xor_p: reductions.reduce_xor_p,
}


def suits_reducer(body: Closure) -> bool:
    """XLA's reducers see nothing but their arguments: no captured value, device or host."""
    jaxpr = body.jaxpr
    reaches_out = jaxpr.effects or jaxpr.named_axes or any(map(may_call_python, jaxpr.primitives))
    return not (body.consts or reaches_out)


def fold(body: Closure, xs: Sequence[Array], inits: Sequence[Array], axes: Shape) -> list[Array]:
    jaxpr = body.jaxpr
    if not suits_reducer(body):
        return _fold_pairwise(body, xs, inits, axes)
    if len(jaxpr.eqns) == len(xs) == 1:
        (eqn,) = jaxpr.eqns
        is_whole_body = set(eqn.invars) == set(jaxpr.invars) and eqn.outvars[0] is jaxpr.outvars[0]
        if is_whole_body and eqn.primitive in _MONOIDS:
            return [eqn.primitive.bind(*inits, _MONOIDS[eqn.primitive].bind(*xs, axes=axes))]
    return reduce_p.bind(*xs, *inits, jaxpr=jaxpr, dimensions=axes)


def _fold_pairwise(
    body: Closure, xs: Sequence[Array], inits: Sequence[Array], axes: Shape
) -> list[Array]:
    """Combine neighbours until one is left. Every transformation sees through this form."""
    shape = xs[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    count, lanes = (math.prod(shape[axis] for axis in group) for group in (axes, kept))
    rows = [
        concatenate([broadcast_to(init, (1, lanes)), reshape(x, (count, lanes), (*axes, *kept))], 0)
        for x, init in zip(xs, inits, strict=True)
    ]
    while (count := rows[0].shape[0]) > 1:
        pairs, size = count // 2, count // 2 * lanes
        sides = [reshape(slice_in_dim(x, i, 2 * pairs, 2), [size]) for i in (0, 1) for x in rows]
        merged = stack_lanes(body, Axis(None, size), sides, [0] * len(sides))
        rows = [
            concatenate([reshape(new, (pairs, lanes)), slice_in_dim(old, 2 * pairs, count)], 0)
            for new, old in zip(merged, rows, strict=True)
        ]
    return [reshape(x, [shape[axis] for axis in kept]) for x in rows]


def _expand(*args: Array, jaxpr: Jaxpr, dimensions: Shape) -> list[Array]:
    count = len(args) // 2
    results = _fold_pairwise(Closure(jaxpr), args[:count], args[count:], dimensions)
    return [convert(x, x.dtype) for x in results]


def _reduce_type(*avals: ShapedArray, jaxpr: Jaxpr, dimensions: Shape) -> list[ShapedArray]:
    shape = tuple(size for axis, size in enumerate(avals[0].shape) if axis not in dimensions)
    vma = frozenset().union(*(aval.vma for aval in avals))
    return [ShapedArray(shape, aval.dtype, False, vma) for aval in jaxpr.out_avals]


def _lower_reduce(
    ctx: Emitter, outs: Sequence[ShapedArray], *args: Value, jaxpr: Jaxpr, dimensions: Shape
) -> list[Value]:
    reducer = ctx.region(jaxpr.in_avals, lambda *scalars: ctx.inline(jaxpr, scalars))
    return ctx.op(
        "stablehlo.reduce", args, outs, f"dimensions = {i64_array(dimensions)}", [reducer]
    )


def _batch_reduce(
    args: Sequence[Array], dims: Sequence[Any], *, jaxpr: Jaxpr, dimensions: Shape
) -> Batched:
    count = len(args) // 2
    if any(dim is not None for dim in dims[count:]):
        fold = lambda *lane: _expand(*lane, jaxpr=jaxpr, dimensions=dimensions)
        return stack_lanes(fold, Axis(None, batch_size(args, dims)), args, dims), [0] * count
    xs = batch_all_first(args[:count], dims[:count])
    results = reduce_p.bind(*xs, *args[count:], jaxpr=jaxpr, dimensions=past(dimensions, 0))
    return results, [0] * count


reduce_p: Primitive = Primitive(
    "reduce",
    infer=_reduce_type,
    tiling=lambda out, *xs, jaxpr, dimensions: by_reducing(out, *xs, axes=dimensions),
    multiple_results=True,
    holds=Holds.SCALAR_FUNCTION,
    lower=_lower_reduce,
    expand=_expand,
    batch=_batch_reduce,
)
