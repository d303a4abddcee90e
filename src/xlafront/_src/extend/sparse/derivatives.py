"""Derivatives with respect to the stored values of sparse arrays."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.derivatives import autodiff, jacobians
from xlafront._src.extend.sparse.base import BatchedFormat, Format
from xlafront._src.extend.sparse.transform import is_sparse
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.values import tree
from xlafront._src.values.array import Array

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _values(arguments: Any) -> Any:
    return tree.tree_map(lambda x: x.data if is_sparse(x) else x, arguments, is_leaf=is_sparse)


def _with_data(like: Any, data: Array) -> Any:
    """In a Jacobian, `data` leads with the axes of a result. They become batch axes."""
    if not isinstance(like, Format):
        return data
    extra = data.shape[: data.ndim - like.data.ndim]
    if not extra:
        return like._replace(data=data)
    if not isinstance(like, BatchedFormat):
        raise NotImplementedError(f"A Jacobian needs batch axes, which {like} cannot have.")
    shared = {name: expand_dims(getattr(like, name), range(len(extra))) for name in like._arrays}
    return like._replace(**shared | {"data": data}, shape=extra + like.shape)


def _as_sparse(arguments: Any, derivatives: Any) -> Any:
    """`derivatives` is a tree like `_values(arguments)`, or has one for each leaf of a result."""
    likes, treedef = tree.flatten(arguments, is_sparse)
    is_derivative = lambda x: tree.structure(x) == treedef
    convert = lambda x: treedef.unflatten(map(_with_data, likes, tree.leaves(x)))
    return tree.tree_map(convert, derivatives, is_leaf=is_derivative)


def _on_values(
    transformation: Function, fun: Function, argnums: Argnums, at: int | None, **options: Any
) -> Function:
    """`transformation` of `fun` as a function of the values. Item `at` is its derivative."""
    is_single = not isinstance(argnums, Sequence)
    positions = [operator.index(argnums)] if is_single else list(argnums)  # type: ignore[arg-type]

    @functools.wraps(fun)
    def derivative(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= i < len(args) for i in positions):
            raise TypeError(
                f"argnums is {argnums}, but there are {len(args)} positional arguments."
            )
        chosen = {i % len(args) for i in positions}

        @functools.wraps(fun)
        def of_values(*values: Any) -> Any:
            whole = [_as_sparse(args[i], x) if i in chosen else x for i, x in enumerate(values)]
            return fun(*whole, **kwargs)

        values = [_values(x) if i in chosen else x for i, x in enumerate(args)]
        result = transformation(of_values, argnums, **options)(*values)
        inputs = args[positions[0]] if is_single else tuple(args[i] for i in positions)
        if at is None:
            return _as_sparse(inputs, result)
        return tuple(_as_sparse(inputs, x) if i == at else x for i, x in enumerate(result))

    return derivative


def value_and_grad(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, **kwargs: Any
) -> Function:
    """As `xlafront.value_and_grad`, with the gradients of `sparse.grad`."""
    return _on_values(autodiff.value_and_grad, fun, argnums, 1, has_aux=has_aux, **kwargs)


def grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False, **kwargs: Any) -> Function:
    """As `xlafront.grad`. The gradient for a sparse array is sparse, and has the same indices."""
    at = 0 if has_aux else None
    return _on_values(autodiff.grad, fun, argnums, at, has_aux=has_aux, **kwargs)


def jacfwd(fun: Function, argnums: Argnums = 0, has_aux: bool = False, **kwargs: Any) -> Function:
    """As `xlafront.jacfwd`. For a sparse argument, the result's axes are batch axes."""
    at = 0 if has_aux else None
    return _on_values(jacobians.jacfwd, fun, argnums, at, has_aux=has_aux, **kwargs)


def jacrev(fun: Function, argnums: Argnums = 0, has_aux: bool = False, **kwargs: Any) -> Function:
    """As `xlafront.jacrev`. For a sparse argument, the result's axes are batch axes."""
    at = 0 if has_aux else None
    return _on_values(jacobians.jacrev, fun, argnums, at, has_aux=has_aux, **kwargs)
