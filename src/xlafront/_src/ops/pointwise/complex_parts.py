"""Taking complex numbers apart and putting them together.

Transposition does not conjugate, so the cotangent of an imaginary part changes sign.
"""

from collections.abc import Callable

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import LINEAR, Primitive
from xlafront._src.ops.pointwise.elementwise import COMPLEX, FLOAT, binary, elementwise, unary
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import ShapedArray


def _complex_dtype(part: DType) -> DType:
    if part not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"complex takes float32 or float64 parts, got {part}.")
    return dtypes.to_complex(part)


def _complex_numpy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # `x + 1j * y` would spread an infinite part to the other one, as NaN.
    result = np.empty(np.broadcast(x, y).shape, dtypes.to_complex(x.dtype))
    result.real, result.imag = x, y
    return result


def _lower_conj(ctx: Emitter, out: ShapedArray, x: Value) -> Value:
    return ctx.call(lambda z: complex(real(z), -imag(z)), x)


real_p: Primitive = elementwise(
    "real",
    COMPLEX,
    np.real,
    "real",
    LINEAR,
    result_dtype=dtypes.to_real,
    transpose=lambda ct, x: [complex(ct, 0)],
)
imag_p: Primitive = elementwise(
    "imag",
    COMPLEX,
    np.imag,
    "imag",
    LINEAR,
    result_dtype=dtypes.to_real,
    transpose=lambda ct, x: [complex(0, -ct)],
)
complex_p: Primitive = elementwise(
    "complex",
    FLOAT,
    _complex_numpy,
    "complex",
    result_dtype=_complex_dtype,
    linear=True,
    transpose=lambda ct, x, y: [real(ct), -imag(ct)],
)
conj_p: Primitive = elementwise(
    "conj", COMPLEX, np.conj, _lower_conj, LINEAR, transpose=lambda ct, x: [conj_p.bind(ct)]
)

real: Callable[..., Array] = unary(real_p, "The real part of complex numbers.")
imag: Callable[..., Array] = unary(imag_p, "The imaginary part of complex numbers.")
complex: Callable[..., Array] = binary(
    complex_p, "Complex numbers from their real and imaginary parts."
)


def conj(x: ArrayLike) -> Array:
    """The complex conjugate of `x`. The result is complex even if `x` is real."""
    x = as_array(x)
    return complex(x, 0) if x.aval.kind == "f" else conj_p.bind(x)


def precedes(x: Array, y: Array, or_equal: bool = False) -> Array:
    """Order complex numbers as NumPy does: by real part, and then by imaginary part."""
    ties = imag(x) <= imag(y) if or_equal else imag(x) < imag(y)
    return ((real(x) < real(y)) & (x == x) & (y == y)) | ((real(x) == real(y)) & ties)
