"""Questions about dtypes, with the Array API's inspection namespace."""

import importlib
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np

from xlafront._src.runtime import devices
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.exports import needs_no_guard

ARRAY_API_VERSION = "2025.12"
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_STANDARD_DTYPES = [
    *[dtypes.bool_, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64],
    *[dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64],
    *[dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128],
]


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, (Array, np.ndarray, np.generic)) else x


def finfo(dtype: Any) -> Any:
    """The limits of a floating dtype, or of an array's."""
    return ml_dtypes.finfo(np.dtype(_dtype_of(dtype)))


def iinfo(int_type: Any) -> Any:
    """The limits of an integer dtype, or of an array's."""
    return ml_dtypes.iinfo(np.dtype(_dtype_of(int_type)))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether NumPy's rule `casting` allows the cast."""
    return np.can_cast(_dtype_of(from_), to, casting)


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """NumPy's `issubdtype`, which also places bfloat16, the narrow dtypes and keys."""
    return dtypes.issubdtype(arg1, arg2)


def result_type(*args: Any) -> DType:
    """The dtype of an arithmetic operation on these values or dtypes."""
    return dtypes.result_type(*args)


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether a dtype is of a kind such as "integral", is a given dtype, or is one of a tuple."""
    dtype = dtypes.as_dtype(dtype)
    if isinstance(kind, tuple):
        return any([isdtype(dtype, one) for one in kind])
    if not isinstance(kind, str):
        return dtype == dtypes.as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: kind must be a dtype or one of {list(_KINDS)}, got {kind!r}.")
    return dtypes.KINDS[dtype] in _KINDS[kind]


def isscalar(element: Any) -> bool:
    """Whether a value is a scalar. Unlike in NumPy, an array without axes is one."""
    if hasattr(type(element), "__jax_array__"):
        element = element.__jax_array__()
    return not element.ndim if isinstance(element, (Array, np.ndarray)) else np.isscalar(element)


class ArrayNamespaceInfo:
    """What the Array API lets a program ask about the library. All devices give one answer."""

    def capabilities(self) -> dict[str, Any]:
        # Shapes that depend on values work eagerly, but not under `jit`.
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": 64}

    def default_device(self) -> None:
        """None, which stands for an array that is not committed to a device."""

    def devices(self) -> tuple[Any, ...]:
        return (None, *devices.devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        return {
            "real floating": dtypes.default_float(),
            "complex floating": dtypes.default_complex(),
            "integral": dtypes.default_int(),
            "indexing": dtypes.default_int(),
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        usable = [dtype for dtype in _STANDARD_DTYPES if dtypes.canonicalize_dtype(dtype) == dtype]
        return {dtype.name: dtype for dtype in usable if kind is None or isdtype(dtype, kind)}


def array_namespace(self: Array, *, api_version: str | None = None) -> ModuleType:
    """The module that implements the Array API for this array."""
    if api_version not in (None, ARRAY_API_VERSION):
        raise ValueError(
            f"Array API version {api_version!r} is not available; {ARRAY_API_VERSION} is."
        )
    return importlib.import_module("xlafront.numpy")


needs_no_guard(dtypes.promote_types)  # `xlafront.dtypes` exports the same function.
