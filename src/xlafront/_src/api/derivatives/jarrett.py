"""Forward mode inside reverse mode, for elementwise functions (arXiv 1810.08297)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.api.trees import check_callable, flatten_operands, stage_tree
from xlafront._src.base.generics import R
from xlafront._src.base.lists import Mask, cut, either, keep
from xlafront._src.base.source import describe, function_name, warn
from xlafront._src.control.custom_rule import apply_linear, bind_custom, custom_call_p, custom_lin_p
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds, Zero
from xlafront._src.core.stage import Closure, stage
from xlafront._src.ops.pointwise.elementwise import add_tangents, convert
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p, broadcast_to, filled
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import has_state
from xlafront._src.transforms.jvp import fill_zeros, jvp_flat, nonzero, zero_for
from xlafront._src.transforms.replay import replay_jaxpr
from xlafront._src.values.array import Array


def _keeps_positions(eqn: Eqn) -> bool:
    if eqn.primitive is broadcast_in_dim_p:
        rank, dims = len(eqn.params["shape"]), eqn.params["broadcast_dimensions"]
        return dims == tuple(range(rank - len(dims), rank))
    return eqn.primitive.elementwise or not eqn.outvars


def _forward_form(eqn: Eqn) -> Closure:
    """What forward mode computes for a `custom_vjp`: the transpose of its backward rule."""
    return stage(functools.partial(apply_linear, **eqn.params), [x.aval for x in eqn.invars])


def _mixing_equation(jaxpr: Jaxpr, inputs: Mask) -> Eqn | None:
    """The first equation that moves or combines elements that depend on the given inputs."""
    reached = set(keep(jaxpr.invars, inputs))
    for eqn in jaxpr.eqns:
        mask = tuple(atom in reached for atom in eqn.invars)
        if not any(mask):
            continue
        reached.update(eqn.outvars)
        if eqn.primitive.holds is Holds.LOOP:
            consts, carries = eqn.params["num_consts"], eqn.params["num_carry"]
            if any(mask[consts + carries :]) or len(eqn.outvars) > carries:
                return eqn
            floats = [x.aval.kind == "f" for x in eqn.invars]
            mask = either(mask, [bit and 0 <= i - consts < carries for i, bit in enumerate(floats)])
        elif eqn.primitive is custom_lin_p:
            forward, captured = _forward_form(eqn)
            if found := _mixing_equation(forward, (False,) * len(captured) + mask):
                return found
        elif eqn.primitive.holds not in (Holds.CALL, Holds.BRANCHES):
            if _keeps_positions(eqn):
                continue
            return eqn
        for inner in eqn.bodies:
            if found := _mixing_equation(inner, mask[len(mask) - len(inner.invars) :]):
                return found
    return None


def _check_elementwise(jaxpr: Jaxpr, inputs: Mask, name: str) -> None:
    if eqn := _mixing_equation(jaxpr, inputs):
        raise TypeError(
            f"jarrett needs an elementwise function, but {name} applies {eqn.primitive} at "
            f"{describe(eqn.source)}. Wrap only the elementwise part, or use checkpoint."
        )
    if has_state(jaxpr) or any(aval.kind == "c" for aval in jaxpr.in_avals + jaxpr.out_avals):
        raise TypeError(f"jarrett needs an elementwise function of real arrays; {name} is not one.")


def _mixing_in_rules(jaxpr: Jaxpr, perturbed: Mask) -> Eqn | None:
    """The first equation of the derivative that moves or combines elements of the tangents."""
    if custom_call_p not in jaxpr.primitives:
        return None

    def push(*values: Array) -> list[Array]:
        primals, given = cut(values, len(perturbed))
        _, tangents = jvp_flat(Closure(jaxpr), primals, fill_zeros(perturbed, given, primals))
        return keep(tangents, nonzero(tangents))

    tangent_types = keep(jaxpr.in_avals, perturbed)
    derivative = prune(stage(push, [*jaxpr.in_avals, *tangent_types])).jaxpr
    others = len(derivative.invars) - len(tangent_types)
    return _mixing_equation(derivative, (False,) * others + (True,) * len(tangent_types))


def _jvp(jaxpr: Jaxpr, name: str, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """Each partial derivative is a diagonal, and comes from one forward pass."""
    _check_elementwise(jaxpr, nonzero(tangents), name)
    if eqn := _mixing_in_rules(jaxpr, nonzero(tangents)):
        warn(
            f"jarrett saves no memory for {name}: a custom derivative rule in it mixes elements, "
            f"with {eqn.primitive} at {describe(eqn.source)}. Wrap only the elementwise part.",
            UserWarning,
        )
        return jvp_flat(Closure(jaxpr), primals, tangents)
    record, replay = replay_jaxpr(jaxpr, None)
    outs, saved = cut(Closure(record)(*primals), len(jaxpr.outvars))
    inputs, totals = [*primals, *saved], [zero_for(x) for x in outs]
    for position in keep(range(len(primals)), nonzero(tangents)):
        seeds = [filled(x.aval, 1) if i == position else zero_for(x) for i, x in enumerate(inputs)]
        for i, slope in enumerate(jvp_flat(Closure(replay), inputs, seeds)[1]):
            if type(slope) is not Zero:
                term = convert(tangents[position], slope.dtype) * slope
                totals[i] = add_tangents(totals[i], broadcast_to(term, slope.shape))
    return outs, totals


def jarrett(fun: Callable[..., R]) -> Callable[..., R]:
    """Make reverse mode save one array per differentiated input of an elementwise function.

    That holds however long its chain of operations is.

    Args:
        fun: a function of positional arguments, made of elementwise operations. Others are refused.

    Returns:
        A function with the same values and derivatives as `fun`.

    Example:
        >>> f = xf.jarrett(lambda x: xnp.sin(xnp.sin(xnp.sin(x))))
        >>> print(xf.grad(f)(0.0))
        1.0
    """
    check_callable(fun, "jarrett")
    name = function_name(fun)

    @wraps(fun)
    def wrapped(*args: Any) -> Any:
        operands, in_tree = flatten_operands(args, f"In jarrett of {name}, the argument")
        (jaxpr, consts), out_tree = stage_tree(fun, in_tree, [x.aval for x in operands], "jarrett")
        _check_elementwise(jaxpr, (False,) * len(consts) + (True,) * len(operands), name)
        rule = lambda primals, tangents: _jvp(jaxpr, name, primals, tangents)
        return out_tree.unflatten(bind_custom(Closure(jaxpr), rule, [*consts, *operands], [], name))

    return wrapped
