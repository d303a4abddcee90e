"""Dtypes, and their promotion."""

from ml_dtypes import bfloat16 as bfloat16

from xlafront._src.base.errors import TypePromotionError as TypePromotionError
from xlafront._src.base.naming import publish as _publish
from xlafront._src.values.dtypes import (
    canonicalize_dtype as canonicalize_dtype,
    extended as extended,
    finfo as finfo,
    float0 as float0,
    iinfo as iinfo,
    issubdtype as issubdtype,
    itemsize_bits as itemsize_bits,
    prng_key as prng_key,
    result_type as result_type,
    scalar_type_of as scalar_type_of,
)

_publish(globals())
