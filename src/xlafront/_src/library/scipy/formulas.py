"""Elementwise primitives that are given by a formula, with derivatives of every order.

A derivative is one more primitive, which evaluates the formula in forward mode. So it has the
formula's precision, it may pass through loops, a case that is not selected cannot poison it, and
reverse mode saves one array for each operand.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import evaluates_eagerly
from xlafront._src.library.numpy.shapes import broadcast_shapes
from xlafront._src.ops.pointwise.double import evaluate, lower_in_double
from xlafront._src.ops.pointwise.elementwise import INEXACT, elementwise, select
from xlafront._src.ops.pointwise.series import MAX_TERMS, State
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled, instantiate
from xlafront._src.transforms.jvp import jvp_flat, zero_for
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import ShapedArray

Formula = Callable[..., Array]
_MOST_OPERANDS = 5  # Of a distribution: a point, two shapes, a location and a scale.


def derivative(formula: Formula, position: int) -> Formula:
    """The partial derivative of an elementwise formula."""

    def slope(*args: Array, **params: object) -> Array:
        tangents = [filled(x.aval, 1) if i == position else zero_for(x) for i, x in enumerate(args)]
        return instantiate(jvp_flat(lambda *xs: [formula(*xs, **params)], args, tangents)[1][0])

    return slope


def _shape(args: Sequence[Array]) -> tuple[int, ...]:
    return broadcast_shapes(*[x.shape for x in args])


def _scipy_rule(name: str) -> Callable[..., np.ndarray]:
    def rule(*args: np.ndarray) -> np.ndarray:
        wide = np.complex128 if args[0].dtype.kind == "c" else np.float64
        return scipy_function("scipy.special", name)(*[x.astype(wide) for x in args])

    return rule


def by_formula(
    name: str,
    formula: Formula,
    slopes: Mapping[int, Formula | None] | None = None,
    *,
    scipy: bool = False,
    double: bool = True,
) -> Formula:
    """Declare a primitive, and return the function that binds it.

    Args:
        name: the primitive's.
        formula: `(*operands, **params)`. Operands have one dtype, and are not yet broadcast.
        slopes: by an operand's position, a better formula for the derivative in it, or None if the
            operand is a whole number.
        scipy: small eager calls go to the function of `scipy.special` with this name.
        double: work in double precision, and not in that of the operands.
    """
    known = slopes or {}

    def differentiated(*args: Array, along: tuple[int, ...] = (), **params: object) -> Array:
        """`along` has the position of an operand for each time that it is differentiated."""
        found = formula
        for count, position in enumerate(along):
            found = (None if count else known.get(position)) or derivative(found, position)
        return broadcast_to(found(*args, **params), _shape(args))

    def partial(position: int) -> Formula | None:
        def share(
            t: Array, _: Array, *args: Array, along: tuple[int, ...] = (), **params: object
        ) -> Array:
            return t * slope_p.bind(*args, along=(*along, position), **params)

        return share if known.get(position, formula) else None

    def declare(name: str, numpy: Callable[..., np.ndarray] | None) -> Primitive:
        lower = lower_in_double(differentiated, double)
        expand = functools.partial(evaluate, differentiated, double=double)
        partials = map(partial, range(_MOST_OPERANDS))
        return elementwise(name, INEXACT, numpy, lower, *partials, expand=expand)

    slope_p = declare(f"{name}_slope", None)
    return declare(name, _scipy_rule(name) if scipy else None).bind


def converged(
    first: State, step: Callable[..., tuple[Array, State]], *args: Array, limit: int = MAX_TERMS
) -> State:
    """Repeat a step of an elementwise formula until each element is done.

    Args:
        first: the first state.
        step: `(n, state, *args)`, whether to go on and the next state, for n = 1, 2, ...
        args: passed to `step`.
        limit: the most steps. An element that needs more becomes NaN.

    Returns:
        The state that each element had after the step that told it to stop.
    """
    shape = _shape([*first, *args])

    def unfinished(carry: list[Array]) -> Array:
        return reduce_or(carry[1], range(len(shape))) & (carry[0] <= limit)

    def advance(carry: list[Array]) -> list[Array]:
        n, active, *state = carry
        going, new = step(n, state, *args)
        kept = [select(active, x, old) for x, old in zip(new, state, strict=True)]
        return [n + 1, active & going, *kept]

    count = filled(ShapedArray((), dtypes.to_real(first[0].dtype)), 1)
    carry = [count, filled(ShapedArray(shape, dtypes.bool_), True)]
    carry += [broadcast_to(x, shape) for x in first]
    if evaluates_eagerly():  # A few steps on NumPy cost less than staging one.
        while unfinished(carry):
            carry = advance(carry)
    else:
        carry = while_loop(unfinished, advance, carry)
    return [x * select(carry[1], scalar_like(x, np.nan), 1) for x in carry[2:]]
