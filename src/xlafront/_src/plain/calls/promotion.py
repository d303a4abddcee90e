"""NumPy's dtypes and errors for elementwise operations, where the array library has JAX's."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.plain.state.failures import fail
from xlafront._src.plain.state.values import data_of, is_python
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array


def _type_of(x: Any, operand: Any) -> Any:
    """What `resolve_dtypes` takes."""
    dtype = x.dtype if hasattr(x, "dtype") else np.dtype(type(x))
    is_weak = is_python(operand) and dtype.kind != "b"
    return {"i": int, "f": float, "c": complex}[dtype.kind] if is_weak else dtype


def promoted(ufunc: np.ufunc, values: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """The `values` of the operands, with integers as the floats that NumPy would compute in."""
    values = list(values)
    if not any(getattr(x, "dtype", np.dtype(float)).kind in "biu" for x in values):
        return values
    with contextlib.suppress(TypeError, KeyError):  # NumPy does not know all dtypes.
        given = [_type_of(x, operand) for x, operand in zip(values, operands, strict=True)]
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
        for i, (x, dtype) in enumerate(zip(values, loop, strict=False)):
            if dtype.kind in "fc" and hasattr(x, "dtype") and x.dtype.kind in "biu":
                values[i] = x.astype(dtypes.canonicalize_dtype(dtype))
    return values


def _data(x: Any) -> Array:
    return as_array(data_of(x))


def _anywhere(test: Array, like: Any) -> Array:
    return (test & like.mask() if type(like) is Selected else test).any()


def check_result(ufunc: np.ufunc, result: Any, values: Sequence[Any]) -> None:
    if not isinstance(result, (Array, Selected)):
        return
    is_signed = ufunc is np.power and _data(result).aval.kind == "i"
    if is_signed and not (type(values[1]) is int and values[1] >= 0):
        error = lambda: ValueError("Integers to negative integer powers are not allowed.")
        fail(ValueError, _anywhere(_data(values[1]) < 0, values[1]), error)
    if _data(result).aval.kind == "f" and "raise" in (modes := np.geterr()).values():
        is_nan, is_infinite = _data(result) != _data(result), abs(_data(result)) == np.inf
        raises = modes["invalid"] == "raise", "raise" in (modes["divide"], modes["over"])
        failed = (is_nan & raises[0]) | (is_infinite & raises[1])
        for x in values:
            failed &= abs(_data(x)) < np.inf
        message = f"invalid value encountered in {ufunc.__name__}"
        fail(FloatingPointError, _anywhere(failed, result), lambda: FloatingPointError(message))
