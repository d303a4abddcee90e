"""Running one operation for each active lane of a `vmap`, in the order that effects require.

Every operand has a leading axis per entry of `lanes`, of size one where it is unbatched. Nested
`vmap`s add axes to one equation, so the outermost is the slowest.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.lists import drop, keep, merge
from xlafront._src.control.cond import bind_cond
from xlafront._src.control.counted import scan_flat
from xlafront._src.core.jaxpr import Jaxpr, inner_effects
from xlafront._src.core.primitive import Holds, Params, Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import under
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import batch_size, filled
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, squeeze
from xlafront._src.transforms.batch import Dims
from xlafront._src.transforms.jvp import JVPTrace
from xlafront._src.transforms.split import Router
from xlafront._src.values import dtypes
from xlafront._src.values.types import Shape, without_axis

Flat = Callable[..., Sequence[Any]]


def _looped(*args: Any, jaxpr: Jaxpr, lanes: Shape) -> list[Any]:
    if not lanes:
        return Closure(jaxpr)(*args)
    mapped = [x.shape[0] == lanes[0] for x in args]
    shared = [squeeze(x, [0]) for x in drop(args, mapped)]

    def step(*rows: Any) -> list[Any]:
        return _looped(*merge(mapped, rows, shared), jaxpr=jaxpr, lanes=lanes[1:])

    return scan_flat(step, lanes[0], [], keep(args, mapped))


def lanes_first(args: Sequence[Any], dims: Dims) -> list[Any]:
    pairs = zip(args, dims, strict=True)
    return [expand_dims(x, [0]) if dim is None else move_axis(x, dim, 0) for x, dim in pairs]


def _batch(args: Sequence[Any], dims: Dims, *, jaxpr: Jaxpr, lanes: Shape) -> Any:
    lanes = (batch_size(args, dims), *lanes)
    results = _lanes_p.bind(*lanes_first(args, dims), jaxpr=jaxpr, lanes=lanes)
    return results, [0] * len(results)


def _guard(mask: Any, args: Sequence[Any], params: Params) -> list[Any]:
    jaxpr, lanes = params["jaxpr"], params["lanes"]
    idle = stage(lambda *_: [filled(aval, 0) for aval in jaxpr.out_avals], jaxpr.in_avals)

    def masked(active: Any, *xs: Any) -> list[Any]:
        return bind_cond(convert(active, dtypes.int32), [idle, Closure(jaxpr)], xs)

    body = stage(masked, [mask.aval, *jaxpr.in_avals]).jaxpr
    return _lanes_p.bind(expand_dims(mask, range(len(lanes))), *args, jaxpr=body, lanes=lanes)


def _on_jvp(trace: JVPTrace, args: Sequence[Any], params: Params) -> list[Any]:
    if any(map(trace.owns, args)) and any(x.kind in "fc" for x in params["jaxpr"].out_avals):
        with under(trace):
            return _looped(*args, **params)
    return trace.parent.process(_lanes_p, trace.separate(args)[0], params)


def _split(router: Router, args: Sequence[Any], params: Params) -> list[Any]:
    if router.hoisting:
        return router.append(_lanes_p, args, params)
    with under(router):
        # Applied to tangents, the primitive becomes a plain loop, which can be transposed.
        return _looped(*args, **params)


_lanes_p: Primitive = Primitive(
    "lanes",
    multiple_results=True,
    holds=Holds.REGION,
    infer=lambda *_, jaxpr, lanes: [x.update((*lanes, *x.shape)) for x in jaxpr.out_avals],
    effects=inner_effects,
    expand=_looped,
    batch=_batch,
    guard=_guard,
    on_jvp=_on_jvp,
    split=_split,
)


def each_lane(fun: Flat, args: Sequence[Any], dims: Dims) -> tuple[list[Any], list[int]]:
    """The batching rule that calls `fun`, which captures nothing, once per lane."""
    pairs = zip(args, dims, strict=True)
    avals = [x.aval if dim is None else without_axis(x.aval, dim) for x, dim in pairs]
    return _batch(args, dims, jaxpr=stage(fun, avals).jaxpr, lanes=())


def only_where(mask: Any, fun: Flat, args: Sequence[Any]) -> list[Any]:
    """The guard rule that calls `fun` in the lanes where `mask` holds. The others get zeros."""
    return _guard(mask, args, {"jaxpr": stage(fun, [x.aval for x in args]).jaxpr, "lanes": ()})


def lane_by_lane(fun: Callable[[], Any]) -> Any:
    """`fun()`, an array. An enclosing `vmap` loops over its lanes, and does not batch it."""
    jaxpr, consts = stage(lambda: [fun()], [])
    return _lanes_p.bind(*consts, jaxpr=jaxpr, lanes=())[0]
