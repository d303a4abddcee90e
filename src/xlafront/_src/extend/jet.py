"""Taylor-mode differentiation: an interpreter whose values are truncated power series.

Linear and bilinear operations, `div` and `exp` have recurrences here. Any other operation y = f(x)
is reduced by one order through its derivative rule, since y' = f'(x) x' holds between series too.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes

from xlafront._src.api.trees import as_operands, check_callable, stage_tree
from xlafront._src.base.lists import Mask, cut, keep, spread
from xlafront._src.base.source import describe
from xlafront._src.base.strictness import as_rule
from xlafront._src.control.custom_rule import custom_call_p
from xlafront._src.core.boundary import boundary
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import LINEAR, Holds
from xlafront._src.core.stage import Closure, stage_with
from xlafront._src.extend.interpreter import Interpreter
from xlafront._src.extend.jaxprs import eval_eqn
from xlafront._src.ops.effects.refs import set_p
from xlafront._src.ops.index.gather import gather_p
from xlafront._src.ops.pointwise import elementwise
from xlafront._src.ops.pointwise.arithmetic import div_p, max_p, min_p
from xlafront._src.ops.pointwise.transcendental import exp_p
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled, instantiate
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.transforms.jvp import fill_zeros, jvp_flat, nonzero
from xlafront._src.transforms.replay import silenced
from xlafront._src.values import tree
from xlafront._src.values.array import Array

# With the `linear` ones, the operations whose second derivative is zero wherever it exists.
_PIECEWISE_LINEAR = frozenset(
    [
        *(elementwise.add_p, elementwise.sub_p, elementwise.neg_p),
        *(elementwise.convert_element_type_p, max_p, min_p, gather_p),
    ]
)


class Series(NamedTuple):
    """`terms[k]` is the coefficient of the k-th power. A constant stays a plain array."""

    terms: tuple[Array, ...]


def _value(x: Any) -> Any:
    return x.terms[0] if type(x) is Series else x


def _total(terms: Any) -> Array:
    return functools.reduce(operator.add, terms)


class _Taylor(Interpreter):
    keeps_rules = False  # `apply` goes through a custom rule itself.

    def __init__(self, order: int) -> None:
        self.order = order

    def as_series(self, x: Any) -> Any:
        if type(x) is Series or x.aval.kind not in "fc":
            return x
        return Series((x, *[filled(x.aval, 0)] * self.order))

    def apply(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        primitive, varies = eqn.primitive, tuple([type(x) is Series for x in values])
        if not any(varies):
            return eval_eqn(eqn, *values)
        if primitive is set_p:
            raise NotImplementedError(
                f"jet cannot follow a series into a Ref from outside, at {describe(eqn.source)}."
            )
        if primitive.holds is Holds.LOOP:  # A carry may start as a constant.
            consts, carry, xs = cut(values, eqn.params["num_consts"], eqn.params["num_carry"])
            values = [*consts, *map(self.as_series, carry), *xs]
        if primitive.holds in (Holds.LOOP, Holds.BRANCHES):
            return Interpreter.apply(_Uniform(self), eqn, values)
        if primitive.holds in (Holds.CALL, Holds.REGION) and primitive is not custom_call_p:
            return super().apply(eqn, values)
        if all(var.aval.kind not in "fc" for var in eqn.outvars):
            return eval_eqn(eqn, *map(_value, values))
        # An operation with any number of operands lists more partials than this equation needs.
        partials = (primitive.partials or varies)[: len(varies)]
        is_linear_in = [rule is LINEAR for rule in keep(partials, varies)]
        if primitive.linear or primitive in _PIECEWISE_LINEAR or is_linear_in == [True]:
            return self._termwise(eqn, values, varies)
        if is_linear_in == [True, True] and len(values) == 2:
            return [self._product(eqn, values[0].terms, values[1].terms)]
        if primitive is div_p:
            return [self._quotient(*values)]
        if primitive is exp_p:
            return [self._exponential(values[0].terms)]
        return self._by_derivative(eqn, values, varies)

    def _termwise(self, eqn: Eqn, values: list[Any], varies: Mask) -> list[Any]:
        primals, operation = list(map(_value, values)), functools.partial(eval_eqn, eqn)
        rows = [operation(*primals)]
        for k in range(1, self.order + 1):
            terms = fill_zeros(varies, [x.terms[k] for x in keep(values, varies)], primals)
            rows.append(list(map(instantiate, jvp_flat(operation, primals, terms)[1])))
        columns = zip(*rows, strict=True)
        return [Series(terms) if terms[0].aval.kind in "fc" else terms[0] for terms in columns]

    def _product(self, eqn: Eqn, xs: Sequence[Array], ys: Sequence[Array]) -> Series:
        term = lambda k: _total(eval_eqn(eqn, xs[j], ys[k - j])[0] for j in range(k + 1))
        return Series(tuple(map(term, range(self.order + 1))))

    def _quotient(self, x: Any, y: Any) -> Series:
        xs, ys = self.as_series(x).terms, self.as_series(y).terms
        terms = [div_p.bind(xs[0], ys[0])]
        for k in range(1, self.order + 1):
            known = _total(elementwise.mul_p.bind(terms[j], ys[k - j]) for j in range(k))
            terms.append(div_p.bind(elementwise.sub_p.bind(xs[k], known), ys[0]))
        return Series(tuple(terms))

    def _exponential(self, xs: Sequence[Array]) -> Series:
        terms = [exp_p.bind(xs[0])]
        for k in range(1, self.order + 1):
            terms.append(_total(j * xs[j] * terms[k - j] for j in range(1, k + 1)) / k)
        return Series(tuple(terms))

    def _by_derivative(self, eqn: Eqn, values: list[Any], varies: Mask) -> list[Any]:
        def tangents_only(*args: Any) -> tuple[list[Any], Mask]:
            primals, given = cut(args, len(values))
            operation = functools.partial(eval_eqn, eqn)
            _, tangents = jvp_flat(operation, primals, fill_zeros(varies, given, primals))
            return keep(tangents, nonzero(tangents)), nonzero(tangents)

        avals = [_value(x).aval for x in values]
        derivative, nonzero_out = stage_with(tangents_only, avals + keep(avals, varies))
        if derivative.jaxpr.effects:
            derivative = silenced(derivative, f"Under jet, the derivative of {eqn.primitive}")
        jaxpr, consts = prune(derivative)
        lower = _Taylor(self.order - 1)
        shortened = lambda terms: Series(tuple(terms)) if lower.order else terms[0]
        points = [shortened(x.terms[:-1]) if type(x) is Series else x for x in values]
        speeds = [
            shortened([k * term for k, term in enumerate(x.terms) if k])
            for x in keep(values, varies)
        ]
        found = spread(nonzero_out, lower.eval(jaxpr, *consts, *points, *speeds))
        results = eval_eqn(eqn, *map(_value, values))
        for i, slope in enumerate(found):
            if slope is not None:
                terms = lower.as_series(slope).terms
                results[i] = Series((results[i], *[term / k for k, term in enumerate(terms, 1)]))
        return results


class _Uniform(Interpreter):
    """Gives a series for every inexact output of a body, so that steps and branches agree."""

    def __init__(self, taylor: _Taylor) -> None:
        self.taylor = taylor

    def eval(self, jaxpr: Jaxpr, /, *values: Any) -> list[Any]:
        return list(map(self.taylor.as_series, self.taylor.eval(jaxpr, *values)))


@boundary
def jet(
    fun: Callable[..., Any],
    primals: Sequence[Any],
    series: Sequence[Sequence[Any]],
    factorial_scaled: bool = True,
) -> tuple[Any, Any]:
    """Differentiate a function along a curve, to any order, in one pass.

    Nesting `jvp` gives the same numbers, at a cost that doubles with each order. Custom derivative
    rules apply.

    Args:
        fun: takes arrays, and returns a pytree of arrays.
        primals: a tuple or list of its arguments: the point where the curve starts.
        series: for each argument, the curve's first, second and further derivatives there. All have
            the same number of terms, each of the argument's shape.
        factorial_scaled: if False, the terms are Taylor coefficients, in and out: the k-th
            derivative divided by the factorial of k.

    Returns:
        `(result, series)`. The second is like the first, with a list of terms for each array.

    Example:
        >>> from xlafront.experimental.jet import jet
        >>> y, derivatives = jet(lambda x: x**3, [2.0], [[1.0, 0.0, 0.0]])
        >>> print(y, *derivatives)
        8.0 12.0 12.0 6.0
    """
    check_callable(fun, "jet")
    points = as_operands(primals, lambda i: f"Primal {i} of jet", refs=False)
    lengths = {len(terms) for terms in series}
    if len(series) != len(points) or len(lengths) != 1:
        raise ValueError(
            f"jet needs one series for each of its {len(points)} primals, all of one length, but "
            f"got lengths {[len(terms) for terms in series]}."
        )
    taylor = _Taylor(lengths.pop())
    scales = [float(math.factorial(k)) if factorial_scaled else 1 for k in range(taylor.order + 1)]
    values = [_as_input(i, x, series[i], scales) for i, x in enumerate(points)]
    without_own_refs = functools.wraps(fun)(lambda *xs: with_cells(lambda: fun(*xs), [], [])[0])
    in_tree, avals = tree.structure(tuple(points)), [x.aval for x in points]
    staged, out_tree = stage_tree(without_own_refs, in_tree, avals, "jet")
    results, terms = _propagate(taylor, staged, values, scales)
    return out_tree.unflatten(results), out_tree.unflatten(terms)


def _as_input(position: int, x: Array, given: Sequence[Any], scales: Sequence[float]) -> Any:
    describe_term = lambda k: f"In jet, term {k + 1} of the series of primal {position}"
    terms = as_operands(given, describe_term, refs=False)
    if x.aval.kind not in "fc":
        raise TypeError(f"jet needs real or complex primals, but primal {position} is {x.aval}.")
    if scales[-1] * float(ml_dtypes.finfo(x.dtype).tiny) > 1:
        raise ValueError(
            f"jet divides term {len(terms)} by the factorial of {len(terms)}, which is too large "
            f"for primal {position}, a {x.aval}. Use a wider dtype, or factorial_scaled=False."
        )
    for k, term in enumerate(terms):
        if term.shape not in ((), x.shape) or (term.aval.kind, x.aval.kind) == ("c", "f"):
            raise TypeError(f"{describe_term(k)} is {term.aval}, but the primal is {x.aval}.")
        terms[k] = broadcast_to(elementwise.convert(term, x.dtype, x.weak_type), x.shape)
        terms[k] /= scales[k + 1]
    return Series((x, *terms)) if terms else x


@as_rule
def _propagate(
    taylor: _Taylor, staged: Closure, values: Sequence[Any], scales: Sequence[float]
) -> tuple[list[Array], list[list[Array]]]:
    results = _Uniform(taylor).eval(staged.jaxpr, *staged.consts, *values)
    terms = [
        [term * scale for term, scale in zip(x.terms[1:], scales[1:], strict=True)]
        if type(x) is Series
        else [filled(x.aval, 0)] * taylor.order
        for x in results
    ]
    return list(map(_value, results)), terms
