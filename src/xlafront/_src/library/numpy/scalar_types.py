"""`float32` and its kin: each is usable as a dtype, and makes an array when it is called."""

from typing import Any

import ml_dtypes
import numpy as np

from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.values.array import Array


class ScalarType(type):
    """The metaclass. A scalar type compares and hashes as NumPy's type of the same name."""

    dtype: np.dtype

    def __call__(cls, x: Any) -> Array:
        return asarray(x, cls.dtype)

    def __eq__(cls, other: object) -> bool:
        return cls is other or cls.dtype.type == other

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.dtype.type)


def _scalar_type(name: str) -> ScalarType:
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    return ScalarType(name, (), {"dtype": dtype, "__module__": "xlafront.numpy"})


bool_ = _scalar_type("bool")
int2, int4, int8, int16, int32, int64 = (_scalar_type(f"int{2**n}") for n in range(1, 7))
uint2, uint4, uint8, uint16, uint32, uint64 = (_scalar_type(f"uint{2**n}") for n in range(1, 7))
float4_e2m1fn = _scalar_type("float4_e2m1fn")
float8_e3m4 = _scalar_type("float8_e3m4")
float8_e4m3 = _scalar_type("float8_e4m3")
float8_e4m3b11fnuz = _scalar_type("float8_e4m3b11fnuz")
float8_e4m3fn = _scalar_type("float8_e4m3fn")
float8_e4m3fnuz = _scalar_type("float8_e4m3fnuz")
float8_e5m2 = _scalar_type("float8_e5m2")
float8_e5m2fnuz = _scalar_type("float8_e5m2fnuz")
float8_e8m0fnu = _scalar_type("float8_e8m0fnu")
bfloat16, float16, float32, float64 = map(
    _scalar_type, ["bfloat16", "float16", "float32", "float64"]
)
complex64, complex128 = _scalar_type("complex64"), _scalar_type("complex128")

int_, uint, float_, complex_ = int64, uint64, float64, complex128
single, double, csingle, cdouble = float32, float64, complex64, complex128
