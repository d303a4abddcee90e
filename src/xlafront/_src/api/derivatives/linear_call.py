"""`linear_call`: a linear function with a transpose of the user's."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.trees import FlatFunction, check_callable, flatten_operands
from xlafront._src.base.config import local
from xlafront._src.base.generics import R
from xlafront._src.base.lists import cut
from xlafront._src.base.source import function_name
from xlafront._src.control.captured import call_replacing, captured_by
from xlafront._src.control.custom_rule import bind_custom
from xlafront._src.core.primitive import is_undefined_primal
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.ops.pointwise.elementwise import add_tangents, convert
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.transforms.jvp import jvp_flat, nonzero, zero_for
from xlafront._src.transforms.replay import needs_saved_values, silenced
from xlafront._src.values import tree

# A linear map on arrays: `(residuals, linear operands) -> results`.
LinearMap = Callable[[Sequence[Any], Sequence[Any]], list[Any]]


def linear_call(
    fun: Callable[[Any, Any], R],
    fun_transpose: Callable[[Any, Any], Any],
    residual_args: Any,
    linear_args: Any,
) -> R:
    """Call a linear function, and say what its transpose is.

    Reverse mode and `linear_transpose` call `fun_transpose`, and transposing that gives `fun`
    again. The derivative with respect to the residuals is that of `fun`.

    Args:
        fun: `fun(residual_args, linear_args)`, linear in its second argument.
        fun_transpose: `fun_transpose(residual_args, cotangent)`, a pytree like `linear_args`.
        residual_args, linear_args: pytrees of arrays.

    Returns:
        `fun(residual_args, linear_args)`.

    Example:
        >>> shift = lambda by, x: xnp.roll(x, by)
        >>> back = lambda by, ct: xnp.roll(ct, -by)
        >>> first = lambda x: xf.custom_derivatives.linear_call(shift, back, 1, x)[0]
        >>> print(xf.grad(first)(xnp.zeros(3)))
        [0. 0. 1.]
    """
    check_callable(fun, "linear_call")
    check_callable(fun_transpose, "linear_call")
    if local.trace.parent is None:
        return fun(residual_args, linear_args)
    name = function_name(fun)
    residuals, residual_tree = flatten_operands(residual_args, "In linear_call, residual_args")
    linear, linear_tree = flatten_operands(linear_args, "In linear_call, linear_args")
    flat = FlatFunction(fun, tree.tuple_structure([residual_tree, linear_tree]))
    avals, linear_avals = [x.aval for x in residuals + linear], [x.aval for x in linear]
    without_own_refs = lambda *xs: with_cells(lambda: flat(*xs), [], [])[0]
    jaxpr, consts = stage(without_own_refs, avals, Origin("linear_call", name))
    # The transpose is traced only when it is needed, since it may be a `linear_call` itself.
    captured = [x for x in captured_by(fun_transpose) if isinstance(x, Tracer)]
    sizes = len(captured), len(consts)

    def forward(fixed: Sequence[Any], xs: Sequence[Any]) -> list[Any]:
        return Closure(jaxpr)(*fixed[len(captured) :], *xs)

    def transposed(*leaves: Any) -> list[Any]:
        in_tree = tree.tuple_structure([residual_tree, flat.out_tree])
        back = FlatFunction(fun_transpose, in_tree)
        cts, _ = with_cells(lambda: back(*leaves), [], [])
        if back.out_tree != linear_tree or [x.shape for x in cts] != [
            x.shape for x in linear_avals
        ]:
            raise TypeError(
                f"The transpose of {name} must return the structure and shapes of linear_args, "
                f"{linear_tree.unflatten(linear_avals)}, but returns "
                f"{back.out_tree.unflatten([x.aval for x in cts])}."
            )
        return [convert(x, aval.dtype) for x, aval in zip(cts, linear_avals, strict=True)]

    def backward(fixed: Sequence[Any], cts: Sequence[Any]) -> list[Any]:
        current, _, saved = cut(fixed, *sizes)
        return call_replacing(captured, current, transposed, [*saved, *cts])

    results = _bind(forward, backward, [*captured, *consts, *residuals], linear, name)
    return flat.out_tree.unflatten(results)


def _bind(
    forward: LinearMap, backward: LinearMap, fixed: Sequence[Any], linear: Sequence[Any], name: str
) -> list[Any]:
    count = len(fixed)
    body = stage(lambda *xs: forward(xs[:count], xs[count:]), [x.aval for x in (*fixed, *linear)])

    def on_tangents(saved: Sequence[Any], ts: Sequence[Any]) -> list[Any]:
        """The map without its effects, which have happened, unless it is made of those."""
        if needs_saved_values(body.jaxpr, None):
            return body(*saved, *ts)
        return silenced(body, name)(*saved, *ts)

    def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        (saved, xs), (saved_tangents, ts) = cut(primals, count), cut(tangents, count)
        outs = _bind(forward, backward, saved, xs, name)
        total = list(map(zero_for, outs))
        if any(nonzero(ts)):
            total = _bind(on_tangents, backward, saved, list(map(instantiate, ts)), name)
        if any(nonzero(saved_tangents)):
            quiet = silenced(body, f"For the derivative of its residuals, {name}")
            _, terms = jvp_flat(lambda *now: quiet(*now, *xs), saved, saved_tangents)
            total = list(map(add_tangents, total, terms))
        return outs, total

    def transpose(cts: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
        saved = operands[:count]
        if any(map(is_undefined_primal, saved)):
            raise NotImplementedError(f"Cannot transpose {name} in its residual_args.")
        return [None] * count + _bind(backward, forward, saved, list(map(instantiate, cts)), name)

    return bind_custom(body, jvp, [*fixed, *linear], [], name, transpose)
