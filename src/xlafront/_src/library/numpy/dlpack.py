"""The functions of `xlafront.dlpack`, whose signatures differ from the Array API's."""

from typing import Any

from xlafront._src.library.numpy import interop
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DTypeLike


def from_dlpack(external_array: Any, device: Any = None, copy: bool | None = None) -> Array:
    """As `numpy.from_dlpack`: an array on `device` from `external_array`, a `copy` by default."""
    return interop.from_dlpack(external_array, device=device, copy=copy)


def is_supported_dtype(dtype: DTypeLike) -> bool:
    """Whether arrays of `dtype` can be exchanged with other libraries: NumPy's, and bfloat16."""
    if dtype is None:
        raise TypeError("is_supported_dtype needs a dtype, got None.")
    resolved = dtypes.as_dtype(dtype)
    is_narrow = resolved in (*dtypes.NARROW_INTS, *dtypes.NARROW_FLOATS)
    return dtypes.KINDS[resolved] in "biufc" and not is_narrow
