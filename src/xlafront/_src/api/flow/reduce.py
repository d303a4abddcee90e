"""`reduce`, as users call it."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.base.generics import PyTree, T, Untyped
from xlafront._src.control.fold import fold
from xlafront._src.core.stage import stage
from xlafront._src.core.trace import Origin
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, operands as like_first
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray, as_axes


@overload
def reduce(
    operands: Untyped,
    init_values: PyTree,
    computation: Callable[[Any, Any], T],
    dimensions: Sequence[int],
    out_sharding: Any = None,
) -> T: ...
@overload
def reduce(
    operands: ArrayLike,
    init_values: PyTree,
    computation: Callable[[Any, Any], Any],
    dimensions: Sequence[int],
    out_sharding: Any = None,
) -> Array: ...
@overload
def reduce(
    operands: PyTree,
    init_values: PyTree,
    computation: Callable[[Any, Any], T],
    dimensions: Sequence[int],
    out_sharding: Any = None,
) -> T: ...
def reduce(
    operands: Any,
    init_values: Any,
    computation: Callable[[Any, Any], Any],
    dimensions: Sequence[int],
    out_sharding: Any = None,
) -> Any:
    """Fold a function over some axes of arrays.

    Args:
        operands: a pytree of arrays of one shape.
        init_values: a pytree like it, of scalars of the same dtypes: the identity of `computation`.
        computation: combines two such pytrees of scalars into one. It must be associative,
            commutative and free of effects. It may capture traced values.
        dimensions: the axes to fold over.
        out_sharding: how the result is laid out over devices.

    Returns:
        A pytree like `operands`, without those axes.

    Example:
        >>> print(xf.lax.reduce(xnp.array([[1, 2], [4, 8]]), 0, lambda a, b: a | b, (1,)))
        [ 3 12]
    """
    treedef = tree.structure(operands)
    if tree.structure(init_values) != treedef or not treedef.num_leaves:
        raise ValueError(
            "reduce needs operands and init_values of one nonempty structure, got "
            f"{treedef} and {tree.structure(init_values)}."
        )
    xs = [as_array(x) for x in tree.leaves(operands)]
    inits = [like_first(x, init)[1] for x, init in zip(xs, tree.leaves(init_values), strict=True)]
    scalars = [ShapedArray((), x.dtype) for x in xs]
    for x, init, scalar in zip(xs, inits, scalars, strict=True):
        if x.shape != xs[0].shape or not init.aval.matches(scalar):
            raise TypeError(
                "reduce needs operands of one shape, each with a scalar of its dtype; got "
                f"{[str(x.aval) for x in xs]} and {[str(x.aval) for x in inits]}."
            )

    def flat(*args: Array) -> list[Array]:
        result = computation(treedef.unflatten(args[: len(xs)]), treedef.unflatten(args[len(xs) :]))
        results = [as_array(x) for x in tree.leaves(result)]
        if [(x.shape, x.dtype) for x in results] != [((), x.dtype) for x in xs]:
            found = [str(x.aval) for x in results]
            raise TypeError(f"reduce: computation must return {list(map(str, scalars))}: {found}.")
        return results

    body = stage(flat, scalars * 2, Origin("reduce", "its computation"))
    if body.jaxpr.effects:
        raise NotImplementedError(
            "reduce: the computation runs in no fixed order, so it must be pure."
        )
    results = fold(body, xs, inits, tuple(sorted(as_axes(dimensions, xs[0].ndim))))
    weak = [x.weak_type and init.weak_type for x, init in zip(xs, inits, strict=True)]
    pairs = zip(results, weak, strict=True)
    return treedef.unflatten([place(convert(x, x.dtype, w), out_sharding) for x, w in pairs])
