"""Attention over long sequences as three equations: itself, its tangent, and that one's transpose.

Each takes the operands that its parameter `names` lists, and then those below.

    attention            -> out, and with `saves` also top and total
    attention_tangent    out, top, total, the tangents of those in `varied` -> the tangent of out
    attention_cotangent  out, top, total, the cotangent of out -> the cotangents of `varied`

For the last two, `out`, `top` and `total` only spare work. Their own derivatives ignore those, and
go through `in_strips`.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, Literal

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.lists import cut
from xlafront._src.core.primitive import Primitive, Zero, is_undefined_primal
from xlafront._src.core.tiling_rules import Claim, claims
from xlafront._src.library.nn.attention import blocks, cudnn
from xlafront._src.library.nn.attention.devices import on_each_device, split_by_lanes_only
from xlafront._src.library.nn.attention.planning import plan_for
from xlafront._src.library.nn.attention.scores import PER_SCORE, Operands, Spec, score_dtype
from xlafront._src.library.nn.attention.sweep import Plan
from xlafront._src.library.nn.attention.whole import Attended, at_once, in_strips
from xlafront._src.ops.shape.broadcasting import batch_at, batch_size, instantiate
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.transforms.jvp import jvp_flat, zero_for
from xlafront._src.transforms.split import linearize_flat
from xlafront._src.transforms.transpose import backward_pass
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

Names = tuple[str, ...]
Formula = Callable[[Operands, Spec], Array]


def _unpacked(args: Sequence[Array], names: Names) -> tuple[Operands, Attended, list[Array]]:
    operands, saved, linear = cut(args, len(names), 3)
    return dict(zip(names, operands, strict=True)), Attended(*saved), linear


def _varying(
    formula: Formula, operands: Operands, varied: Names, spec: Spec
) -> Callable[..., list[Array]]:
    return lambda *xs: [formula(operands | dict(zip(varied, xs, strict=True)), spec)]


def _tangent_of(
    formula: Formula, *args: Array, names: Names, varied: Names, spec: Spec
) -> list[Array]:
    operands, _, tangents = _unpacked(args, names)
    primals = [operands[name] for name in varied]
    return jvp_flat(_varying(formula, operands, varied, spec), primals, tangents)[1]


def _cotangents_of(
    formula: Formula, *args: Array, names: Names, varied: Names, spec: Spec
) -> list[Array]:
    operands, _, cts = _unpacked(args, names)
    primals = [operands[name] for name in varied]
    _, linear, _ = linearize_flat(_varying(formula, operands, varied, spec), primals)
    return list(map(instantiate, backward_pass(linear, cts)))


def _out_at_once(operands: Operands, spec: Spec) -> Array:
    return at_once(operands, spec).out


# What the equations are lowered to. `way` is a plan, `_CUDNN`, or None for all the scores at once.
# In the last case the derivatives repeat the forward pass, and XLA merges the two.

_CUDNN: Final = "cudnn"
Way = Plan | Literal["cudnn"] | None


def _attend(*args: Array, way: Way, names: Names, spec: Spec, saves: bool) -> list[Array]:
    operands = dict(zip(names, args, strict=True))
    if way == _CUDNN:
        return cudnn.forward(operands, spec, saves)
    result = at_once(operands, spec) if way is None else blocks.forward(operands, spec, way)
    return list(result) if saves else [result.out]


def _push_forward(
    *args: Array, way: Plan | None, names: Names, varied: Names, spec: Spec
) -> list[Array]:
    if way is None:
        return _tangent_of(_out_at_once, *args, names=names, varied=varied, spec=spec)
    operands, saved, linear = _unpacked(args, names)
    tangents = dict(zip(varied, linear, strict=True))
    return [blocks.push_forward(operands, saved, tangents, spec, way)]


def _pull_back(*args: Array, way: Way, names: Names, varied: Names, spec: Spec) -> list[Array]:
    if way is None:
        return _cotangents_of(_out_at_once, *args, names=names, varied=varied, spec=spec)
    operands, saved, (ct,) = _unpacked(args, names)
    if way == _CUDNN:
        return cudnn.pull_back(operands, saved, ct, varied, spec)
    return blocks.pull_back(operands, saved, ct, varied, spec, way)


def _lower(
    fun: Callable[..., list[Array]],
    ctx: Emitter,
    outs: Sequence[ShapedArray],
    *args: Value,
    uses_cudnn: bool,
    **params: Any,
) -> list[Value]:
    names, varied = params["names"], params.get("varied", ())
    out = args[len(names)].aval if varied else outs[0]
    # For each argument and each result, the operand whose axes it has.
    is_tangent, like_query = fun is _push_forward, itertools.repeat("query")
    arg_names = itertools.chain(names, ["query"] * 3, varied if is_tangent else like_query)
    result_names = varied if fun is _pull_back else like_query
    # The equation's type has settled what varies between devices, so its steps need not.
    uniform = [Value(x.name, ShapedArray(x.aval.shape, x.aval.dtype)) for x in args]
    if uses_cudnn and not is_tangent:  # cuDNN has no forward mode.
        named = list(zip(arg_names, uniform, strict=False))
        types = list(zip(result_names, outs, strict=False))
        kernel = functools.partial(fun, way=_CUDNN, **params)
        results = on_each_device(ctx, kernel, out, named, types)
    elif plan := plan_for(ctx, out, args[1].aval, params["spec"]):
        by_lanes = functools.partial(split_by_lanes_only, ctx)
        results = ctx.call(fun, *map(by_lanes, uniform, arg_names), way=plan, **params)
        results = list(map(by_lanes, results, result_names))
    else:
        results = ctx.call(fun, *uniform, way=None, **params)
    return [Value(x.name, aval) for x, aval in zip(results, outs, strict=True)]


def _out_type(query: ShapedArray, _: ShapedArray, value: ShapedArray) -> ShapedArray:
    return ShapedArray((*query.shape[:-1], value.shape[-1]), query.dtype)


def _attention_type(query: ShapedArray, *rest: ShapedArray, saves: bool, **_: object) -> Any:
    statistic = ShapedArray((*query.shape[:-1], 1), score_dtype(query.dtype))
    out = _out_type(query, *rest[:2])
    return [out, statistic, statistic] if saves else [out]


def _like_the_result(
    out: ShapedArray, *operands: ShapedArray, names: Names, **_: object
) -> Iterator[Claim]:
    """Any operand may split the batch and the heads."""
    batch = range(out.ndim - 3)
    for name, x in zip(names, operands, strict=False):
        heads = [out.ndim - 2] if name in PER_SCORE else [None, out.ndim - 2]
        yield from claims(x, [*batch, *heads])


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, saves: bool, **params: Any
) -> tuple[list[Array], list[Any]]:
    saved = attention_p.bind(*primals, saves=True, **params)
    given = {n: t for n, t in zip(params["names"], tangents, strict=True) if type(t) is not Zero}
    (tangent,) = tangent_p.bind(*primals, *saved, *given.values(), varied=tuple(given), **params)
    if not saves:
        return saved[:1], [tangent]
    return saved, [tangent, *map(zero_for, saved[1:])]


def _higher_jvp(
    derivative: Callable[..., list[Array]],
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    uses_cudnn: bool,
    **params: Any,
) -> tuple[list[Array], list[Any]]:
    return jvp_flat(functools.partial(derivative, in_strips, **params), primals, tangents)


def _fixed(args: Sequence[Any]) -> Sequence[Array]:
    if any(map(is_undefined_primal, args)):
        raise NotImplementedError(
            "Cannot transpose dot_product_attention, which is linear only in its value."
        )
    return args


def _transpose(cts: Sequence[Any], *args: Any, saves: bool, **params: Any) -> list[Array | None]:
    query, key, value, *rest = args
    _fixed([query, key, *rest])
    operands = query, key, instantiate(Zero(value.aval)), *rest
    saved = attention_p.bind(*operands, saves=True, **params)
    (ct,) = cotangent_p.bind(*operands, *saved, instantiate(cts[0]), varied=("value",), **params)
    return [None, None, ct] + [None] * len(rest)


def _transpose_tangent(
    cts: Sequence[Any], *args: Any, varied: Names, **params: Any
) -> list[Array | None]:
    fixed = _fixed(args[: len(params["names"]) + 3])
    results = cotangent_p.bind(*fixed, instantiate(cts[0]), varied=varied, **params)
    return [None] * len(fixed) + results


def _transpose_cotangent(cts: Sequence[Any], *args: Any, **params: Any) -> list[Array | None]:
    fixed = _fixed(args[: len(params["names"]) + 3])
    return [None] * len(fixed) + tangent_p.bind(*fixed, *map(instantiate, cts), **params)


def _with_lanes(
    args: Sequence[Array], axes: Sequence[int | None], names: Names, varied: Names = ()
) -> list[Array]:
    """The lanes become a first batch axis. A bias or a mask that they share is not copied."""
    size = batch_size(args, axes)
    shared = [i for i, name in enumerate(names) if name in PER_SCORE and name not in varied]
    return [
        batch_at(x, axis, 1 if axis is None and i in shared else size)
        for i, (x, axis) in enumerate(zip(args, axes, strict=True))
    ]


def _batch(
    primitive: Callable[[], Primitive], args: Sequence[Array], axes: Sequence[Any], **params: Any
) -> tuple[list[Array], list[int]]:
    operands = _with_lanes(args, axes, params["names"], params.get("varied", ()))
    results = primitive().bind(*operands, **params)
    return results, [0] * len(results)


def _batch_attention(
    args: Sequence[Array], axes: Sequence[int | None], **params: Any
) -> tuple[list[Array], Sequence[int | None]]:
    """Lanes that differ only in the value share their scores, as parts of one wider value."""
    (query, key, value, *rest), axis = args, axes[2]
    shares_scores = axes.count(None) == len(axes) - 1
    if axis is None or not shares_scores or params["uses_cudnn"] or value.aval.tiling:
        return _batch(lambda: attention_p, args, axes, **params)
    value = move_axis(value, axis, value.ndim - 2)
    *outer, lanes, width = value.shape
    wide = reshape(value, (*outer, lanes * width))
    out, *statistics = attention_p.bind(query, key, wide, *rest, **params)
    results = [reshape(out, (*out.shape[:-1], lanes, width)), *statistics]
    return results, [out.ndim - 1, *[None] * len(statistics)]


def _by_example(*avals: ShapedArray, names: Names, **_: object) -> tuple[int, range]:
    return len(avals) - len(names) - 3, range(avals[0].ndim - 3)


def _cost(query: ShapedArray, key: ShapedArray, *_: ShapedArray, **__: object) -> int:
    return 2 * key.shape[-3]


attention_p: Primitive = Primitive(
    "attention",
    infer=_attention_type,
    multiple_results=True,
    tiling=_like_the_result,
    cost=_cost,
    lower=functools.partial(_lower, _attend),
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch_attention,
)
tangent_p: Primitive = Primitive(
    "attention_tangent",
    infer=lambda *avals, **_: [_out_type(*avals[:3])],
    multiple_results=True,
    tiling=_like_the_result,
    cost=_cost,
    lower=functools.partial(_lower, _push_forward),
    jvp=functools.partial(_higher_jvp, _tangent_of),
    transpose=_transpose_tangent,
    slicewise=_by_example,
    batch=functools.partial(_batch, lambda: tangent_p),
)
cotangent_p: Primitive = Primitive(
    "attention_cotangent",
    infer=lambda *avals, names, varied, **_: [avals[names.index(name)] for name in varied],
    multiple_results=True,
    tiling=lambda out, *_, **__: claims(out, range(out.ndim)),  # Each is split as its operand is.
    cost=_cost,
    lower=functools.partial(_lower, _pull_back),
    jvp=functools.partial(_higher_jvp, _cotangents_of),
    transpose=_transpose_cotangent,
    slicewise=_by_example,
    batch=functools.partial(_batch, lambda: cotangent_p),
)
