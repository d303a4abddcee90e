"""Lifting functions of small arrays to stacks of them, with `vmap`."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from xlafront._src.api.vmap import vmap
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.promotion import check_rank_promotion, operand
from xlafront._src.ops.shape.broadcasting import broadcast_shapes
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.tree import tree_map
from xlafront._src.values.types import Shape, ShapedArray, as_axis, as_shape

Core = tuple[str, ...]  # The names of the trailing axes that the function itself sees.

_GROUP = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = rf"{_GROUP}(,{_GROUP})*->{_GROUP}(,{_GROUP})*"


def _parse(signature: str) -> list[list[Core]]:
    text = "".join(signature.split())
    if not re.fullmatch(_SIGNATURE, text):
        raise ValueError(
            f"{signature!r} is not a valid gufunc signature, such as '(n,m),(m)->(n)'."
        )
    return [
        [tuple(re.findall(r"\w+", group)) for group in re.findall(_GROUP, side)]
        for side in text.split("->")
    ]


def _loop_shape(role: str, shape: Shape, core: Core, sizes: dict[str, int]) -> Shape:
    """The axes ahead of the core ones, whose sizes are checked against `sizes` and added to it."""
    extra = len(shape) - len(core)
    if extra < 0 or (extra and role == "output"):
        raise ValueError(f"vectorize: an {role} of shape {shape} does not fit the axes {core}.")
    for name, size in zip(core, shape[extra:], strict=True):
        if sizes.setdefault(name, size) != size:
            raise ValueError(
                f"vectorize: inconsistent size for dimension {name!r}: {sizes[name]} and {size}."
            )
    return shape[:extra]


def _check_results(result: Any, cores: Sequence[Core], sizes: dict[str, int]) -> None:
    results = result if isinstance(result, tuple) else (result,)
    if len(cores) != len(results):
        raise TypeError(f"vectorize: expected {len(cores)} outputs, got {len(results)}.")
    for x, core in zip(results, cores, strict=True):
        shape = (
            x.shape if hasattr(x, "shape") else operand("vectorize", x).shape
        )  # Of a pytree too.
        _loop_shape("output", shape, core, sizes)


def _map_over(fun: Callable[..., Any], arrays: Sequence[Array], loops: Sequence[Shape]) -> Any:
    """Map each array over those of its leading axes, `loops`, that it does not broadcast along."""
    full = broadcast_shapes(*loops)
    padded = [(1,) * (len(full) - len(loop)) + loop for loop in loops]
    for axis in reversed(range(len(full))):
        if full[axis] != 1:
            fun = vmap(fun, tuple(None if loop[axis] == 1 else 0 for loop in padded))
    pairs = zip(arrays, loops, strict=True)
    result = fun(
        *[reshape(x, [*[n for n in loop if n != 1], *x.shape[len(loop) :]]) for x, loop in pairs]
    )
    units = [axis for axis, size in enumerate(full) if size == 1]
    return tree_map(lambda x: expand_dims(x, units), result)


def vectorize(
    pyfunc: Callable[..., Any],
    *,
    excluded: Collection[int | str] = frozenset(),
    signature: str | None = None,
) -> Callable[..., Any]:
    """Make a function of scalars, or of the arrays in `signature`, broadcast like a ufunc.

    Unlike NumPy's, it traces `pyfunc` once and runs on whole arrays. Arguments that are None, or
    whose position or name is in `excluded`, are passed as they are.
    """
    excluded = frozenset(excluded)
    if not all(isinstance(key, str) or (isinstance(key, int) and key >= 0) for key in excluded):
        raise ValueError(f"vectorize: excluded takes names and positions from 0, got {excluded}.")
    inputs, outputs = (None, None) if signature is None else _parse(signature)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        if mapped_keywords := [name for name in kwargs if name not in excluded]:
            raise TypeError(
                f"vectorize: keyword arguments must be excluded, got {mapped_keywords}."
            )
        positions = [i for i in range(len(args)) if i not in excluded]
        if inputs is not None and len(inputs) != len(positions):
            raise TypeError(
                f"vectorize: {signature} has {len(inputs)} inputs, got {len(positions)}."
            )
        cores = dict(zip(positions, inputs or [()] * len(positions), strict=True))
        if any(args[i] is None and core for i, core in cores.items()):
            raise ValueError(f"vectorize: None cannot stand for an array in {signature}.")
        arrays = {i: asarray(args[i]) for i in positions if args[i] is not None}
        sizes: dict[str, int] = {}
        loops = [_loop_shape("input", x.shape, cores[i], sizes) for i, x in arrays.items()]
        check_rank_promotion("vectorize", [ShapedArray(loop, bool) for loop in loops])  # type: ignore[misc]

        def on_cores(*values: Array) -> Any:
            given = dict(zip(arrays, values, strict=True))
            result = pyfunc(*[given.get(i, x) for i, x in enumerate(args)], **kwargs)
            if outputs is not None:
                _check_results(result, outputs, sizes)
            return result

        return _map_over(on_cores, list(arrays.values()), loops)

    return vectorized


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Array:
    """Apply a function to each vector along an axis. Its result's axes replace that one."""
    x = operand("apply_along_axis", arr)
    axis = as_axis(axis, x.ndim)
    fun: Callable[..., Any] = lambda vector: func1d(vector, *args, **kwargs)
    for _ in range(axis + 1, x.ndim):
        fun = vmap(fun, -1, -1)
    for _ in range(axis):
        fun = vmap(fun)
    return fun(x)


def apply_over_axes(func: Callable[[Array, int], Array], a: ArrayLike, axes: Any) -> Array:
    """Apply `func(array, axis)` for each axis in turn, restoring any axis that it removes."""
    x = operand("apply_over_axes", a)
    for axis in as_shape(axes):
        result = asarray(func(x, axis))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(f"apply_over_axes: func turned shape {x.shape} into {result.shape}.")
        x = result if result.ndim == x.ndim else expand_dims(result, [axis])
    return x
