"""Vectorization."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.config import local, override
from xlafront._src.base.source import Lanes, Source, describe, located, noted, user_source
from xlafront._src.base.strictness import run_as_rule
from xlafront._src.core.jaxpr import Jaxpr, jaxprs_in
from xlafront._src.core.primitive import Params, Primitive, Rule
from xlafront._src.core.stage import Closure, StagingTrace, memoized, stage
from xlafront._src.core.trace import INTERNAL, Origin, Trace, Tracer, under
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.shape.broadcasting import batch_at
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.values.tilings import Tiling
from xlafront._src.values.types import ShapedArray, tiling_along, with_axis, without_axis

Dims = tuple[int | None, ...]


class Axis(NamedTuple):
    """A mapped axis. `name` is None unless collectives may refer to it.

    Sharding constraints split it over `mesh_axes`, if there are any. `tiling` is its own, in types.
    """

    name: Hashable
    size: int
    mesh_axes: tuple[Hashable, ...] = ()
    tiling: Tiling | None = None

    def lanes_at(self, x: Any, dim: int | None, target: int) -> Any:
        """Put the lanes of a value along `target`, copying one that they all share."""
        result = batch_at(x, dim, self.size, target)
        if dim is not None or self.tiling is None:
            return result
        return retype(result, with_axis(x.aval, target, self.size, self.tiling).tiling)

    def tiled(self, x: Any, dim: int | None, lane: ShapedArray) -> Any:
        """A rule's result, tiled as its lanes are. A rule may lose that on its way."""
        if dim is None or not (self.tiling or lane.tiling):
            return x
        along = self.tiling or tiling_along(x.aval, dim)
        return retype(x, with_axis(lane, dim, self.size, along).tiling)


class BatchTracer(Tracer):
    """One lane of `value`, along `dim`. Unbatched values are never wrapped, except for new refs."""

    __slots__ = ("_provenance", "dim", "value")

    def __init__(self, trace: "BatchTrace", value: Any, dim: int | None) -> None:
        self.aval = value.aval if dim is None else without_axis(value.aval, dim)
        self._trace = trace
        self.value = value
        self.dim = dim
        self._provenance = trace.provenance

    def _history(self) -> str:
        source, inputs = self._provenance
        text = f" It was made at {describe(source)}." if source else ""
        positions = {i for i, bit in enumerate(reversed(f"{inputs:b}")) if bit == "1"}
        return f" It differs from lane to lane.{text}{self._trace.origin.dependence(positions)}"

    def __repr__(self) -> str:
        return f"Traced<{self.aval}> along axis {self.dim} of {self.value!r}"


class BatchTrace(Trace):
    def __init__(self, axis: Axis, origin: Origin = INTERNAL) -> None:
        super().__init__(origin)
        self.axis = axis
        # For new tracers: the line being run, and a bit for each input that its operands rest on.
        self.provenance: tuple[Source | None, int] = None, 0

    def new_input(self, position: int, value: Any, dim: int | None) -> Any:
        self.provenance = None, 1 << position
        return self.join(value, dim)

    def join(self, value: Any, dim: int | None) -> Any:
        return value if dim is None else BatchTracer(self, value, dim)

    def adopt_ref(self, ref: Any, dim: int | None) -> BatchTracer:
        """Wrap a new ref even if it is unbatched: a later write may give it a batch axis."""
        return BatchTracer(self, ref, dim)

    def separate(self, args: Sequence[Any]) -> tuple[list[Any], Dims]:
        values, dims = [], []
        for x in args:
            mine = type(x) is BatchTracer and x._trace is self
            values.append(x.value if mine else x)
            dims.append(x.dim if mine else None)
        return values, tuple(dims)

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if local.settings.is_strict:
            primitive.judge_shardings(args, params)
            return run_as_rule(BatchTrace.process, self, primitive, args, params)
        dims: list[Any] = [None] * len(args)
        values, inputs = list(args), 0
        for i, x in enumerate(args):
            if type(x) is BatchTracer and x._trace is self:
                values[i], dims[i] = x.value, x.dim
                inputs |= x._provenance[1]
        if primitive.on_batch is None and dims.count(None) == len(dims):
            return self.parent.process(primitive, values, params)
        state = local
        outer, outer_source = state.trace, state.source
        source = outer_source or user_source()
        self.provenance = source, inputs
        if primitive.on_batch is not None:
            return primitive.on_batch(self, args, params)
        # A mistake in the operands is reported in terms of one lane's shapes.
        lane = primitive.result_type([x.aval for x in args], params)
        state.trace, state.source = self.parent, source
        try:
            if primitive.batch is not None:
                result, dim = primitive.batch(values, tuple(dims), **params)
                if primitive.multiple_results:
                    return self.join_results(
                        primitive, map(self.axis.tiled, result, dim, lane), dim
                    )
                return self.join(self.axis.tiled(result, dim, lane), dim)
            if primitive.elementwise:
                return self.join_results(primitive, *_elementwise(primitive, values, dims, params))
        finally:
            state.trace, state.source = outer, outer_source
        if primitive.expand is None:
            raise primitive.missing("batching")
        with under(self):
            return primitive.expand(*args, **params)

    def join_results(self, primitive: Primitive, result: Any, dim: Any) -> Any:
        if primitive.multiple_results:
            return [self.join(x, d) for x, d in zip(result, dim, strict=True)]
        return self.join(result, dim)


class _NotingBatchTrace(BatchTrace):
    """Notes each operation's batch axis, so that a NaN can be traced to its lane."""

    def __init__(self, axis: Axis, origin: Origin) -> None:
        super().__init__(axis, origin)
        self.token = object()

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if primitive.on_batch is not None or not any(map(self.owns, args)):
            return super().process(primitive, args, params)
        with StagingTrace():  # A rehearsal, since the real operation may raise.
            trial = BatchTrace(self.axis)
            result = trial.process(primitive, list(map(trial.join, *self.separate(args))), params)
        seen = [*args, *(result if primitive.multiple_results else [result])]
        axes = {x.value.aval.shape: x.dim for x in seen if self.owns(x) or trial.owns(x)}
        note = Lanes(self.token, self.axis.name, axes)
        with located(noted(local.source or user_source(), note)):
            return super().process(primitive, args, params)


def _elementwise(
    primitive: Primitive, values: Sequence[Any], dims: Sequence[int | None], params: Params
) -> tuple[Any, Any]:
    pairs = list(zip(values, dims, strict=True))
    rank = max(x.aval.ndim - (dim is not None) for x, dim in pairs)
    at = next(dim for dim in dims if dim is not None)
    aligned = all(
        x.aval.ndim <= rank - at if dim is None else dim == at and x.aval.ndim > rank
        for x, dim in pairs
    )
    if not aligned:
        at, values = (
            0,
            [x if dim is None else _lead(move_axis(x, dim, 0), rank) for x, dim in pairs],
        )
    result = primitive.bind(*values, **params)
    return result, [at] * len(result) if primitive.multiple_results else at


def _lead(x: Any, rank: int) -> Any:
    """Pad a lane's shape on the left to `rank` axes, behind the leading batch axis."""
    size, *lane = x.aval.shape
    return reshape(x, (size, *[1] * (rank - len(lane)), *lane))


def axis_aware(get_primitive: Callable[[], Primitive], rule: Rule) -> Rule:
    """An `on_batch` rule from `rule(axis, operands, dims, **params) -> (result, dim)`.

    It runs if an operand is batched, or if the operation communicates over the axis.
    """

    def on_batch(trace: BatchTrace, args: Sequence[Any], params: Params) -> Any:
        primitive, name = get_primitive(), trace.axis.name
        values, dims = trace.separate(args)
        communicates = name is not None and (
            (primitive.named_axes is not None and name in primitive.named_axes(**params))
            or any(name in jaxpr.named_axes for jaxpr in jaxprs_in(params))
        )
        if not communicates and dims.count(None) == len(dims):
            return trace.parent.process(primitive, values, params)
        with under(trace.parent):
            return trace.join_results(primitive, *rule(trace.axis, values, dims, **params))

    return on_batch


def batch_flat(
    fun: Callable[..., Sequence[Any]],
    axis: Axis,
    args: Sequence[Any],
    dims: Sequence[int | None],
    origin: Origin = INTERNAL,
) -> tuple[list[Any], Dims]:
    """Apply `fun` to all lanes at once. Returns its results and their batch axes."""
    scope: Any = contextlib.nullcontext()
    if axis.name is not None:
        scope = override(axis_sizes=(*local.settings.axis_sizes, (axis.name, axis.size)))
    kind = _NotingBatchTrace if local.settings.watches_values else BatchTrace
    with scope, kind(axis, origin) as trace:
        results = fun(
            *[trace.new_input(i, *pair) for i, pair in enumerate(zip(args, dims, strict=True))]
        )
    return trace.separate(results)


def move_batch_axes(
    axis: Axis, values: Sequence[Any], dims: Sequence[int | None], targets: Sequence[int | None]
) -> list[Any]:
    """Give each value its target batch axis. A target of None leaves it as it is."""
    return [
        x if target is None else axis.lanes_at(x, dim, target)
        for x, dim, target in zip(values, dims, targets, strict=True)
    ]


def stack_lanes(
    fun: Callable[..., Sequence[Any]],
    axis: Axis,
    args: Sequence[Any],
    dims: Sequence[int | None],
    origin: Origin = INTERNAL,
) -> list[Any]:
    """`batch_flat`, with the lanes along the first axis of every result."""
    results, found = batch_flat(fun, axis, args, dims, origin)
    return move_batch_axes(axis, results, found, [0] * len(results))


@memoized
def batch_jaxpr(
    jaxpr: Jaxpr, axis: Axis, in_dims: Dims, targets: Dims | None
) -> tuple[Closure, Dims]:
    """The jaxpr for all lanes, and its outputs' batch axes: `targets`, where those are not None."""
    out_dims: Dims = ()

    def batched(*args: Any) -> list[Any]:
        nonlocal out_dims
        outs, out_dims = batch_flat(Closure(jaxpr), axis, args, in_dims)
        if targets is None:
            return outs
        outs = move_batch_axes(axis, outs, out_dims, targets)
        out_dims = tuple(d if t is None else t for d, t in zip(out_dims, targets, strict=True))
        return outs

    avals = [
        aval if dim is None else with_axis(aval, dim, axis.size, axis.tiling)
        for aval, dim in zip(jaxpr.in_avals, in_dims, strict=True)
    ]
    return stage(batched, avals), out_dims


def is_batched(dims: Sequence[int | None]) -> tuple[bool, ...]:
    return tuple([dim is not None for dim in dims])


def leading(batched: Sequence[bool]) -> Dims:
    return tuple([0 if bit else None for bit in batched])
