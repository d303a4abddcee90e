"""The exponential, sine and cosine integrals, and the dilogarithm."""

import math

import numpy as np

from xlafront._src.library.numpy.floats import trunc
from xlafront._src.library.numpy.promotion import real_operands, strong
from xlafront._src.library.numpy.transcendental import cos, exp, log, log1p, sin
from xlafront._src.library.scipy.formulas import by_formula, converged
from xlafront._src.ops.pointwise.arithmetic import max, sign
from xlafront._src.ops.pointwise.complex_parts import complex, imag, real
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.log_weights import polynomial
from xlafront._src.ops.pointwise.series import State, matters
from xlafront._src.ops.pointwise.special import digamma, lgamma
from xlafront._src.ops.pointwise.zeta import BERNOULLI
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like


def _fraction_step(k: Array, state: State, n: Array, z: Array) -> tuple[Array, State]:
    d, term, total = state
    carried = k * ((n + (k - 1)) * d)
    d = 1 / (z + (n + 2 * k) - carried)
    term = term * carried * d
    return matters(term, total), (d, term, total + term)


def _scaled_expn(n: Array, z: Array) -> Array:
    """`exp(z) * expn(n, z)` by a continued fraction, which is quick unless `z` is small."""
    d = 1 / (z + n)
    return converged((d, d, d), _fraction_step, n, z)[2]


def _expn_formula(n: Array, x: Array) -> Array:
    is_near = ~(x > 1)
    far = exp(-x) * _scaled_expn(max(n, 1), select(is_near, 1e9, x))
    # In the power series, the term that would divide by zero has a logarithm instead.
    near = (1 - 2 * ((n - 1) % 2)) * exp((n - 1) * log(x) - lgamma(n)) * (digamma(n) - log(x))
    for k in range(20):
        near = near - select(n == k + 1, 0, (-x) ** k / math.factorial(k) / (k + 1 - n))
    result = select(is_near, select(x == 0, 1 / (n - 1), near), far)
    return select((n >= 0) & (x >= 0), select(n == 0, exp(-x) / x, result), math.nan)


def _expn_slope(n: Array, x: Array) -> Array:
    return -select(n == 0, exp(-x) / x * (1 + 1 / x), _expn(n - 1, x))


_expn = by_formula("exponential_integral", _expn_formula, {0: None, 1: _expn_slope})


def expn(n: ArrayLike, x: ArrayLike) -> Array:
    """The integral of `exp(-x * t) / t**n` over `t` from one on. `n` is cut to a whole number."""
    n, x = real_operands("expn", n, x)
    return _expn(trunc(n), x)


def _expi_step(n: Array, state: State, x: Array) -> tuple[Array, State]:
    """A continued fraction on the left, a power series, and an asymptotic one on the right."""
    d, term, total = state
    carried = n * n * d
    d = 1 / (2 * n + 1 - x - carried)
    term = term * select(x < -1, carried * d, select(x < 45, x * n / (n + 1) ** 2, n / x))
    return matters(term, total), (d, term, total + term)


def _expi_formula(x: Array) -> Array:
    is_near, d = (x >= -1) & (x < 45), 1 / (1 - x)
    first = select(is_near, x, select(x < 0, -d, 1 / x))
    total = converged((d, first, first), _expi_step, x)[2]
    root = exp(x / 2)  # The whole exponential overflows before the result does.
    far = select(x == math.inf, x, total * root * root)
    return select(is_near, np.euler_gamma + log(abs(x)) + total, far)


_expi = by_formula("expi", _expi_formula, {0: lambda x: exp(x) / x}, scipy=True)


def expi(x: ArrayLike) -> Array:
    """The exponential integral Ei."""
    return _expi(strong(*real_operands("expi", x)))


def exp1(x: ArrayLike) -> Array:
    """The exponential integral E1, which is `expn(1, x)`."""
    (x,) = real_operands("exp1", x)
    return select(x < 0, math.nan, 0 - _expi(-x))


def _sici_formula(x: Array, *, sine: bool) -> Array:
    size, is_near = abs(x), ~(abs(x) > 4)
    powers = range(1 if sine else 2, 34, 2)
    series = polynomial([(-1) ** (k // 2) / (math.factorial(k) * k) for k in powers], x * x)
    z = complex(0, select(is_near, 1e9, size))
    far = select(size == math.inf, 0, exp(-z) * _scaled_expn(scalar_like(x, 1), z))
    if sine:
        return select(is_near, x * series, sign(x) * (imag(far) + math.pi / 2))
    result = select(is_near, np.euler_gamma + log(size) + x * x * series, 0 - real(far))
    return select(x == -math.inf, math.nan, result)


def _sici_slope(x: Array, *, sine: bool) -> Array:
    if not sine:
        return cos(x) / x
    series = polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(10)], x * x)
    return select(abs(x) < 1, series, select(abs(x) == math.inf, 0, sin(x) / x))


_sici = by_formula("sici", _sici_formula, {0: _sici_slope})


def sici(x: ArrayLike) -> tuple[Array, Array]:
    """The sine integral and the cosine integral. The second is its real part for negative `x`."""
    (x,) = real_operands("sici", x)
    return _sici(x, sine=True), _sici(x, sine=False)


def _spence_formula(x: Array) -> Array:
    """A series in `log(x)` holds from 0.5 to 2. Reflection and inversion bring `x` there."""
    is_large = x > 2
    y = select(is_large, 1 / x, x)
    is_small = y < 0.5
    u = 0 - select(is_small, log1p(-y), log(y))
    series = [number / math.factorial(2 * k + 1) for k, number in enumerate(BERNOULLI, 1)]
    result = u - u * u / 4 + u**3 * polynomial(series, u * u)
    result = select(is_small, math.pi**2 / 6 + select(y == 0, 0, u * log(y)) - result, result)
    return select(x == math.inf, math.nan, select(is_large, -(log(x) ** 2) / 2 - result, result))


def _spence_slope(x: Array) -> Array:
    gap = 1 - x
    return select(abs(gap) < 1e-3, polynomial([-1 / k for k in range(1, 8)], gap), log(x) / gap)


_spence = by_formula("spence", _spence_formula, {0: _spence_slope}, scipy=True)


def spence(x: ArrayLike) -> Array:
    """The dilogarithm of `1 - x`; NaN for negative `x`."""
    return _spence(*real_operands("spence", x))
