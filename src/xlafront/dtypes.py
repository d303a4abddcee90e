"""Dtypes, and their promotion."""

from ml_dtypes import bfloat16

from xlafront._src.base.errors import TypePromotionError
from xlafront._src.values.dtypes import (
    canonicalize_dtype,
    extended,
    finfo,
    float0,
    iinfo,
    issubdtype,
    prng_key,
    result_type,
)
