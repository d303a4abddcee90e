"""Calling Python from compiled code, for its effect or for its result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.trees import check_callable, flatten_operands
from xlafront._src.base.config import local, override
from xlafront._src.base.source import function_name
from xlafront._src.base.strictness import called_back
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.effects.callbacks import (
    Callback,
    always,
    debug_callback_p,
    io_callback_p,
    pure_callback_p,
)
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array, from_host
from xlafront._src.values.convert import as_array, from_numpy, is_array_like, typeof
from xlafront._src.values.types import ShapedArray

_VMAP_METHODS = (None, "sequential", "sequential_unrolled", "expand_dims", "broadcast_all")


def _as_received(value: np.ndarray, dtype: Any) -> Any:
    """NumPy has no dtype for keys, so they arrive as `Array`s."""
    if dtype.kind == "k":
        return from_host(value, ShapedArray(value.shape, dtype))
    return np.zeros(value.shape, dtype) if dtype == dtypes.float0 else value


def host_side(
    function: Callable[..., Any], arguments: Any, is_operand: Callable[[Any], bool]
) -> tuple[Callable[..., Any], list[Array]]:
    """The operands among `(args, kwargs)`, and `function` as a function of their values."""
    leaves, treedef = tree.flatten(arguments)
    positions = [i for i, leaf in enumerate(leaves) if is_operand(leaf)]
    operands = [as_array(leaves[i]) for i in positions]
    kinds = [x.dtype for x in operands]
    template = [None if is_operand(leaf) else leaf for leaf in leaves]
    plain = len(operands) == len(leaves) and all(x.aval.kind not in "k0" for x in operands)
    unflatten = treedef.unflatten

    def call(*values: Any) -> Any:
        filled: Any = values
        if not plain:
            filled = list(template)
            for position, value, dtype in zip(positions, values, kinds, strict=True):
                filled[position] = _as_received(value, dtype)
        args, kwargs = unflatten(filled)
        if local.settings.inside is not None:  # An eager `grad` runs it from within a rule.
            return called_back(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call, operands


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, (np.ndarray, np.generic)):
        return leaf.dtype.kind not in "OSUmM"
    if not isinstance(leaf, Array) and isinstance(getattr(leaf, "aval", None), ShapedArray):
        as_array(leaf)  # A Ref: refuse it, since it would be read at some other time.
    return is_array_like(leaf)


def bind_debug(
    primitive: Primitive,
    function: Callable[..., Any],
    label: str,
    arguments: Any,
    is_operand: Callable[[Any], bool],
) -> None:
    call, operands = host_side(function, arguments, is_operand)

    def run(_: Any, *values: np.ndarray) -> tuple[()]:
        call(*values)
        return ()

    primitive.bind(always(), *operands, callback=Callback(run, label), results=(), lanes=())


def refuse_partitioned(partitioned: bool) -> None:
    if partitioned:
        raise NotImplementedError("partitioned=True is not supported. Print inside shard_map.")


def debug_callback(
    callback: Callable[..., Any] | None = None,
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    **kwargs: Any,
) -> Any:
    """Call a Python function at run time, for its effect.

    The calls are those of the plain Python program, in its order, under every transformation.

    Args:
        callback: called as `callback(*args, **kwargs)`. Its result is discarded.
        *args, **kwargs: pytrees, whose arrays arrive as NumPy arrays.
        ordered: has no effect, as the calls are always ordered.
        partitioned: must be False.

    Returns:
        None. Without `callback`, a function that takes it and the arguments.

    Example:
        >>> seen = []
        >>> record = lambda x: xf.debug.callback(lambda value: seen.append(int(value)), x)
        >>> xf.jit(xf.vmap(record))(xnp.arange(3))
        >>> seen
        [0, 1, 2]
    """
    refuse_partitioned(partitioned)
    if callback is None:
        return debug_callback
    check_callable(callback, "debug.callback")
    bind_debug(debug_callback_p, callback, function_name(callback), (args, kwargs), is_numeric)
    return None


def _checked_results(returned: Any, treedef: Any, avals: Sequence[Any], label: str) -> list[Any]:
    """XLA copies whatever comes back, so a wrong shape would corrupt memory."""
    if not avals and returned is None:
        return []
    try:
        leaves = treedef.flatten_up_to(returned)
    except ValueError:
        leaves, found = tree.flatten(returned)
        # A tuple for a list, and the like, is harmless.
        if len(leaves) != len(avals) or isinstance(returned, dict):
            problem = tree.structure_mismatch(treedef, found)
            raise ValueError(
                f"{label} returned another structure than result_shape_dtypes has: {problem}."
            ) from None
    value: Any
    values = []
    for position, (leaf, aval) in enumerate(zip(leaves, avals, strict=True)):
        if isinstance(leaf, Array):
            value, dtype = leaf._known(), leaf.dtype
        elif (value := np.asarray(leaf)).dtype == aval.dtype or value.dtype not in dtypes.KINDS:
            dtype = value.dtype
        else:
            narrowed = from_numpy(value)
            value, dtype = narrowed._known(), narrowed.dtype
        if value is None or value.shape != aval.shape or dtype != aval.dtype:
            got = f"{dtype}{list(np.shape(value))}" if dtype.kind != "O" else type(leaf).__name__
            raise ValueError(
                f"{label} returned {got} as its result{tree.leaf_paths(treedef)[position]}, but "
                f"result_shape_dtypes promised the shape and dtype {aval}."
            )
        values.append(np.asarray(value, order="C"))
    return values


def _bind_returning(
    primitive: Primitive, callback: Any, shapes: Any, arguments: Any, **params: Any
) -> Any:
    check_callable(callback, primitive.name)
    name, x64 = function_name(callback), local.settings.enable_x64
    specs, out_tree = tree.flatten(shapes)
    for spec in specs:
        if (dtype := getattr(spec, "dtype", None)) is not None and typeof(spec).dtype != dtype:
            raise ValueError(
                f"{primitive.name} cannot return {dtype} while 64-bit types are off. "
                "Turn them on with config.update('jax_enable_x64', True)."
            )
    results = tuple(ShapedArray(aval.shape, aval.dtype) for aval in map(typeof, specs))
    flatten_operands(arguments, f"The argument (args, kwargs) of {primitive.name}")
    call, operands = host_side(callback, arguments, lambda leaf: True)

    def run(avals: Sequence[ShapedArray], *values: np.ndarray) -> list[Any]:
        label = f"The {primitive.name} {name}"
        if local.settings.enable_x64 == x64:
            return _checked_results(call(*values), out_tree, avals, label)
        with override(enable_x64=x64):  # XLA called from a thread of its own.
            return _checked_results(call(*values), out_tree, avals, label)

    params |= {"callback": Callback(run, name), "results": results, "lanes": ()}
    return out_tree.unflatten(primitive.bind(always(), *operands, **params))


def io_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Any = None,
    ordered: bool = False,
    **kwargs: Any,
) -> Any:
    """Call Python at run time for its effect and its result, like `debug.callback`.

    The result has the structure, shapes and dtypes of `result_shape_dtypes`, carries no gradient,
    and is saved rather than recomputed. The call runs on the host of the first device.
    """
    return _bind_returning(io_callback_p, callback, result_shape_dtypes, (args, kwargs))


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Any = None,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Call a pure Python function at run time, and use its result.

    The call may be skipped or repeated. To differentiate it, wrap it in `custom_jvp`.

    Args:
        callback: called as `callback(*args, **kwargs)`.
        result_shape_dtypes: a pytree like its result, of arrays or `ShapeDtypeStruct`s.
        *args, **kwargs: pytrees, whose arrays arrive as NumPy arrays.
        sharding: has no effect.
        vmap_method: with None, "sequential" or "sequential_unrolled", `vmap` calls it once per
            lane. With "expand_dims" or "broadcast_all" it gets the whole batch, and unbatched
            arguments gain a leading axis of size one or of the batch's size.

    Returns:
        What `callback` returned, as arrays.

    Example:
        >>> f = xf.jit(lambda x: xf.pure_callback(np.sort, x, x))
        >>> print(f(xnp.array([3, 1, 2])))
        [1 2 3]
    """
    if vmap_method not in _VMAP_METHODS:
        raise ValueError(f"vmap_method must be one of {_VMAP_METHODS}, got {vmap_method!r}.")
    return _bind_returning(
        pure_callback_p, callback, result_shape_dtypes, (args, kwargs), vmap_method=vmap_method
    )
