"""Custom rules over closures: `closure_convert` and `custom_gradient`."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.api.derivatives.custom_vjp import custom_vjp
from xlafront._src.api.trees import flatten_operands, stage_tree
from xlafront._src.base.generics import R
from xlafront._src.base.lists import keep, merge
from xlafront._src.base.source import function_name
from xlafront._src.core.check import all_match
from xlafront._src.core.stage import Closure
from xlafront._src.core.trace import Tracer
from xlafront._src.values import tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import typeof
from xlafront._src.values.partial import Partial


def closure_convert(
    fun: Callable[..., R], *example_args: Any
) -> tuple[Callable[..., R], list[Array]]:
    """Make arguments of the differentiable values that `fun` closes over.

    A custom derivative rule can then treat those values like any other argument.

    Args:
        fun: a function that may close over traced floats.
        *example_args: arguments with the structure, shapes and dtypes of those it will get.

    Returns:
        `(converted, values)`, where `converted(*args, *values)` is `fun(*args)`.
    """
    leaves, in_tree = tree.flatten(example_args)
    (jaxpr, consts), out_tree = stage_tree(
        fun, in_tree, list(map(typeof, leaves)), "closure_convert"
    )
    hoisted = [isinstance(x, Tracer) and x.aval.kind in "fc" for x in consts]
    fixed, count = [x for x, bit in zip(consts, hoisted, strict=True) if not bit], len(example_args)

    def converted(*args: Any) -> Any:
        operands, found = flatten_operands(args[:count], "The argument")
        if found != in_tree or not all_match(jaxpr.in_avals[len(hoisted) :], operands):
            raise TypeError(f"{function_name(fun)} was closure-converted for other arguments.")
        values = merge(hoisted, flatten_operands(args[count:], "The hoisted value")[0], fixed)
        return out_tree.unflatten(Closure(jaxpr, values)(*operands))

    return converted, keep(consts, hoisted)


def custom_gradient(fun: Callable[..., tuple[R, Callable[..., Any]]]) -> Callable[..., R]:
    """`custom_vjp` for a function that returns its backward rule as a closure.

    Args:
        fun: returns `(result, rule)`. The rule takes the result's cotangent, and returns one
            cotangent per argument: in a tuple, if there are several.

    Returns:
        A function that returns only the result, and is differentiated by the rule.

    Example:
        >>> @xf.custom_gradient
        ... def reversed_gradient(x):
        ...     return x, lambda cotangent: -cotangent
        >>> print(xf.grad(reversed_gradient)(3.0))
        -1.0
    """

    @custom_vjp
    @wraps(fun)
    def function(*args: Any) -> Any:
        return fun(*args)[0]

    def forward(*args: Any) -> Any:
        result, rule = fun(*args)
        leaves, out_tree = tree.flatten((result,))
        (jaxpr, consts), cts_tree = stage_tree(
            rule, out_tree, list(map(typeof, leaves)), "custom_gradient"
        )

        def backward(residuals: Sequence[Any], ct: Any) -> Any:
            cts = cts_tree.unflatten(Closure(jaxpr, residuals)(*flatten_operands(ct, "ct")[0]))
            in_tuple = len(args) > 1 or (
                isinstance(cts, (tuple, list)) and tree.structure(cts) != first
            )
            return cts if in_tuple else (cts,)

        first = tree.structure(args[0])
        return result, Partial(backward, list(consts))

    function.defvjp(forward, lambda backward, ct: backward(ct))
    return function
