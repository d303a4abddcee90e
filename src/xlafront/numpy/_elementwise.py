"""Elementwise functions."""

from xlafront._src.numpy.arithmetic import (
    absolute,
    conjugate,
    divmod,
    fabs,
    float_power,
    floor_divide,
    fmax,
    fmin,
    fmod,
    imag,
    positive,
    power,
    real,
    reciprocal,
    remainder,
    sign,
    square,
    true_divide,
)
from xlafront._src.numpy.closeness import allclose, array_equal, array_equiv, isclose
from xlafront._src.numpy.comparisons import (
    bitwise_count,
    equal,
    greater,
    greater_equal,
    invert,
    left_shift,
    less,
    less_equal,
    logical_not,
    not_equal,
    right_shift,
)
from xlafront._src.numpy.divisors import gcd, lcm
from xlafront._src.numpy.floats import (
    ceil,
    copysign,
    floor,
    frexp,
    iscomplex,
    iscomplexobj,
    isfinite,
    isinf,
    isnan,
    isneginf,
    isposinf,
    isreal,
    isrealobj,
    ldexp,
    modf,
    nan_to_num,
    nextafter,
    rint,
    round,
    signbit,
    spacing,
    trunc,
)
from xlafront._src.numpy.piecewise import piecewise, select
from xlafront._src.numpy.selection import clip
from xlafront._src.numpy.transcendental import (
    angle,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    cos,
    cosh,
    deg2rad,
    exp,
    exp2,
    expm1,
    heaviside,
    hypot,
    i0,
    log,
    log1p,
    log2,
    log10,
    rad2deg,
    sin,
    sinc,
    sinh,
    sqrt,
    tan,
    tanh,
)
from xlafront._src.numpy.ufunc import frompyfunc, ufunc
from xlafront._src.numpy.ufuncs import (
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    subtract,
)
from xlafront._src.numpy.where import where

abs, conj, divide, mod, pow, around = absolute, conjugate, true_divide, remainder, power, round
acos, acosh, asin, asinh = arccos, arccosh, arcsin, arcsinh
atan, atan2, atanh = arctan, arctan2, arctanh
degrees, radians = rad2deg, deg2rad
bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
