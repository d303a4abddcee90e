"""Symbolic sizes in programs: as values, and being replaced by numbers."""

import functools
from collections.abc import Mapping
from typing import Any, NoReturn

from xlafront._src.base.tracebacks import with_line
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Primitive
from xlafront._src.values.array import Literal
from xlafront._src.values.convert import literal
from xlafront._src.values.sizes.dims import Dim, Size, evaluate
from xlafront._src.values.types import ShapedArray


def _has_no_value(*, size: Size, **_: object) -> NoReturn:
    raise TypeError(
        f"The symbolic size '{size}' has a value only inside a function that is being exported, or "
        "that jit traces with symbolic_shapes."
    )


def _lower(ctx: Any, out: ShapedArray, *, size: Size, aval: ShapedArray, below: Size) -> Any:
    if below is not None:
        problem = "An index is out of bounds: it is {0}, for an axis of size {1}."
        for margin in (size, below - 1 - size):
            ctx.require(margin, problem, size, below)
    return ctx.constant(size, out)


# With `below`, the value is a position along an axis of that size, and is checked to lie on it.
size_value_p = Primitive(
    "dim_as_value", infer=lambda *, aval, **_: aval, impl=_has_no_value, lower=_lower, cheap=True
)


def specialize(jaxpr: Jaxpr, values: Mapping[str, Size]) -> Jaxpr:
    """The program for these values of its variables. No rule of differentiation may run on it
    afterwards, since a user's rule can close over a symbolic size.
    """

    @functools.cache
    def of_type(aval: ShapedArray) -> ShapedArray:
        if not aval.is_symbolic:
            return aval
        shape = tuple(evaluate(size, values) for size in aval.shape)
        return type(aval)(shape, aval.dtype, aval.weak_type, aval.vma, aval.tiling, aval.memory)

    def of_parameter(x: Any) -> Any:
        if isinstance(x, tuple):
            return getattr(x, "_make", tuple)(map(of_parameter, x))
        if isinstance(x, Jaxpr):
            return of_jaxpr(x)
        return of_type(x) if isinstance(x, ShapedArray) else evaluate(x, values)

    @functools.cache
    def of_jaxpr(jaxpr: Jaxpr) -> Jaxpr:
        env: dict[Any, Any] = {var: Var(of_type(var.aval)) for var in jaxpr.invars}
        read: Any = lambda atom: atom if type(atom) is Literal else env[atom]
        eqns = []
        for eqn in jaxpr.eqns:
            params = {name: of_parameter(value) for name, value in eqn.params.items()}
            if eqn.primitive is size_value_p and Dim not in map(type, params.values()):
                env[eqn.outvars[0]] = _settled(eqn, **params)
                continue
            outvars = [Var(of_type(var.aval)) for var in eqn.outvars]
            eqns.append(Eqn(eqn.primitive, [*map(read, eqn.invars)], outvars, params, eqn.source))
            env.update(zip(eqn.outvars, outvars, strict=True))
        return Jaxpr([*map(read, jaxpr.invars)], [*map(read, jaxpr.outvars)], eqns)

    return of_jaxpr(jaxpr)


def _settled(eqn: Eqn, size: int, aval: ShapedArray, below: int | None) -> Atom:
    if below is not None and not 0 <= size < below:
        error = IndexError(f"An index is out of bounds: it is {size}, for an axis of size {below}.")
        raise with_line(error, eqn.source)
    return literal(size, aval.dtype, aval.weak_type)
