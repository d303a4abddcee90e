"""`cond` and `switch`, as users call them."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.api.flow.carry import promoted
from xlafront._src.api.trees import check_callable, flatten_operands, stage_tree
from xlafront._src.base.config import local
from xlafront._src.base.generics import R
from xlafront._src.base.source import function_name
from xlafront._src.control.cond import bind_cond
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import Closure, stage
from xlafront._src.ops.platform import platform_index_p
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, is_array_like
from xlafront._src.values.types import ShapedArray

_NO_OPERAND: Any = object()


def _converted(branch: Closure, avals: Sequence[ShapedArray]) -> Closure:
    if all(a.dtype == b.dtype for a, b in zip(branch.out_avals, avals, strict=True)):
        return branch
    cast = lambda x, aval: convert(x, aval.dtype, aval.weak_type)
    return stage(lambda *args: list(map(cast, branch(*args), avals)), branch.in_avals)


def _choose(
    name: str, index: Array, functions: Sequence[Any], labels: Sequence[str], operands: Any
) -> Any:
    for function in functions:
        check_callable(function, name)
    if local.settings.disable_jit and (known := index._known()) is not None:
        return functions[int(known)](*operands)
    args, args_tree = flatten_operands(operands, f"In {name}, the operand")
    distinct, in_avals = {id(f): f for f in functions}, [x.aval for x in args]
    traced = {key: stage_tree(f, args_tree, in_avals, name) for key, f in distinct.items()}
    staged = [traced[id(f)] for f in functions]
    label = lambda i: f"{labels[i]} ({function_name(functions[i])})"
    out_tree, avals = staged[0][1], staged[0][0].out_avals
    for i, (branch, treedef) in enumerate(staged):
        if treedef != out_tree:
            raise TypeError(
                f"The branches of {name} must return the same pytree structure, but {label(0)} "
                f"and {label(i)} differ: {tree.structure_mismatch(out_tree, treedef)}. Let each "
                "return a placeholder, such as zeros, for what it lacks."
            )
        avals = list(map(promoted, avals, branch.out_avals))
    for i, (branch, _) in enumerate(staged):
        for leaf, (aval, own) in enumerate(zip(avals, branch.out_avals, strict=True)):
            if not aval.matches(promoted(own, aval)):
                raise TypeError(
                    f"The branches of {name} must have equal output types, but the result"
                    f"{tree.leaf_paths(out_tree)[leaf]} is {own} in {label(i)} and {aval} in "
                    f"{label(0 if i else -1)}. Give both one shape and dtype."
                )
    branches = [_converted(branch, avals) for branch, _ in staged]
    return out_tree.unflatten(bind_cond(index, branches, args))


def _operands(operands: tuple[Any, ...], operand: Any) -> tuple[Any, ...]:
    if operand is _NO_OPERAND:
        return operands
    if operands:
        raise TypeError("Pass operands by position, or one as operand=, but not both.")
    return (operand,)


# A branch that returns a Python number does not say what `cond` returns: it becomes an array.
@overload
def cond(
    pred: Any,
    true_fun: Callable[..., complex],
    false_fun: Callable[..., Any],
    *operands: Any,
    operand: Any = _NO_OPERAND,
) -> Any: ...
@overload
def cond(
    pred: Any,
    true_fun: Callable[..., R],
    false_fun: Callable[..., Any],
    *operands: Any,
    operand: Any = _NO_OPERAND,
) -> R: ...
@boundary
def cond(
    pred: Any,
    true_fun: Callable[..., Any],
    false_fun: Callable[..., Any],
    *operands: Any,
    operand: Any = _NO_OPERAND,
) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, for a predicate that is traced.

    Both branches are traced. Under `vmap` both compute, but effects and gradients are those of the
    one taken. The older `cond(pred, true_operand, true_fun, false_operand, false_fun)` works too.

    Args:
        pred: a boolean or numeric scalar.
        true_fun, false_fun: must return the same structure, shapes and dtypes.
        *operands: pytrees of arrays, passed to the branch.
        operand: a single operand, given by name instead.

    Returns:
        The result of the branch that is taken.

    Example:
        >>> f = xf.jit(lambda x: xf.lax.cond(x > 0, xnp.sqrt, xnp.negative, x))
        >>> print(f(4.0), f(-4.0))
        2.0 4.0
    """
    if len(operands) == 2 and callable(operands[1]) and not callable(true_fun):
        on_true, on_false = false_fun, operands[1]
        return cond(pred, lambda x, _: on_true(x), lambda _, x: on_false(x), true_fun, operands[0])
    flag = as_array(pred) if is_array_like(pred) else None
    if flag is None or flag.ndim or flag.aval.kind not in "biuf":
        raise TypeError(
            f"The predicate of cond must be a boolean or numeric scalar, got "
            f"{type(pred).__name__ if flag is None else flag.aval}. To choose element by "
            "element, use xlafront.numpy.where."
        )
    index = convert(convert(flag, dtypes.bool_), dtypes.int32)
    functions, labels = [false_fun, true_fun], ["false_fun", "true_fun"]
    return _choose("cond", index, functions, labels, _operands(operands, operand))


@overload
def switch(
    index: Any,
    branches: Sequence[Callable[..., complex]],
    *operands: Any,
    operand: Any = _NO_OPERAND,
) -> Any: ...
@overload
def switch(
    index: Any, branches: Sequence[Callable[..., R]], *operands: Any, operand: Any = _NO_OPERAND
) -> R: ...
@boundary
def switch(
    index: Any, branches: Sequence[Callable[..., Any]], *operands: Any, operand: Any = _NO_OPERAND
) -> Any:
    """`branches[index](*operands)`, for an index that is traced.

    Args:
        index: an integer scalar. One that is out of range is clamped.
        branches: functions that all return the same structure, shapes and dtypes.
        *operands: pytrees of arrays, passed to the branch.
        operand: a single operand, given by name instead.

    Returns:
        The result of the branch that is taken.

    Example:
        >>> branches = [lambda x: x + 1, lambda x: x * 10]
        >>> print(xf.lax.switch(0, branches, 3), xf.lax.switch(7, branches, 3))
        4 30
    """
    number, branches = as_array(index), list(branches)
    if number.ndim or number.aval.kind not in "iu":
        raise TypeError(f"The index of switch must be an integer scalar, got {number.aval}.")
    if not branches:
        raise ValueError("switch needs at least one branch.")
    last = min(len(branches) - 1, int(dtypes.iinfo(number.dtype).max))
    clamped = convert(arithmetic.min(arithmetic.max(number, 0), last), dtypes.int32)
    labels = [f"branch {i}" for i in range(len(branches))]
    return _choose("switch", clamped, branches, labels, _operands(operands, operand))


def platform_dependent(
    *args: Any, default: Callable[..., Any] | None = None, **per_platform: Callable[..., Any]
) -> Any:
    """Choose a function by the platform for which the program is compiled.

    Args:
        *args: pytrees of arrays, passed to the function.
        default: the function for any platform that has none of its own.
        **per_platform: functions under the names `cpu`, `cuda` or `tpu`. All are traced, and must
            return the same structure, shapes and dtypes.

    Returns:
        The result of the function that is chosen.
    """
    functions = per_platform if default is None else per_platform | {"default": default}
    index = platform_index_p.bind(platforms=tuple(functions))
    return _choose("platform_dependent", index, list(functions.values()), list(functions), args)
