"""NumPy's functions whose result may share memory with their argument, or needs only its type."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.pointwise import complex_parts
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.namesakes import Handler, call_namesake, dtype_for, each, namesake
from xlafront._src.plain.calls.stacking import as_value, stacked, with_layout
from xlafront._src.plain.state.reading import frozen, has_traced, mapped
from xlafront._src.plain.state.session import new, refuse
from xlafront._src.plain.state.values import (
    Cell,
    Mutable,
    Scalar,
    Wide,
    example,
    kind_of,
    raw,
    wrap,
)
from xlafront._src.plain.state.views import (
    layout_of,
    perhaps_shared,
    rearranging,
    reshaping,
    view_or_copy,
)
from xlafront._src.values import dtypes

_AT_LEAST = (np.atleast_1d, np.atleast_2d, np.atleast_3d)
_RESHAPING = (np.reshape, np.ravel, np.squeeze, np.expand_dims, *_AT_LEAST)
_SLIDING = np.lib.stride_tricks.sliding_window_view


def _by_type(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For what needs only shapes and dtypes, so that the result is known."""
    if function not in (np.shape, np.size) or type(x := raw(args[0])) is not Selected:
        return new(function(*mapped(example, args), **kwargs))
    pairs = zip(x.data.shape, x.extents, strict=True)
    sizes = tuple([n if e is None else wrap(e.count, True, (0, n)) for n, e in pairs])
    if function is np.shape:
        return sizes
    return sizes[args[1]] if args[1:] else functools.reduce(functools.partial(binary, "mul"), sizes)


def _like(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if has_traced((args, kwargs)) or type(raw(x)) is Selected:
        return call_namesake(function, x, *args, **kwargs)
    is_fortran = type(x) is Mutable and x.steps and layout_of(x).flags.fnc
    return _by_type(function, x, *args, **{"order": "F" if is_fortran else "C"} | kwargs)


def array(function: Any, x: Any, dtype: Any = None, **options: Any) -> Any:
    copy = options.pop("copy", True if function in (np.array, np.copy) else None)
    ndmin, is_fortran = options.pop("ndmin", 0), options.pop("order", None) == "F"
    if function is np.copy and isinstance(dtype, str):
        dtype, is_fortran = None, dtype == "F"
    if options.keys() - {"subok"}:
        refuse(f"`{function.__name__}` cannot take {', '.join(options)} with traced values.")
    value = stacked(x) if isinstance(x, (list, tuple)) else raw(x)
    asked = value.dtype if dtype is None else np.dtype(dtype)
    if asked not in dtypes.KINDS:
        refuse(f"An array of {asked} cannot hold traced values.")
    target = dtype_for(asked)
    if not copy and type(x) is Mutable and target == value.dtype and value.ndim >= ndmin:
        # With 64 bits off, the array may stand for one of the dtype that is asked for, or not.
        is_sure = asked == target and function is not np.ascontiguousarray and not is_fortran
        return x if is_sure else perhaps_shared(x, value)
    if type(value) is Selected:
        return wrap(value.astype(target))
    value = convert(value, target).reshape((1,) * (ndmin - value.ndim) + value.shape)
    result = with_layout(Mutable(Cell(value)), x)
    result.cell.is_in_order &= not is_fortran
    return result


def _scalar_type(function: Any, x: Any) -> Any:
    if type(x) is Mutable and example(x).ndim:
        return array(np.asarray, x, function)
    if type(x) is Wide and issubclass(function, np.inexact):
        x = x.as_float()
    return wrap(indexing.cast(x, dtype_for(function)))


def _by_positions(function: Any) -> Callable[..., Any]:
    """For a function that only picks elements: NumPy itself says which."""

    def pick(x: Any, *args: Any, **kwargs: Any) -> Any:
        return x.ravel()[function(np.arange(x.size).reshape(x.shape), *args, **kwargs)]

    return pick


def _view(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if function in _AT_LEAST and args:
        return tuple([_view(function, y) for y in (x, *args)])
    x = as_value(x)
    if type(x) is not Mutable:
        return call_namesake(function, x, *args, **kwargs)
    if type(x.read()) is Selected and function in (np.ravel, np.transpose) and not args:
        return perhaps_shared(x, x.read().ravel() if function is np.ravel else x.read().T)
    args, kwargs = frozen(args), frozen(kwargs)
    order = next((y for y in (*args, *kwargs.values()) if isinstance(y, str)), "C")
    if order not in "CF":
        refuse(f"The order {order!r} depends on a layout in memory, which a traced array lacks.")
    ours = _by_positions(function) if function is _SLIDING else namesake(function)
    make = reshaping if function in _RESHAPING and order == "C" else rearranging

    def part(pick: Callable[[Any], Any]) -> Any:
        apply = lambda f: lambda y: pick(f(y, *args, **kwargs))
        step = make(apply(ours), apply(function))
        return view_or_copy(x, step._replace(is_always_view=function not in (np.reshape, np.ravel)))

    if isinstance(whole := ours(x.read(), *args, **kwargs), (list, tuple)):
        return new(type(whole)([part(lambda ys, i=i: ys[i]) for i in range(len(whole))]))  # type: ignore[misc]
    return part(lambda y: y)


def _einsum(function: Any, text: Any, *operands: Any, **kwargs: Any) -> Any:
    """With one operand and nothing to sum, it gives a view."""
    if len(operands) > 1 or type(operands[0]) is not Mutable or kwargs:
        return call_namesake(function, text, *operands, **kwargs)
    ours, theirs = (functools.partial(f, text) for f in (namesake(function), function))
    return view_or_copy(operands[0], rearranging(ours, theirs))


def _broadcast_arrays(function: Any, *args: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(x) for x in mapped(example, args)])
    return tuple([x if np.shape(x) == shape else _view(np.broadcast_to, x, shape) for x in args])


def _unless_trivial(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """`diff(x, 0)` and `matrix_power(x, 1)` are `x` itself."""
    n = args[0] if args else kwargs.get("n")
    is_trivial = type(n) is int and n == (function is not np.diff)
    return x if is_trivial else call_namesake(function, x, *args, **kwargs)


def _part(function: Any, x: Any) -> Any:
    """`real` and `imag`."""
    x = as_value(x)
    if function is np.real and kind_of(x) != "c":
        return x
    if type(x) is not Mutable or kind_of(x) != "c":
        return wrap(getattr(raw(x), function.__name__), isinstance(x, Scalar) and x.is_python)

    def write(old: Any, part: Any) -> Any:
        return complex_parts.complex(
            *((part, old.imag) if function is np.real else (old.real, part))
        )

    step = reshaping(lambda y: getattr(y, function.__name__), lambda y: y)._replace(write=write)
    return Mutable(x.cell, (*x.steps, step))


HANDLERS: dict[Any, Handler] = {
    **each(_by_type, np.shape, np.size, np.ndim, np.isscalar, np.result_type, np.iterable),
    **each(_by_type, np.iscomplexobj, np.isrealobj, np.triu_indices_from, np.tril_indices_from),
    **each(_by_type, np.diag_indices_from),
    **each(_like, np.zeros_like, np.ones_like, np.full_like),
    **each(array, np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.copy),
    **each(_scalar_type, *[dtype.type for dtype in dtypes.KINDS if dtype.kind in "biufc"]),
    **each(_view, *_RESHAPING, np.broadcast_to, np.transpose, np.matrix_transpose, np.swapaxes),
    **each(_view, np.moveaxis, np.rollaxis, np.flip, np.fliplr, np.flipud, np.rot90, _SLIDING),
    **each(_view, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.diagonal, np.diag),
    **each(_view, getattr(np, "unstack", np.split)),  # It is new in NumPy 2.1.
    **each(_unless_trivial, np.diff, np.linalg.matrix_power),
    **each(_part, np.real, np.imag),
    np.einsum: _einsum,
    np.broadcast_arrays: _broadcast_arrays,
}
