"""`array` and `asarray`, which accept data in whatever form users hold it, and `astype`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from xlafront._src.base.config import ever_used, local
from xlafront._src.core.trace import Tracer
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.shape.creation import cast, unshared
from xlafront._src.ops.shape.layout import broadcast_to_rank, stack
from xlafront._src.run.eager import EVAL
from xlafront._src.runtime.transfer_guards import explicitly
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike, ConcreteArray, Literal
from xlafront._src.values.convert import PYTHON_SCALARS, as_array, from_numpy, is_array_like
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.exports import checks_as, may_return_operand
from xlafront._src.values.types import ShapedArray

_NESTED = (list, tuple)
_TO_64_BITS = {dtypes.int32: dtypes.int64, dtypes.uint32: dtypes.uint64}


def _element(x: Any) -> Any:
    """An `Array`, a NumPy value or a Python number, from anything that is not a list."""
    if isinstance(x, (Array, np.ndarray, np.generic)) or type(x) in PYTHON_SCALARS:
        return x
    if x is None:
        raise ValueError("None is not a valid element of an array. Use nan for a missing value.")
    if hasattr(type(x), "__jax_array__") or isinstance(getattr(x, "aval", None), ShapedArray):
        return as_array(x)
    host = np.asarray(x)
    if host.dtype.kind in "OSU":
        raise TypeError(f"Cannot make an array of numbers from {type(x).__name__}: {x!r:.60}.")
    return host


def _normalized(nest: Any, found: list[Any]) -> Any:
    """Nested lists of `_element`s. `found` gains the arrays, and the types of Python numbers."""
    if not isinstance(nest, _NESTED):
        x = _element(nest)
        found.append(type(x) if type(x) in PYTHON_SCALARS else x)
        return x
    kinds = set(map(type, nest))
    if kinds <= PYTHON_SCALARS:
        found += kinds
        return nest
    return [_normalized(x, found) for x in nest]


def _on_host(nest: Any) -> Iterator[Any]:
    for x in nest:
        if isinstance(x, _NESTED):
            yield list(_on_host(x))
        else:
            yield x._known() if isinstance(x, Array) else x


def _stacked(nest: Any, dtype: DType) -> Array:
    if isinstance(nest, _NESTED) and nest:
        return stack([_stacked(x, dtype) for x in nest])
    return cast(nest, dtype) if isinstance(nest, Array) else _from_host(nest, dtype, dtype)


def _from_host(data: Any, dtype: DType, meant: DType | None) -> Array:
    """Copy host data into `dtype`. Integers must fit if that stands for a wider one, `meant`."""
    if isinstance(data, np.ndarray):
        dtypes.as_dtype(data.dtype if data.dtype.kind not in "OSU" else dtype)
    if meant != dtype and dtype.kind in "iu":
        x = from_numpy(np.asanyarray(data, meant))
    elif isinstance(data, np.ndarray):
        x = from_numpy(data, dtype)
    else:
        with np.errstate(all="ignore"):
            x = from_numpy(np.asarray(data, dtype), dtype)
    return x if x.aval.ndim else Literal(x.aval, x.aval, None, x._host)


def _from_nest(nest: Any, dtype: DType | None, meant: DType | None) -> Array:
    found: list[Any] = []
    nest = _normalized(nest, found)
    if dtype is None:
        if local.settings.is_strict and found:
            dtypes.join(*map(dtypes.dtype_and_weakness, found), by="array")
        dtype = dtypes.result_type(*found) if found else dtypes.default_float()
        meant = dtype if local.settings.enable_x64 else _TO_64_BITS.get(dtype, dtype)
    arrays = [x for x in found if isinstance(x, Array)]
    stays = lambda x: isinstance(x, Tracer) or x.aval.kind == "k" or x.committed or x._is_remote()
    if any(map(stays, arrays)):
        return _stacked(nest, dtype)
    return _from_host(list(_on_host(nest)) if arrays else nest, dtype, meant)


def _converted(data: Any, dtype: DTypeLike, function: str) -> Array:
    meant = None
    if dtype is not None:
        dtype, meant = dtypes.requested_dtype(dtype, function), dtypes.as_dtype(dtype)
    if isinstance(data, _NESTED):
        return _from_nest(data, dtype, meant)
    data = _element(data)
    if dtype is None and ever_used.transfer_guard:
        with explicitly():
            return as_array(data)
    if dtype is None:
        return as_array(data)
    return cast(data, dtype) if isinstance(data, Array) else _from_host(data, dtype, meant)


def detached(x: Array) -> Array:
    """An array that outlives the donation or deletion of `x`."""
    return x.__copy__() if isinstance(x, ConcreteArray) and local.trace is EVAL else x


def _handed_over(result: Array, source: Any, copy: bool | None) -> Array:
    if result is not source or type(result) is Literal:
        return unshared(result)
    return detached(result) if copy else result


def _check_order(function: str, order: str | None) -> None:
    if order not in (None, "K", "C", "A"):
        raise NotImplementedError(f"{function}: arrays are row-major; got order={order!r}.")


def either_placement(device: Any, out_sharding: Any) -> Any:
    if device is not None and out_sharding is not None:
        raise ValueError("Pass either device or out_sharding, not both.")
    return out_sharding if device is None else device


@may_return_operand
def array(
    object: Any,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """An array from numbers, nested lists, buffers or other arrays.

    Host data is always copied. Integers that do not fit the default dtype raise `OverflowError`.
    """
    _check_order("array", order)
    x = _converted(object, dtype, "array")
    if ndmin:
        x = broadcast_to_rank(x, ndmin)
    x = _handed_over(x, object, copy)
    return place(x, either_placement(device, out_sharding))


@may_return_operand
@checks_as("array")
def asarray(
    a: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """`array`, but an `Array` that already fits is returned as it is."""
    return array(a, dtype, copy=copy, order=order, device=device, out_sharding=out_sharding)


def copy(a: ArrayLike, order: str | None = None) -> Array:
    """An equal array with memory of its own."""
    _check_order("copy", order)
    return detached(operand("copy", a))


@may_return_operand
def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = False, device: Any = None) -> Array:
    """Cast to a dtype. Floats saturate when they become integers, and NaN becomes zero."""
    dtype = dtypes.requested_dtype(float if dtype is None else dtype, "astype")
    result = cast(x if is_array_like(x) else operand("astype", x), dtype)
    return place(_handed_over(result, x, copy), device)
