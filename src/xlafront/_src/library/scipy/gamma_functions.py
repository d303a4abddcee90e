"""The gamma function and the functions made from it."""

import math

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.floats import floor, signbit
from xlafront._src.library.numpy.promotion import operand, promote_inexact, real_operands, strong
from xlafront._src.library.numpy.transcendental import exp, expm1, log, sin
from xlafront._src.ops.pointwise import incomplete, special
from xlafront._src.ops.pointwise.complex_parts import conj, imag, real
from xlafront._src.ops.pointwise.elementwise import FLOAT, convert, elementwise, select, widened
from xlafront._src.ops.pointwise.special import STIRLING_FROM, lgamma, log_rising
from xlafront._src.ops.shape.broadcasting import reduce_sum
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import literal, scalar_like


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


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == floor(x))


@composite()
def gammasgn(x: ArrayLike) -> Array:
    """The sign of the gamma function."""
    (x,) = real_operands("gammasgn", x)
    negative = signbit(x) & ((x == 0) | (floor(x) % 2 == 1))
    return select(
        (x != x) | (_is_pole(x) & (x != 0)), math.nan, select(negative, literal(-1, x.dtype), 1)
    )


@composite()
def _complex_loggamma(z: Array) -> Array:
    """Stirling's series after a shift to the right; the left half plane is reflected."""
    below, left = signbit(imag(z)), real(z) < 0.5
    z = select(below, conj(z), z)
    start = select(left, 1 - z, z)
    far = start + STIRLING_FROM
    result = (far - 0.5) * log(far) - far + math.log(2 * math.pi) / 2 + special.stirling_error(far)
    for k in range(STIRLING_FROM):
        result = result - log(start + k)
    # This form of log(pi / sin(pi * z)) has no branch cut in the upper half plane.
    turn = z - convert(floor(real(z) + 0.5), z.dtype, True)
    cosecant = math.log(2 * math.pi) + 1j * math.pi * (z - 0.5) - log(-expm1(2j * math.pi * turn))
    result = select(left, cosecant - result, result)
    result = select(below, conj(result), result)
    return select((imag(z) == 0) & _is_pole(real(z)), complex(math.nan, math.nan), result)


def loggamma(x: ArrayLike) -> Array:
    """The principal branch of the logarithm of the gamma function; NaN for negative reals."""
    (x,) = promote_inexact("loggamma", x)
    return _complex_loggamma(x) if x.aval.kind == "c" else select(x < 0, math.nan, lgamma(x))


def _gamma(x: Array) -> Array:
    return gammasgn(x) * convert(exp(lgamma(widened(x))), x.dtype, x.weak_type)


_gamma_p = elementwise(
    "gamma",
    FLOAT,
    special.from_scipy("gamma"),
    None,
    lambda t, out, x: t * (out * special.digamma(x)),
    expand=_gamma,
)


def gamma(x: ArrayLike) -> Array:
    """The gamma function."""
    (x,) = promote_inexact("gamma", x)
    return exp(_complex_loggamma(x)) if x.aval.kind == "c" else _gamma_p.bind(strong(x))


def factorial(n: ArrayLike, exact: bool = False) -> Array:
    """`gamma(n + 1)`, and zero for negative `n`."""
    if exact:
        raise NotImplementedError("factorial has no exact=True; use math.factorial.")
    (n,) = promote_inexact("factorial", n)
    return select(n < 0, 0, gamma(n + 1))


def _rising(z: Array, m: Array) -> tuple[Array, Array]:
    """The sign and the logarithm of `gamma(z + m) / gamma(z)`. Two poles cancel."""
    cancel = _is_pole(z) & _is_pole(z + m)
    sign = select(
        cancel,
        1 - 2 * (m % 2),
        select(_is_pole(z) | _is_pole(z + m), 1, gammasgn(z) * gammasgn(z + m)),
    )
    return sign, log_rising(select(cancel, 1 - z - m, z), m)


@composite()
def poch(z: ArrayLike, m: ArrayLike) -> Array:
    """The rising factorial, `gamma(z + m) / gamma(z)`."""
    sign, logarithm = _rising(*real_operands("poch", z, m))
    return sign * exp(logarithm)


def _beta(a: Array, b: Array) -> tuple[Array, Array]:
    """The sign and the logarithm of the beta function."""
    swap = _is_pole(a) | ((a > b) & ~_is_pole(b))
    a, b = select(swap, b, a), select(swap, a, b)
    sign, logarithm = _rising(b, a)
    infinite = _is_pole(a) | (_is_pole(b) & ~_is_pole(a + b) & (a == a))
    sign = select(infinite, 1, gammasgn(a) * sign)
    return sign, select(infinite, math.inf, lgamma(a) - logarithm)


@composite()
def beta(a: ArrayLike, b: ArrayLike) -> Array:
    """The beta function."""
    sign, logarithm = _beta(*real_operands("beta", a, b))
    return sign * exp(logarithm)


@composite()
def betaln(a: ArrayLike, b: ArrayLike) -> Array:
    """The logarithm of the absolute value of the beta function."""
    return strong(_beta(*real_operands("betaln", a, b))[1])


@composite("repetition")
def comb(N: ArrayLike, k: ArrayLike, *, repetition: bool = False) -> Array:
    """The number of ways to choose `k` of `N` things, as a float."""
    n, k = real_operands("comb", N, k)
    if repetition:
        return select((k == 0) & (n >= 0), 1, comb(n + k - 1, k))
    fewer = select(2 * k > n, n - k, k)
    ways = exp(log_rising(n - fewer + 1, fewer) - lgamma(fewer + 1))
    return select((k > n) | (k < 0) | (n < 0), 0, ways)


def multigammaln(a: ArrayLike, d: ArrayLike) -> Array:
    """The logarithm of the multivariate gamma function. The dimension `d` must be static."""
    (a,) = real_operands("multigammaln", a)
    dimension = concrete_value(operand("multigammaln", d), "The dimension of multigammaln").item()
    if (count := int(dimension)) != dimension:
        raise ValueError(f"multigammaln takes a whole dimension, got {dimension}.")
    offsets = convert(operand("multigammaln", np.arange(count) / 2), a.dtype)
    terms = lgamma(expand_dims(a, (a.ndim,)) - expand_dims(offsets, range(a.ndim)))
    return reduce_sum(terms, (a.ndim,)) + count * (count - 1) / 4 * math.log(math.pi)


def gammainc(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized lower incomplete gamma function."""
    return incomplete.igamma(*real_operands("gammainc", a, x))


def gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized upper incomplete gamma function."""
    return incomplete.igammac(*real_operands("gammaincc", a, x))


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The regularized incomplete beta function."""
    return incomplete.betainc(*real_operands("betainc", a, b, x))


@composite()
def _riemann_zeta(x: Array) -> Array:
    s = select(x < 0, 1 - x, x)
    value = special.zeta_series(s, scalar_like(x, 1))
    # The sine's argument is reduced first, so that the trivial zeros are exact.
    half_turns = floor(x / 2 + 0.5)
    wave = (1 - 2 * (half_turns % 2)) * sin(math.pi * (x / 2 - half_turns))
    reflected = 2 * wave * exp(lgamma(s) - s * math.log(2 * math.pi)) * value
    reflected = select(s == 1, -0.5, reflected)
    return select(x < 0, reflected, value)


def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    """The Hurwitz zeta function, or without `q` the Riemann zeta function."""
    if q is not None:
        return special.zeta(*real_operands("zeta", x, q))
    (x,) = real_operands("zeta", x)
    return convert(_riemann_zeta(widened(x)), x.dtype, x.weak_type)
