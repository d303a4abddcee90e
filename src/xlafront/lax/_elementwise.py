"""Elementwise operations."""

from xlafront._src.ops.arithmetic import (
    abs,
    clamp,
    div,
    integer_pow,
    max,
    min,
    mul,
    reciprocal,
    rem,
    sign,
    square,
)
from xlafront._src.ops.barrier import optimization_barrier
from xlafront._src.ops.bessel import bessel_i0e, bessel_i1e
from xlafront._src.ops.bits import (
    bitcast_convert_type,
    clz,
    mulhi,
    population_count,
    shift_left,
    shift_right_arithmetic,
    shift_right_logical,
)
from xlafront._src.ops.complex_parts import complex, conj, imag, real
from xlafront._src.ops.elementwise import add, convert_element_type, neg, select, sub
from xlafront._src.ops.incomplete import betainc, igamma, igamma_grad_a, igammac, random_gamma_grad
from xlafront._src.ops.logic import (
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    ge,
    gt,
    le,
    lt,
    ne,
    select_n,
)
from xlafront._src.ops.rounding import (
    RoundingMethod,
    ceil,
    floor,
    is_finite,
    nextafter,
    reduce_precision,
    round,
)
from xlafront._src.ops.special import digamma, erf, erf_inv, erfc, lgamma, polygamma, zeta
from xlafront._src.ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    cos,
    cosh,
    exp,
    exp2,
    expm1,
    log,
    log1p,
    logistic,
    pow,
    rsqrt,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
