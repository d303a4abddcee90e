"""Which dtypes DLPack can carry."""

from xlafront._src.values import dtypes
from xlafront._src.values.dtypes import DTypeLike


def is_supported_dtype(dtype: DTypeLike) -> bool:
    """Whether arrays of `dtype` can be exchanged with other libraries: NumPy's, and bfloat16."""
    if dtype is None:
        raise TypeError("is_supported_dtype needs a dtype, got None.")
    resolved = dtypes.as_dtype(dtype)
    is_narrow = resolved in (*dtypes.NARROW_INTS, *dtypes.NARROW_FLOATS)
    return dtypes.KINDS[resolved] in "biufc" and not is_narrow
