"""NumPy's functions on traced values, where that takes more than calling the namesake."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.base.modules import load_submodule
from xlafront._src.library.numpy.selections.extents import of_mask
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.creation import iota
from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.containers import item, set_item
from xlafront._src.plain.calls.namesakes import call_namesake, dtype_for, namesake, rewrapped
from xlafront._src.plain.calls.stacking import stacked, with_layout
from xlafront._src.plain.state.failures import fail, require
from xlafront._src.plain.state.reading import frozen, has_traced, load, mapped
from xlafront._src.plain.state.session import current, new, note_births, refuse
from xlafront._src.plain.state.values import (
    Cell,
    Mutable,
    Scalar,
    Wide,
    example,
    is_traced,
    kind_of,
    memory_of,
    raw,
    spoil_aliases,
    wrap,
)
from xlafront._src.plain.state.views import perhaps_shared, rearranging, reshaping, view_or_copy
from xlafront._src.values import dtypes
from xlafront._src.values.convert import as_array

Handler = Callable[..., Any]  # Takes NumPy's function, and then its arguments.
_KINDS = "buifc"  # NumPy casts a result to a kind that is no earlier.
_ARGUMENT = "an argument"


def sizes_of(x: Selected) -> tuple[Any, ...]:
    pairs = zip(x.data.shape, x.extents, strict=True)
    return tuple([n if e is None else wrap(e.count, True, (0, n)) for n, e in pairs])


def _by_type(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For what needs only shapes and dtypes, so that the result is known."""
    if function in (np.shape, np.size) and type(raw(args[0])) is Selected:
        sizes = sizes_of(raw(args[0]))
        if function is np.shape:
            return sizes
        return (
            sizes[args[1]]
            if args[1:]
            else functools.reduce(functools.partial(binary, "mul"), sizes)
        )
    args = mapped(example, args)
    order = {"order": "C"} if function.__name__.endswith("_like") else {}
    return new(function(*args, **order | kwargs))


def _like(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if has_traced((args, kwargs)) or type(raw(x)) is Selected:
        return call_namesake(function, x, *args, **kwargs)
    return _by_type(function, x, *args, **kwargs)


def _array(function: Any, x: Any, dtype: Any = None, **options: Any) -> Any:
    copy = options.pop("copy", True if function in (np.array, np.copy) else None)
    ndmin, is_fortran = options.pop("ndmin", 0), options.pop("order", None) == "F"
    if function is np.copy and isinstance(dtype, str):
        dtype, is_fortran = None, dtype == "F"
    if options.keys() - {"subok"}:
        refuse(f"`{function.__name__}` cannot take {', '.join(options)} with traced values.")
    value = stacked(x) if isinstance(x, (list, tuple)) else raw(x)
    target = value.dtype if dtype is None else dtype_for(np.dtype(dtype))
    if target not in dtypes.KINDS:
        refuse(f"An array of {target} cannot hold traced values.")
    if not copy and type(x) is Mutable and target == value.dtype and value.ndim >= ndmin:
        # With 64 bits off, the array may stand for one of the dtype that is asked for, or not.
        is_sure = function is not np.ascontiguousarray and (
            dtype is None or np.dtype(dtype) == target
        )
        return x if is_sure and not is_fortran else perhaps_shared(x, value)
    if type(value) is Selected:
        return wrap(value.astype(target))
    value = convert(value, target).reshape((1,) * (ndmin - value.ndim) + value.shape)
    result = with_layout(Mutable(Cell(value)), x)
    result.cell.is_in_order &= not is_fortran
    return result


def _scalar_type(function: Any, x: Any) -> Any:
    if type(x) is Wide and issubclass(function, np.inexact):
        x = x.as_float()
    return wrap(indexing.cast(x, dtype_for(function)))


def _view(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if function in _AT_LEAST and args:
        return tuple([call_numpy(function, y) for y in (x, *args)])
    if type(x) is not Mutable:
        return call_namesake(function, x, *args, **kwargs)
    ours, args, kwargs = namesake(function), frozen(args), frozen(kwargs)
    if type(x.read()) is Selected and function in (np.ravel, np.transpose) and not args:
        return perhaps_shared(x, x.read().ravel() if function is np.ravel else x.read().T)
    is_in_order = function in _RESHAPING and not any(
        isinstance(y, str) for y in (*args, *kwargs.values())
    )
    make = reshaping if is_in_order else rearranging
    whole = ours(x.read(), *args, **kwargs)

    def part(pick: Callable[[Any], Any]) -> Any:
        apply = lambda f: lambda y: pick(f(y, *args, **kwargs))
        step = make(apply(ours), apply(function))
        return view_or_copy(x, step._replace(is_always_view=function not in (np.reshape, np.ravel)))

    if isinstance(whole, (list, tuple)):
        return new([part(lambda ys, i=i: ys[i]) for i in range(len(whole))])  # type: ignore[misc]
    return part(lambda y: y)


def _part(function: Any, x: Any) -> Any:
    """`real` and `imag`."""
    if function is np.real and kind_of(x) != "c":
        return x
    if type(x) is not Mutable or kind_of(x) != "c":
        return wrap(getattr(raw(x), function.__name__), isinstance(x, Scalar) and x.is_python)
    join = load_submodule("xlafront", "lax").complex
    write = lambda old, part: join(part, old.imag) if function is np.real else join(old.real, part)
    step = reshaping(lambda y: getattr(y, function.__name__), lambda y: y)._replace(write=write)
    return Mutable(x.cell, (*x.steps, step))


def _nonzero(function: Any, x: Any, *others: Any) -> Any:
    """The positions are selections, which can be counted, reduced, and used as indices."""
    if others:
        return call_namesake(function, x, *others)
    mask = stacked(x)
    extent = of_mask(mask if mask.dtype == bool else mask != 0, require)
    flat = iota(dtypes.default_int(), mask.size)
    axes = [flat] if function is np.flatnonzero else namesake(np.unravel_index)(flat, mask.shape)
    found = tuple([wrap(Selected(positions, (extent,))) for positions in axes])
    return found[0] if function is np.flatnonzero else found


def _take(_: Any, x: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    if mode != "raise":
        return call_namesake(np.take, x, indices, axis, mode=mode)
    x = wrap(stacked(x).ravel() if axis is None else stacked(x))
    return item(x, (*[slice(None)] * ((axis or 0) % np.ndim(x)), indices))


def _norm(function: Any, x: Any, ord: Any = None, axis: Any = None, **kwargs: Any) -> Any:
    value = raw(x) if is_traced(x) else None
    is_sum = ord in (None, "fro") or (np.ndim(x) == 1 and ord > 0)
    if type(value) is Selected and is_sum and axis is None:
        x = wrap(select(value.mask(), value.data, value.data.dtype.type(0)))
    return call_namesake(function, x, ord, axis, **kwargs)


def _factoring(function: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    """Where NumPy raises, XLA gives infinities or NaNs."""
    result = call_namesake(function, matrix, *args, **kwargs)
    is_finite = lambda x: namesake(np.isfinite)(stacked(x)).all()
    failed = ~is_finite(result)
    for x in (matrix, *args[: function is np.linalg.solve]):
        failed &= is_finite(x)
    text = (
        "Matrix is not positive definite" if function is np.linalg.cholesky else "Singular matrix"
    )
    fail(np.linalg.LinAlgError, failed, lambda: np.linalg.LinAlgError(text))
    return result


def _fill_diagonal(function: Any, x: Any, values: Any, wrap: bool = False) -> None:
    contents = namesake(function)(x.read(), indexing.cast(values, x.dtype), wrap, inplace=False)
    indexing.overwrite(x, contents, _ARGUMENT)


def _copyto(_: Any, x: Any, values: Any, casting: str = "same_kind", where: Any = True) -> None:
    indexing.overwrite(
        x, values if where is True else call_numpy(np.where, where, values, x), _ARGUMENT
    )


def _putmask(_: Any, x: Any, mask: Any, values: Any) -> None:
    repeated = namesake(np.resize)(stacked(values), x.shape)
    _copyto(None, x, wrap(repeated), where=mask)


def _put(_: Any, x: Any, indices: Any, values: Any) -> None:
    flat, indices = Mutable(Cell(as_array(x).ravel())), wrap(stacked(indices).ravel())
    set_item(flat, indices, namesake(np.resize)(stacked(values), indices.shape), _ARGUMENT)
    indexing.overwrite(x, flat.read().reshape(x.shape), _ARGUMENT)


def _at(function: Any, x: Any, index: Any, *values: Any) -> None:
    """A ufunc's `at`."""
    items = indexing.prepared(index, x.shape).items
    operands = [indexing.cast(value, x.dtype) for value in values]
    names = {np.add: "add", np.subtract: "subtract", np.multiply: "multiply"}
    if method := (names | {np.maximum: "max", np.minimum: "min"}).get(function.__self__):
        contents = getattr(as_array(x).at[items], method)(*operands)
    else:
        contents = namesake(function)(as_array(x), items, *operands, inplace=False)
    indexing.overwrite(x, contents, _ARGUMENT)


def _power(_: Any, x: Any, y: Any) -> Any:
    if (
        kind_of(y := y if np.ndim(y) == 0 else wrap(stacked(y))) == "i"
        and kind_of(wrap(stacked(x))) in "iu"
    ):
        error = lambda: ValueError("Integers to negative integer powers are not allowed.")
        fail(ValueError, (stacked(y) < 0).any(), error)
    return call_namesake(np.power, x, y)


def _each(handler: Handler, *functions: Any) -> dict[Any, Handler]:
    return dict.fromkeys(functions, handler)


_AT_LEAST = (np.atleast_1d, np.atleast_2d, np.atleast_3d)
_RESHAPING = (np.reshape, np.ravel, np.squeeze, np.expand_dims, *_AT_LEAST)
_IN_PLACE: dict[Any, Handler] = {
    np.fill_diagonal: _fill_diagonal,
    np.copyto: _copyto,
    np.putmask: _putmask,
    np.put: _put,
}
_HANDLERS: dict[Any, Handler] = {
    **_each(_by_type, np.shape, np.size, np.ndim, np.isscalar, np.result_type, np.iterable),
    **_each(_by_type, np.iscomplexobj, np.isrealobj, np.triu_indices_from, np.tril_indices_from),
    **_each(_by_type, np.diag_indices_from),
    **_each(_like, np.zeros_like, np.ones_like, np.full_like),
    **_each(_array, np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.copy),
    **_each(
        _view, *_RESHAPING, np.broadcast_to, np.transpose, np.swapaxes, np.moveaxis, np.rollaxis
    ),
    **_each(_view, np.flip, np.fliplr, np.flipud, np.rot90, np.diagonal, np.diag),
    **_each(_view, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit),
    **_each(_part, np.real, np.imag),
    **_each(_nonzero, np.nonzero, np.where, np.flatnonzero),
    **_each(_factoring, np.linalg.solve, np.linalg.inv, np.linalg.cholesky),
    np.linalg.norm: _norm,
    np.take: _take,
    np.power: _power,
    **_each(_scalar_type, *[dtype.type for dtype in dtypes.KINDS if dtype.kind in "biufc"]),
    np.vectorize.__call__: lambda _, f, *args: rewrapped(_vectorized(f)(*map(stacked, args))),
}
# What an empty array holds must fit xlafront's dtypes, and must not reach a gradient.
_ZEROED = {np.empty: np.zeros, np.empty_like: np.zeros_like}


def _vectorized(f: np.vectorize) -> Any:
    options = {"excluded": f.excluded, "signature": f.signature}
    return namesake(np.vectorize)(current().traceable(f.pyfunc), **options)


def store_result(out: Any, result: Any, function: str, name: str) -> None:
    """Write the result of a ufunc to its `out`."""
    if _KINDS.index(kind_of(result)) > _KINDS.index(kind_of(out)):
        raise TypeError(
            f"Cannot cast ufunc '{function}' output from {np.result_type(example(result))!r} to "
            f"{out.dtype!r} with casting rule 'same_kind'"
        )
    if np.ndim(example(result)) > out.ndim:
        raise ValueError(f"non-broadcastable output operand with shape {out.shape}")
    if type(target := indexing.writable(load(out), result)) is Mutable:
        indexing.overwrite(target, result, name)
    else:
        set_item(out, ..., result, name)


def _with_out(function: Any, out: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    (out,) = out if isinstance(out, tuple) else (out,)
    is_ufunc = isinstance(function, np.ufunc)
    where = kwargs.pop("where", True) if is_ufunc else True
    is_unsafe = kwargs.pop("casting", None) == "unsafe"
    with np.errstate(all="ignore") if where is not True else contextlib.nullcontext():
        result = call_numpy(function, *args, **kwargs)
    if where is not True:
        result = call_numpy(np.where, where, result, out)
    if is_unsafe:
        set_item(out, ..., result, "out")
    else:
        store_result(out, result, function.__name__, "out")
    return out


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Any function of NumPy or SciPy. With no traced operand, it is the real one."""
    function = _ZEROED.get(function, function)
    args, kwargs = mapped(lambda x: x, (args, kwargs))
    kwargs, is_at = dict(kwargs), getattr(function, "__name__", None) == "at"
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, kwargs["out"] = args[: function.nin], args[function.nin :]
    if (out := kwargs.pop("out", None)) is not None:
        return _with_out(function, out, args, kwargs)
    if is_at or function in _IN_PLACE:
        target = indexing.writable(args[0], args[1:], kwargs)
        if type(target) is Mutable:
            return _IN_PLACE.get(function, _at)(function, target, *args[1:], **kwargs)
        spoil_aliases(memory_of(target), _ARGUMENT)
    if has_traced((args, kwargs)):
        return _HANDLERS.get(function, call_namesake)(function, *args, **kwargs)
    note_births(box := [function(*args, **kwargs)])
    return box[0]


def flat(x: Any) -> Any:
    """For `x.flat`, as a view in which an index counts all elements."""
    step = reshaping(lambda y: y.ravel(), np.ravel)
    return (
        Mutable(x.cell, (*x.steps, step))
        if type(x) is Mutable
        else binary("add", x, np.zeros(1, bool))
    )
