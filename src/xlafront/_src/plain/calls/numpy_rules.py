"""Where a namesake is not NumPy's function: it raises no errors, or has other conventions."""

from typing import Any

import numpy as np

from xlafront._src.library.numpy.selections.extents import of_mask
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.creation import iota
from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.arithmetic import binary
from xlafront._src.plain.calls.containers import item
from xlafront._src.plain.calls.namesakes import Handler, call_namesake, each, namesake, rewrapped
from xlafront._src.plain.calls.stacking import as_value, stacked
from xlafront._src.plain.state.failures import fail, require
from xlafront._src.plain.state.session import current, new
from xlafront._src.plain.state.values import Scalar, example, is_traced, raw, wrap
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array


def _raise_if(failed: Array, kind: type[Exception], message: str) -> None:
    fail(kind, failed.any(), lambda: kind(message))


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


def _unique(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """A selection of the sorted elements."""
    if args or kwargs:
        return call_namesake(function, x, *args, **kwargs)
    ordered = stacked(x).ravel().sort()
    is_new = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    is_first = namesake(np.concatenate)([np.ones(min(1, ordered.size), bool), is_new])
    return wrap(Selected(ordered, (of_mask(is_first, require),)))


def _take(_: Any, x: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    if mode != "raise":
        return call_namesake(np.take, x, indices, axis, mode=mode)
    x = wrap(stacked(x).ravel() if axis is None else stacked(x))
    return item(x, (*[slice(None)] * ((axis or 0) % np.ndim(x)), indices))


def _indexed(function: Any, x: Any, index: Any, *args: Any, **kwargs: Any) -> Any:
    """`take_along_axis`, `delete` and `insert`."""
    default = -1 if function is np.take_along_axis else None
    axis = kwargs.get("axis", [*args, default, default][function is np.insert])
    if is_traced(index := as_value(index)) and index.dtype != bool:
        size = stacked(x).size if axis is None else stacked(x).shape[axis]
        indexing.checked_position(index, axis or 0, size + (function is np.insert))
    return call_namesake(function, x, index, *args, **kwargs)


def _choose(function: Any, index: Any, choices: Any, mode: str = "raise") -> Any:
    if mode == "raise":
        is_outside = (stacked(index) < 0) | (stacked(index) >= len(choices))
        _raise_if(is_outside, ValueError, "invalid entry in choice array")
    return call_namesake(function, index, choices, mode="clip" if mode == "raise" else mode)


def _position_of_extreme(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    found = call_namesake(function, x, *args, **kwargs)
    if function.__name__.startswith("nan"):
        _raise_if(stacked(found) < 0, ValueError, "All-NaN slice encountered")
    if isinstance(found, Scalar):
        found.bounds = 0, example(as_value(x)).size - 1
    return found


def _as_integers(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For positions and counts, which have the default integer dtype in NumPy."""
    found = call_namesake(function, *args, **kwargs)
    whole = lambda x: wrap(stacked(x).astype(dtypes.default_int()))
    if function is not np.histogram:
        return whole(found)
    is_count = len(args) < 4 and not kwargs.get("density") and kwargs.get("weights") is None
    return (whole(found[0]), found[1]) if is_count else found


def _average(function: Any, x: Any, axis: Any = None, weights: Any = None, **kwargs: Any) -> Any:
    mean, total = call_namesake(function, x, axis, weights, **kwargs | {"returned": True})
    _raise_if(stacked(total) == 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return (mean, total) if kwargs.get("returned") else mean


def _norm(function: Any, x: Any, ord: Any = None, axis: Any = None, **kwargs: Any) -> Any:
    value = raw(x) if is_traced(x) else None
    if (
        type(value) is Selected
        and axis is None
        and (ord in (None, "fro") or value.ndim == 1 <= ord)
    ):
        x = wrap(select(value.mask(), value.data, value.data.dtype.type(0)))
    return call_namesake(function, x, ord, axis, **kwargs)


def _median(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    value = raw(x) if is_traced(x) else None
    if type(value) is not Selected or args or kwargs:
        return call_namesake(function, x, *args, **kwargs)
    middle = namesake(np.nanmedian)(namesake(np.where)(value.mask(), value.data, np.nan))
    return wrap(select(namesake(np.isnan)(value).any(), np.nan, middle))


def _factoring(function: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    """Where LAPACK reports a failure, XLA gives infinities or NaNs."""
    result, name = call_namesake(function, matrix, *args, **kwargs), function.__name__
    is_finite = lambda x: namesake(np.isfinite)(stacked(x)).all()
    failed = ~is_finite(result[0] if name == "cho_factor" else result)
    for x in (matrix, *args[: name.startswith("solve")]):
        failed &= is_finite(x)
    text = "Matrix is not positive definite" if name.startswith("cho") else "Singular matrix"
    _raise_if(failed, np.linalg.LinAlgError, text)
    return result


def _lstsq(function: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    x, residuals, *others = call_namesake(function, matrix, *args, **kwargs)
    rows, columns = stacked(matrix).shape
    return x, residuals if rows > columns else new(np.zeros(0, residuals.dtype)), *others


def _one_triangle(function: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    """SciPy's `eigh` does not read the other."""
    matrix = stacked(matrix)
    half = namesake(np.tril if kwargs.get("lower", True) else np.triu)(matrix)
    whole = half + (half * ~np.eye(matrix.shape[-1], dtype=bool)).mT.conj()
    return call_namesake(function, whole, *args, **kwargs)


def _vectorized(_: Any, f: np.vectorize, *args: Any) -> Any:
    options = {"excluded": f.excluded, "signature": f.signature}
    found = namesake(np.vectorize)(current().traceable(f.pyfunc), **options)(*map(stacked, args))
    is_typed = f.otypes and isinstance(found, Array)
    return rewrapped(found.astype(dtypes.canonicalize_dtype(f.otypes[0])) if is_typed else found)  # type: ignore[index]


def _power(_: Any, x: Any, y: Any) -> Any:
    as_numpy = lambda x: x if np.ndim(example(x := as_value(x))) else wrap(stacked(x))
    return binary("pow", as_numpy(x), as_value(y))


HANDLERS: dict[Any, Handler] = {
    **each(_nonzero, np.nonzero, np.where, np.flatnonzero),
    **each(_indexed, np.take_along_axis, np.delete, np.insert),
    **each(_position_of_extreme, np.argmax, np.argmin, np.nanargmax, np.nanargmin),
    **each(_as_integers, np.searchsorted, np.digitize, np.histogram),
    **each(_factoring, np.linalg.solve, np.linalg.inv, np.linalg.cholesky),
    **{np.take: _take, np.choose: _choose, np.average: _average, np.median: _median},
    **{np.linalg.norm: _norm, np.linalg.lstsq: _lstsq, np.power: _power, np.unique: _unique},
    np.vectorize.__call__: _vectorized,
}
# By name, since SciPy's linear algebra is imported only by those who use it.
OF_SCIPY: dict[str, Handler] = {
    **each(_factoring, "solve", "solve_triangular", "inv", "cholesky", "cho_factor"),
    **each(_one_triangle, "eigh", "eigvalsh"),
}
