"""The error function, and the integrals that are made from it."""

import functools
import math

import numpy as np

from xlafront._src.library.numpy.promotion import promote_inexact, real_operands, strong
from xlafront._src.library.numpy.transcendental import cos, exp, sin
from xlafront._src.library.scipy.formulas import by_formula
from xlafront._src.ops.pointwise import special
from xlafront._src.ops.pointwise.arithmetic import min, sign
from xlafront._src.ops.pointwise.complex_parts import complex, imag, real
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.log_weights import polynomial
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

_ROOT_TWO, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)


def erf(x: ArrayLike) -> Array:
    """The error function."""
    return special.erf(*real_operands("erf", x))


def erfc(x: ArrayLike) -> Array:
    """Elementwise `1 - erf(x)`, accurate for large `x`."""
    return special.erfc(*real_operands("erfc", x))


def erfinv(x: ArrayLike) -> Array:
    """The inverse of the error function."""
    return special.erf_inv(*real_operands("erfinv", x))


@functools.cache
def _rational_fit(terms: int) -> tuple[float, list[float]]:
    """The pole and the coefficients of Weideman's approximation (SIAM J. Numer. Anal. 31, 1994)."""
    pole = math.sqrt(terms / _ROOT_TWO)
    angles = np.arange(1 - 2 * terms, 2 * terms) * (math.pi / (2 * terms))
    t = pole * np.tan(angles / 2)
    cosines = np.cos(np.outer(np.arange(1, terms + 1), angles))
    return pole, (cosines @ (np.exp(-t * t) * (pole**2 + t * t)) / (4 * terms)).tolist()


def erfcx_on_right(z: Array) -> Array:
    """`erfcx` where the real part is not negative. Its derivative is as accurate as its value."""
    pole, coefficients = _rational_fit(16 if z.dtype == dtypes.float32 else 40)
    inverse = 1 / (pole + z)
    return (2 * polynomial(coefficients, 2 * pole * inverse - 1) * inverse + 1 / _ROOT_PI) * inverse


def _erfcx_formula(z: Array) -> Array:
    is_left = (real(z) if z.aval.kind == "c" else z) < 0
    right = erfcx_on_right(select(is_left, -z, z))
    if z.aval.kind != "c":
        return select(is_left, 2 * exp(z * z) - right, right)
    x, y = real(z), imag(z)
    size = (x - y) * (x + y)
    # The phase may overflow where the size has long been zero.
    return select(is_left, select(size < -800, 0, 2 * exp(complex(size, 2 * x * y))) - right, right)


_erfcx = by_formula("erfcx", _erfcx_formula, scipy=True)


def erfcx(x: ArrayLike) -> Array:
    """Elementwise `exp(x**2) * erfc(x)`, without overflow."""
    return _erfcx(strong(*promote_inexact("erfcx", x)))


def _times_minus_i(z: Array) -> Array:
    return complex(imag(z), -real(z))


def wofz(z: ArrayLike) -> Array:
    """Faddeeva's function, `exp(-z**2) * erfc(-1j * z)`."""
    (z,) = promote_inexact("wofz", z)
    return _erfcx(_times_minus_i(convert(z, dtypes.to_complex(z.dtype))))


def _dawsn_formula(x: Array) -> Array:
    middle = imag(erfcx_on_right(complex(0, -x))) * (_ROOT_PI / 2)
    far = (0.5 + 0.25 * (1 / x) ** 2) / x
    return select(abs(x) < 1e-5, x - x**3 * (2 / 3), select(abs(x) > 1e5, far, middle))


_dawsn = by_formula("dawsn", _dawsn_formula, scipy=True)


def dawsn(x: ArrayLike) -> Array:
    """Dawson's integral: `exp(-x**2)` times the integral of `exp(t**2)` from 0 to `x`."""
    return _dawsn(*real_operands("dawsn", x))


def _fresnel_phase(x: Array) -> Array:
    return (x * x % 4) * (math.pi / 2)


def _fresnel_formula(x: Array, *, sine: bool) -> Array:
    size, first = abs(x), int(sine)
    angle = x * x * (math.pi / 2)
    powers = range(first, 24, 2)
    series = [(-1) ** (k // 2) / (math.factorial(k) * (2 * k + 1)) for k in powers]
    near = x * angle**first * polynomial(series, angle * angle)
    scaled = size * (_ROOT_PI / 2)
    wave = exp(complex(0, _fresnel_phase(x))) * erfcx_on_right(complex(scaled, -scaled))
    far = (0.5 + 0.5j) * (1 - select(size > 1e17, 0, wave))
    return select(size < 1, near, sign(x) * (imag(far) if sine else real(far)))


_fresnel = by_formula(
    "fresnel", _fresnel_formula, {0: lambda x, sine: (sin if sine else cos)(_fresnel_phase(x))}
)


def fresnel(x: ArrayLike) -> tuple[Array, Array]:
    """The integrals of the sine and of the cosine of `pi * t**2 / 2`, from 0 to `x`."""
    (x,) = real_operands("fresnel", x)
    return _fresnel(x, sine=True), _fresnel(x, sine=False)


def gauss_legendre(count: int) -> list[tuple[float, float]]:
    """The nodes and weights of a quadrature from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def _owens_integrand(h: Array, x: Array) -> Array:
    return exp(-(h * h + (h * x) ** 2) / 2) / (1 + x * x) / (2 * math.pi)


def _owens_t_formula(h: Array, a: Array) -> Array:
    """An `a` above one is exchanged for its reciprocal. The integrand is nil past `8.5 / h`."""
    h, size = abs(h), abs(a)
    is_wide, product = size > 1, select(h == 0, 0, size * h)
    height = select(is_wide, product, h)
    end = min(select(is_wide, 1 / size, size), 8.5 / height)
    terms = [weight * _owens_integrand(height, end * node) for node, weight in gauss_legendre(24)]
    integral = select(end == 0, 0, end * sum(terms[1:], terms[0]))
    p, q = erfc(h / _ROOT_TWO) / 2, erfc(product / _ROOT_TWO) / 2
    return sign(a) * select(is_wide, (p + q) / 2 - p * q - integral, integral)


def _owens_slope(h: Array, a: Array) -> Array:
    inner = erf(select(h == 0, h, a * h) / _ROOT_TWO)
    return exp(-h * h / 2) * inner / (-2 * _ROOT_TWO * _ROOT_PI)


# SciPy's is wrong for a large `h` with a tiny `a`.
_owens_t = by_formula("owens_t", _owens_t_formula, {0: _owens_slope, 1: _owens_integrand})


def owens_t(h: ArrayLike, a: ArrayLike) -> Array:
    """Owen's T function: for two standard normals, the chance that `x > h` and `0 < y < a * x`."""
    return _owens_t(*real_operands("owens_t", h, a))
