"""Primitives that call Python at run time.

The first operand, `when`, masks the call. Under `vmap` every operand gains a leading axis, of size
one if it is unbatched, and the host walks the `lanes` itself: one call serves the whole batch.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.callback_errors import reporting_callback_errors
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_case
from xlafront._src.backend.host import HostCall, emit_host_call
from xlafront._src.backend.pending import finish_effects
from xlafront._src.base.source import Source, describe, user_source
from xlafront._src.core.effects import HOST, PURE
from xlafront._src.core.primitive import Params, Primitive, Rule, Zero
from xlafront._src.core.tiling_rules import whole
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.pointwise.logic import and_p
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import batch_at, batch_size
from xlafront._src.ops.shape.creation import constant_p
from xlafront._src.ops.shape.shapes import expand_dims, move_axis
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, Literal, from_host
from xlafront._src.values.convert import literal
from xlafront._src.values.types import Shape, ShapedArray, tangent_type, with_axis


class Callback:
    """`function(result_types, *ndarrays)` returns arrays that it has checked against the types."""

    def __init__(self, function: Callable[..., Sequence[np.ndarray]], label: str) -> None:
        self.function, self.label = function, label

    def __repr__(self) -> str:
        return self.label


class Check(Callback):
    """A callback that only raises. Its error learns in which lanes and iterations it did.

    Attributes:
        make_error: the failure, from the operands' values. `checkify` calls it, and does not raise.
        category: one of `checkify`'s, if the check was made by that module.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[np.ndarray]],
        make_error: Callable[..., Exception],
        source: Source,
        category: type[Exception] | None = None,
    ) -> None:
        super().__init__(function, "check")
        self.make_error, self.source, self.category = make_error, source, category


@contextlib.contextmanager
def _happening_in(places: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.args = ("\n  in ".join([str(error), *places]),)
        raise


def _result_types(*avals: ShapedArray, results: Any, lanes: Shape, **_: Any) -> list[ShapedArray]:
    return [aval.update((*lanes, *aval.shape)) for aval in results]


def _on_host(callback: Callback, results: Any, lanes: Shape) -> Callable[..., Any]:
    """The function of `(when, *operands)` that makes one call per active lane."""
    function = callback.function

    def check(lane: list[int], *operands: np.ndarray) -> Any:
        with _happening_in(f"vmap lane {i}" for i in lane):
            return function(results, *operands)

    def run(when: np.ndarray, *operands: np.ndarray) -> Sequence[np.ndarray]:
        if not lanes and when:
            return function(results, *operands)
        outs = [np.zeros((*lanes, *aval.shape), aval.storage) for aval in results]
        spread = [np.broadcast_to(x, (*lanes, *x.shape[len(lanes) :])) for x in operands]
        for lane in np.argwhere(np.broadcast_to(when, lanes)).tolist():
            index: Any = (*lane, ...)
            parts = [np.array(x[index], order="C") for x in spread]
            values = check(lane, *parts) if type(callback) is Check else function(results, *parts)
            for out, value in zip(outs, values, strict=True):
                out[index] = value
        return outs

    return run


def _impl(when: Any, *args: Any, callback: Callback, results: Any, lanes: Shape, **_: Any) -> Any:
    finish_effects()
    run = _on_host(callback, results, lanes)
    values = run(when._known(), *[np.array(x._peek(), order="C") for x in args])
    avals = _result_types(results=results, lanes=lanes)
    return [from_host(np.array(value), aval) for value, aval in zip(values, avals, strict=True)]


def _in_loops(function: Callable[..., Any], sources: Sequence[Any]) -> Callable[..., Any]:
    """`function`, with the iterations of the enclosing loops as further operands."""

    def run(*values: np.ndarray) -> Any:
        pairs = zip(values[-len(sources) :], sources, strict=True)
        with _happening_in(f"iteration {i} of the loop at {describe(at)}" for i, at in pairs):
            return function(*values[: -len(sources)])

    return run


def _lower(
    ordered: bool,
    ctx: Emitter,
    outs: Sequence[ShapedArray],
    when: Value,
    *args: Value,
    callback: Callback,
    results: Any,
    lanes: Shape,
    **_: Any,
) -> list[Value]:
    if when is ctx.reusable.get(always()) and not lanes:
        function = functools.partial(callback.function, results)
        return emit_host_call(ctx, HostCall(function, outs, ordered), args)
    call = HostCall(_on_host(callback, results, lanes), outs, ordered)
    if type(callback) is Check and (loops := ctx.counted_loops()):
        call = call._replace(function=_in_loops(call.function, [loop.source for loop in loops]))
        args = (*args, *[loop.iteration for loop in loops])
    if outs or not ordered or ctx.device_count > 1:
        return emit_host_call(ctx, call, [when, *args])

    # A check that passes, in a loop, should not cost a trip to the host.
    index = ctx.call(lambda mask: convert(reduce_or(mask, range(mask.ndim)), dtypes.int32), when)
    branches = [lambda: [], lambda: emit_host_call(ctx, call, [when, *args])]
    return emit_case(ctx, index, branches, [], effectful=True)


@functools.cache
def always() -> Literal:
    """The `when` of a call that nothing masks."""
    return literal(True, dtypes.bool_)


def _callback_primitive(name: str, ordered: bool, impl: Rule = _impl) -> Primitive:
    def jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
        if not ordered and any(aval.kind in "fc" for aval in params["results"]):
            raise ValueError(
                "pure_callback has no derivative. Give it one with custom_jvp or custom_vjp, or "
                "pass its arguments through stop_gradient."
            )
        outs = primitive.bind(*primals, **params)
        return outs, [Zero(tangent_type(x.aval)) for x in outs]

    def batch(args: Sequence[Array], axes: Sequence[Any], **params: Any) -> Any:
        size, method = batch_size(args, axes), params.get("vmap_method")
        pairs = list(zip(args, axes, strict=True))
        lead = lambda x, axis: expand_dims(x, [0]) if axis is None else move_axis(x, axis, 0)
        when, *operands = (lead(*pair) for pair in pairs)
        if method not in ("expand_dims", "broadcast_all"):
            params["lanes"] = (size, *params["lanes"])
        else:  # The callback takes the whole batch.
            when = args[0] if axes[0] is None else reduce_or(when, [0])
            if method == "broadcast_all":
                operands = [batch_at(x, axis, size) for x, axis in pairs[1:]]
            params["results"] = tuple(with_axis(aval, 0, size) for aval in params["results"])
        return primitive.bind(when, *operands, **params), [0] * len(params["results"])

    def guard(mask: Array, args: Sequence[Array], params: Params) -> Any:
        when = mask if args[0] is always() else and_p.bind(args[0], mask)
        when = expand_dims(when, range(len(params["lanes"]) - when.ndim))
        return primitive.bind(when, *args[1:], **params)

    effects = frozenset([HOST]) if ordered else PURE
    primitive = Primitive(
        name,
        infer=_result_types,
        tiling=whole,
        multiple_results=True,
        impl=impl,
        lower=functools.partial(_lower, ordered),
        jvp=jvp,
        batch=batch,
        guard=guard,
        effects=lambda **_: effects,
        opaque=True,
    )
    return primitive


debug_print_p = _callback_primitive("debug_print", ordered=True)
debug_callback_p = _callback_primitive("debug_callback", ordered=True)
check_p = _callback_primitive("check", ordered=True)
# JAX compiles these two even outside `jit`, so their errors are those of a compiled program.
_impl_as_compiled = reporting_callback_errors()(_impl)
io_callback_p = _callback_primitive("io_callback", ordered=True, impl=_impl_as_compiled)
pure_callback_p = _callback_primitive("pure_callback", ordered=False, impl=_impl_as_compiled)


def may_call_python(primitive: Primitive) -> bool:
    """Whether the operation itself, bodies aside, may have a user's code among its parameters."""
    return primitive.opaque and not primitive.holds and primitive is not constant_p


def raise_when(failed: Array, make_error: Callable[..., Exception], *operands: Array) -> None:
    """A runtime check: raise `make_error(*values)` at the call, if `failed` is true."""

    def fail(_: Any, *values: np.ndarray) -> Any:
        raise make_error(*values)

    callback = Check(fail, make_error, user_source())
    check_p.bind(failed, *operands, callback=callback, results=(), lanes=())
