"""The gamma function and the functions made from it.

The names that it only re-exports are those that released pickles look for here.
"""

import math

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.floats import floor, signbit
from xlafront._src.library.numpy.promotion import operand, promote_inexact, real_operands, strong
from xlafront._src.library.numpy.transcendental import exp, expm1, log, sin
from xlafront._src.library.scipy.formulas import by_formula, derivative
from xlafront._src.library.scipy.incomplete import (
    betainc as betainc,
    gammainc as gammainc,
    gammaincc as gammaincc,
)
from xlafront._src.ops.pointwise import special
from xlafront._src.ops.pointwise.complex_parts import conj, imag, real
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.log_weights import (
    STIRLING_FROM,
    log_factorial,
    log_rising,
    stirling_error,
)
from xlafront._src.ops.pointwise.special import lgamma
from xlafront._src.ops.pointwise.zeta import zeta_series
from xlafront._src.ops.shape.broadcasting import reduce_sum
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import from_numpy, literal, scalar_like


def gammaln(x: ArrayLike) -> Array:
    """The logarithm of the absolute value of the gamma function."""
    return lgamma(*real_operands("gammaln", x))


def digamma(x: ArrayLike) -> Array:
    """The derivative of `gammaln`."""
    return special.digamma(*real_operands("digamma", x))


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of order `n` of `digamma`."""
    if operand("polygamma", n).aval.kind not in "iu":
        raise ValueError("polygamma takes an integer order.")
    return special.polygamma(*real_operands("polygamma", n, x))


def is_pole(x: Array) -> Array:
    return (x <= 0) & (x == floor(x))


@composite()
def gammasgn(x: ArrayLike) -> Array:
    """The sign of the gamma function."""
    (x,) = real_operands("gammasgn", x)
    negative = signbit(x) & ((x == 0) | (floor(x) % 2 == 1))
    return select(
        (x != x) | (is_pole(x) & (x != 0)), math.nan, select(negative, literal(-1, x.dtype), 1)
    )


def _loggamma_formula(z: Array) -> Array:
    """Stirling's series after a shift to the right; the left half plane is reflected."""
    below, left = signbit(imag(z)), real(z) < 0.5
    z = select(below, conj(z), z)
    start = select(left, 1 - z, z)
    far = start + STIRLING_FROM
    result = (far - 0.5) * log(far) - far + math.log(2 * math.pi) / 2 + stirling_error(far)
    for k in range(STIRLING_FROM):
        result = result - log(start + k)
    # This form of log(pi / sin(pi * z)) has no branch cut in the upper half plane.
    turn = z - convert(floor(real(z) + 0.5), z.dtype, True)
    cosecant = math.log(2 * math.pi) + 1j * math.pi * (z - 0.5) - log(-expm1(2j * math.pi * turn))
    result = select(left, cosecant - result, result)
    result = select(below, conj(result), result)
    return select((imag(z) == 0) & is_pole(real(z)), complex(math.nan, math.nan), result)


_complex_loggamma = by_formula("loggamma", _loggamma_formula)


def loggamma(x: ArrayLike) -> Array:
    """The principal branch of the logarithm of the gamma function; NaN for negative reals."""
    (x,) = promote_inexact("loggamma", x)
    return _complex_loggamma(x) if x.aval.kind == "c" else select(x < 0, math.nan, lgamma(x))


def _gamma_formula(x: Array) -> Array:
    return exp(_complex_loggamma(x)) if x.aval.kind == "c" else gammasgn(x) * exp(lgamma(x))


def _gamma_slope(x: Array) -> Array:
    return _gamma(x) * derivative(_complex_loggamma if x.aval.kind == "c" else lgamma, 0)(x)


_gamma = by_formula("gamma", _gamma_formula, {0: _gamma_slope}, scipy=True)


def gamma(x: ArrayLike) -> Array:
    """The gamma function."""
    return _gamma(strong(*promote_inexact("gamma", x)))


def factorial(n: ArrayLike, exact: bool = False) -> Array:
    """`gamma(n + 1)`, and zero for negative `n`."""
    if exact:
        raise NotImplementedError("factorial has no exact=True; use math.factorial.")
    (n,) = promote_inexact("factorial", n)
    return select(n < 0, 0, gamma(n + 1))


def signed_log_rising(z: Array, m: Array) -> tuple[Array, Array]:
    """The sign and the logarithm of `gamma(z + m) / gamma(z)`. Two poles cancel."""
    cancel = is_pole(z) & is_pole(z + m)
    sign = select(
        cancel,
        1 - 2 * (m % 2),
        select(is_pole(z) | is_pole(z + m), 1, gammasgn(z) * gammasgn(z + m)),
    )
    start = select(cancel, 1 - z - m, z)
    is_positive = (start > 0) & (start + m > 0)
    return sign, select(is_positive, log_rising(start, m), lgamma(start + m) - lgamma(start))


def _signed_exp(sign: Array, logarithm: Array) -> Array:
    return sign * exp(logarithm)


_poch = by_formula("poch", lambda z, m: _signed_exp(*signed_log_rising(z, m)))


def poch(z: ArrayLike, m: ArrayLike) -> Array:
    """The rising factorial, `gamma(z + m) / gamma(z)`."""
    return _poch(*real_operands("poch", z, m))


def _beta(a: Array, b: Array) -> tuple[Array, Array]:
    """The sign and the logarithm of the beta function."""
    swap = is_pole(a) | ((a > b) & ~is_pole(b))
    a, b = select(swap, b, a), select(swap, a, b)
    sign, logarithm = signed_log_rising(b, a)
    infinite = is_pole(a) | (is_pole(b) & ~is_pole(a + b) & (a == a))
    sign = select(infinite, 1, gammasgn(a) * sign)
    return sign, select(infinite, math.inf, lgamma(a) - logarithm)


_beta_function = by_formula("beta", lambda a, b: _signed_exp(*_beta(a, b)))
_betaln = by_formula("betaln", lambda a, b: _beta(a, b)[1])


def beta(a: ArrayLike, b: ArrayLike) -> Array:
    """The beta function."""
    return _beta_function(*real_operands("beta", a, b))


def betaln(a: ArrayLike, b: ArrayLike) -> Array:
    """The logarithm of the absolute value of the beta function."""
    return strong(_betaln(*real_operands("betaln", a, b)))


def log_choose(n: Array, k: Array) -> Array:
    """Exactly zero at either end, so that a certain outcome has probability one."""
    fewer = select(k > n / 2, n - k, k)
    return log_rising(n - fewer + 1, fewer) - log_factorial(fewer)


_comb = by_formula(
    "comb", lambda n, k: select((k > n) | (k < 0) | (n < 0), 0, exp(log_choose(n, k)))
)


@composite("repetition")
def comb(N: ArrayLike, k: ArrayLike, *, repetition: bool = False) -> Array:
    """The number of ways to choose `k` of `N` things, as a float."""
    n, k = real_operands("comb", N, k)
    return select((k == 0) & (n >= 0), 1, _comb(n + k - 1, k)) if repetition else _comb(n, k)


def multigammaln(a: ArrayLike, d: ArrayLike) -> Array:
    """The logarithm of the multivariate gamma function. The dimension `d` must be static."""
    (a,) = real_operands("multigammaln", a)
    dimension = concrete_value(operand("multigammaln", d), "The dimension of multigammaln").item()
    if (count := int(dimension)) != dimension:
        raise ValueError(f"multigammaln takes a whole dimension, got {dimension}.")
    offsets = convert(operand("multigammaln", np.arange(count) / 2), a.dtype)
    terms = lgamma(expand_dims(a, (a.ndim,)) - expand_dims(offsets, range(a.ndim)))
    return reduce_sum(terms, (a.ndim,)) + count * (count - 1) / 4 * math.log(math.pi)


def _riemann_formula(x: Array) -> Array:
    is_left = x < -0.1  # Nearer to zero, the reflection meets the pole, and the series holds.
    s = select(is_left, 1 - x, x)
    value = zeta_series(s, scalar_like(x, 1))
    # The sine's argument is reduced first, so that the trivial zeros are exact.
    half_turns = floor(x / 2 + 0.5)
    wave = (1 - 2 * (half_turns % 2)) * sin(math.pi * (x / 2 - half_turns))
    reflected = 2 * wave * exp(lgamma(s) - s * math.log(2 * math.pi)) * value
    return select(is_left, reflected, value)


_riemann_zeta = by_formula("riemann_zeta", _riemann_formula)
_hurwitz_zeta = by_formula(
    "hurwitz_zeta", special.zeta, {1: lambda x, q: -x * special.zeta(x + 1, q)}
)


def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    """The Hurwitz zeta function, or without `q` the Riemann zeta function."""
    if q is not None:
        return _hurwitz_zeta(*real_operands("zeta", x, q))
    return _riemann_zeta(*real_operands("zeta", x))


def bernoulli(n: int) -> Array:
    """The Bernoulli numbers from B0 to Bn, where B1 is -1/2. `n` must be static."""
    last = concrete_value(operand("bernoulli", n), "The argument of bernoulli").item()
    if not isinstance(last, int) or last < 0:
        raise ValueError(f"bernoulli takes an integer that is not negative, got {last}.")
    # SciPy's own `bernoulli` is right to only twelve digits.
    numbers, even = np.zeros(last + 1), np.arange(2, last + 1, 2)
    numbers[:2] = [1, -0.5][: last + 1]
    numbers[2::2] = -even * scipy_function("scipy.special", "zeta")(1.0 - even)
    with np.errstate(over="ignore"):
        return from_numpy(numbers, dtypes.default_float())
