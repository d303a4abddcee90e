"""The elementwise and special functions of the sweep, each with its definition in mpmath."""

import functools
import operator

import numpy as np
import scipy.special
from mpmath import mp

from support.accuracy import (
    Case,
    above,
    between,
    decades,
    near,
    negative,
    plane,
    positive,
    real,
    signed_unit,
    unit,
    whole,
)
from support.accuracy.distributions import DISTRIBUTIONS
from support.accuracy.tails import (
    beta_tail,
    gamma_tail,
    log_ndtr,
    ndtr,
    ndtri,
    ndtri_exp,
    near_beta_mean,
    near_each_other,
    solve,
)


def of(path, reference, *domains, label="", **options):
    """The function at a dotted `path` from the top module."""
    name = path.removeprefix("scipy.") + label
    return Case(name, operator.attrgetter(path), reference, domains, **options)


def both(path, reference, *domains, **options):
    """A case with real arguments, and one with complex ones."""
    planes = [plane] * len(domains)
    return [
        of(path, reference, *domains, **options),
        of(path, reference, *planes, label=".complex", **options),
    ]


def of_parts(name, function, reference):
    """A real function of a complex number, as one of its two parts."""
    call = lambda xf: lambda x, y: function(xf.numpy, xf.lax.complex(x, y))
    return Case(f"numpy.{name}.complex", call, reference, (real, real))


def exactly(name, reference):
    def call(xf):
        return functools.partial(getattr(xf.lax, name), accuracy=xf.lax.AccuracyMode.HIGHEST)

    return Case(f"lax.{name}.highest", call, reference, (real,))


def with_first(name, first, reference, domain, label=""):
    call = lambda xf: functools.partial(getattr(xf.scipy.special, name), first)
    return Case(
        f"special.{name}.{first}{label}", call, functools.partial(reference, first), (domain,)
    )


def result(name, index, reference, domain):
    call = lambda xf: lambda x: getattr(xf.scipy.special, name)(x)[index]
    return Case(f"special.{name}.{index}", call, reference, (domain,))


def special(name, reference, *domains, **options):
    return of(f"scipy.special.{name}", reference, *domains, **options)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x)) if x < 0 else x + mp.log1p(mp.exp(-x))


def erfcx(z):
    if abs(z) < 1e4:
        return mp.exp(z * z) * mp.erfc(z)
    series = mp.fsum((-1) ** k * mp.fac2(2 * k - 1) / (2 * z * z) ** k for k in range(8))
    return series / z / mp.sqrt(mp.pi) + (2 * mp.exp(z * z) if z.real < 0 else 0)


def gamma_quantile(upper, a, y):
    start = (scipy.special.gammainccinv if upper else scipy.special.gammaincinv)(float(a), float(y))
    return mp.exp(
        solve(lambda t: mp.log(gamma_tail(a, mp.exp(t), upper)), mp.log(y), mp.log(start))
    )


def beta_quantile(a, b, y):
    start = scipy.special.logit(scipy.special.betaincinv(float(a), float(b), float(y)))
    return sigmoid(solve(lambda t: mp.log(beta_tail(a, b, sigmoid(t), False)), mp.log(y), start))


def owens_t(h, a):
    """Owen's series of incomplete gamma functions, after the reflection that makes `a` small."""
    if a > 1:
        p, q = ndtr(-abs(h)), ndtr(-abs(a * h))
        return (p + q) / 2 - p * q - owens_t(a * h, 1 / a)
    mass = below = mp.exp(-h * h / 2)
    total, power, k = 0, a, 0
    while abs(power) > mp.eps * abs(total) / max(below, mp.eps**4) or k < h * h:
        total, power, k = total + power * below / (2 * k + 1), -power * a * a, k + 1
        mass *= h * h / 2 / k
        below += mass
    return total / (2 * mp.pi)


def shrunk(rng, n, x):
    return np.minimum(n, rng.integers(0, 60, len(n)) ** 2 // 30), x


def choosing(rng, n, k):
    return n + k, k


def harmonic(xf):
    n, m = np.int32(5), np.int32(-2)
    filled = lambda x, value: xf.numpy.full(x.shape, value)
    return lambda x, y: xf.scipy.special.sph_harm_y(filled(x, n), filled(x, m), x, y, n_max=5).real


def gelu_tanh(x):
    return x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf(0.044715) * x**3))


def elu(x, alpha=1):
    return x if x > 0 else alpha * mp.expm1(x)


def loggamma(z):
    is_pole = mp.isnpint(z.real) and abs(z.imag) < 1e-26  # But for the step off the axis.
    return mp.nan if is_pole else mp.loggamma(z)


def log_rising(z, m):
    return mp.loggamma(z + m) - mp.loggamma(z)


ELEMENTARY = [
    *both("numpy.exp", mp.exp, real),
    *both("numpy.exp2", lambda x: mp.exp(x * mp.ln2), real),
    *both("numpy.expm1", mp.expm1, real),
    *both("numpy.log", mp.log, positive),
    *both("numpy.log2", lambda x: mp.log(x) / mp.ln2, positive),
    *both("numpy.log10", mp.log10, positive),
    *both("numpy.log1p", lambda x: mp.log(1 + x), real),
    *both("numpy.sqrt", mp.sqrt, positive),
    *both("lax.rsqrt", lambda x: 1 / mp.sqrt(x), positive),
    *both("numpy.sin", mp.sin, real),
    *both("numpy.cos", mp.cos, real),
    *both("numpy.tan", lambda x: mp.sin(x) / mp.cos(x), real),
    *both("numpy.sinh", mp.sinh, real),
    *both("numpy.cosh", mp.cosh, real),
    of("numpy.tanh", mp.tanh, real, slopes=False),
    of("numpy.tanh", lambda x: mp.sinh(x) / mp.cosh(x), plane, label=".complex"),
    of("nn.sigmoid", sigmoid, real, slopes=False),
    exactly("tanh", mp.tanh),
    exactly("logistic", sigmoid),
    *both("numpy.arcsin", mp.asin, signed_unit),
    *both("numpy.arccos", mp.acos, signed_unit),
    *both("numpy.arctan", mp.atan, real),
    *both("numpy.arcsinh", mp.asinh, real),
    *both("numpy.arccosh", mp.acosh, above(1)),
    *both("numpy.arctanh", mp.atanh, signed_unit),
    *both("numpy.sinc", lambda x: mp.sin(mp.pi * x) / (mp.pi * x), real),
    *both("numpy.square", lambda x: x * x, real),
    *both("numpy.reciprocal", lambda x: 1 / x, real),
    *both("numpy.multiply", operator.mul, real, real),
    *both("numpy.divide", operator.truediv, real, real),
    *both("numpy.power", lambda x, y: mp.exp(y * mp.log(x)), positive, real),
    Case("numpy.power.-3", lambda xf: lambda x: x**-3, lambda x: x**-3, (real,)),
    of("numpy.cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), real),
    of("numpy.arctan2", mp.atan2, real, real),
    of("numpy.hypot", mp.hypot, real, real),
    of("numpy.fmod", lambda x, y: mp.sign(x) * (abs(x) % abs(y)), real, real),
    of("numpy.remainder", operator.mod, real, real),
    of("numpy.logaddexp", lambda x, y: max(x, y) + softplus(-abs(x - y)), real, real),
    of(
        "numpy.logaddexp2",
        lambda x, y: max(x, y) + softplus(-abs(x - y) * mp.ln2) / mp.ln2,
        real,
        real,
    ),
    of("lax.sinpi", mp.sinpi, real),
    of("lax.cospi", mp.cospi, real),
    of("lax.tanpi", lambda x: mp.sinpi(x) / mp.cospi(x), real),
    of("lax.asinpi", lambda x: mp.asin(x) / mp.pi, signed_unit),
    of("lax.acospi", lambda x: mp.acos(x) / mp.pi, signed_unit),
    of("lax.atanpi", lambda x: mp.atan(x) / mp.pi, real),
    of("lax.atan2pi", lambda x, y: mp.atan2(x, y) / mp.pi, real, real),
    of("lax.exp2m1", lambda x: mp.expm1(x * mp.ln2), real),
    of("lax.log2p1", lambda x: mp.log1p(x) / mp.ln2, real),
    of("lax.one_minus_square", lambda x: 1 - x * x, real),
    of("numpy.deg2rad", mp.radians, real),
    of("numpy.rad2deg", mp.degrees, real),
    of_parts("abs", lambda xnp, z: xnp.abs(z), mp.hypot),
    of_parts("angle", lambda xnp, z: xnp.angle(z), lambda x, y: mp.atan2(y, x)),
    of_parts("sign", lambda xnp, z: xnp.sign(z).real, lambda x, y: x / mp.hypot(x, y)),
]
ACTIVATIONS = [
    of("nn.softplus", softplus, real),
    of("nn.log_sigmoid", lambda x: -softplus(-x), real),
    of("nn.silu", lambda x: x * sigmoid(x), real),
    of("nn.mish", lambda x: x * mp.tanh(softplus(x)), real),
    of("nn.gelu", gelu_tanh, real),
    Case("nn.gelu.erf", lambda xf: lambda x: xf.nn.gelu(x, False), lambda x: x * ndtr(x), (real,)),
    of("nn.elu", elu, real),
    of("nn.celu", lambda x, alpha: alpha * elu(x / alpha), real, decades(-1, 1)),
    of("nn.selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772), real),
    of("nn.soft_sign", lambda x: x / (abs(x) + 1), real),
    of(
        "nn.squareplus",
        lambda x: (x + mp.hypot(x, 2)) / 2 if x > 0 else 2 / (mp.hypot(x, 2) - x),
        real,
    ),
    of("nn.log1mexp", lambda x: mp.log1p(-mp.exp(-x)), positive),
]
SHAPE, PARAMETER = decades(-3, 5), between(-8, 20)
BESSELS = {"jn": mp.besselj, "yn": mp.bessely, "iv": mp.besseli, "kn": mp.besselk}
SPECIAL = [
    special("erf", lambda x: mp.erf(x) if abs(x) < 1e4 else mp.sign(x), real),
    special("erfc", lambda x: 2 * ndtr(-x * mp.sqrt(2)), real),
    special(
        "erfinv",
        lambda x: ndtri((1 + x) / 2) / mp.sqrt(2) if abs(x) > 0.1 else mp.erfinv(x),
        signed_unit,
    ),
    special("erfcinv", lambda y: -ndtri(y / 2) / mp.sqrt(2), unit),
    special("erfcx", erfcx, real),
    special("wofz", lambda z: erfcx(-1j * z), plane),
    special("dawsn", lambda x: mp.sqrt(mp.pi) / 2 * erfcx(mp.mpc(0, -x)).imag, real),
    result("fresnel", 0, mp.fresnels, real),
    result("fresnel", 1, mp.fresnelc, real),
    special("owens_t", owens_t, between(-14, 14), positive),
    special("ndtr", ndtr, real),
    special("log_ndtr", log_ndtr, real),
    special("ndtri", ndtri, unit),
    special("ndtri_exp", ndtri_exp, negative),
    *both("scipy.special.expit", sigmoid, real),
    *both("scipy.special.logit", lambda p: mp.log(p / (1 - p)), unit),
    *both("scipy.special.cosm1", lambda x: -2 * mp.sin(x / 2) ** 2, real),
    special("entr", lambda x: -x * mp.log(x), positive),
    *both("scipy.special.xlogy", lambda x, y: x * mp.log(y), real, positive),
    *both("scipy.special.xlog1py", lambda x, y: x * mp.log(1 + y), real, real),
    special(
        "rel_entr", lambda p, q: p * mp.log(p / q), positive, positive, arrange=near_each_other
    ),
    special(
        "kl_div",
        lambda p, q: p * mp.log(p / q) - p + q,
        positive,
        positive,
        arrange=near_each_other,
    ),
    special("boxcox", lambda x, y: mp.expm1(y * mp.log(x)) / y, positive, real),
    special("boxcox1p", lambda x, y: mp.expm1(y * mp.log1p(x)) / y, real, real),
    *both("scipy.special.gamma", mp.gamma, real),
    special("gammaln", lambda x: mp.loggamma(x).real, real),
    *[special("gammaln", mp.loggamma, near(root), label=f".near.{root}") for root in (1, 2)],
    special("gammasgn", lambda x: mp.sign(mp.gamma(x)), real, slopes=False),
    Case(
        "special.multigammaln",
        lambda xf: lambda a: xf.scipy.special.multigammaln(a, 2),
        lambda a: mp.log(mp.pi) / 2 + mp.loggamma(a) + mp.loggamma(a - 0.5),
        (above(0.51),),
    ),
    special("loggamma", loggamma, plane),
    special("digamma", mp.digamma, real),
    *[with_first("polygamma", n, mp.polygamma, positive) for n in (1, 6)],
    with_first("polygamma", 2, mp.polygamma, between(-40, 0), ".negative"),
    of(
        "lax.polygamma",
        lambda n, x: mp.polygamma(int(n), x),
        whole,
        real,
        arrange=lambda rng, n, x: (n % 7, np.where(x < -40, -x, x)),
    ),
    special("factorial", mp.factorial, positive),
    special("beta", lambda a, b: mp.exp(mp.loggamma(a) - log_rising(b, a)), positive, positive),
    special("betaln", lambda a, b: mp.loggamma(a) - log_rising(b, a), positive, positive),
    special("poch", lambda z, m: mp.exp(log_rising(z, m)), positive, positive),
    special("poch", mp.rf, between(-20, 5), between(-20, 20), label=".negative"),
    special("beta", mp.beta, between(-20, 5), between(-20, 20), label=".negative"),
    special(
        "comb",
        lambda n, k: mp.exp(log_rising(n - k + 1, k) - mp.loggamma(k + 1)),
        positive,
        positive,
        arrange=choosing,
    ),
    special("zeta", mp.zeta, lambda *args: 1 + decades(-3, 1.5)(*args), decades(-6, 9)),
    special("zeta", mp.zeta, between(-30, 30), label=".riemann"),
    of(
        "lax.igamma", lambda a, x: gamma_tail(a, x, False), SHAPE, positive, arrange=near_each_other
    ),
    special(
        "gammainc",
        lambda a, x: gamma_tail(a, x, False),
        positive,
        positive,
        arrange=near_each_other,
    ),
    special(
        "gammaincc",
        lambda a, x: gamma_tail(a, x, True),
        positive,
        positive,
        arrange=near_each_other,
    ),
    special(
        "betainc",
        lambda a, b, x: beta_tail(a, b, x, False),
        positive,
        positive,
        unit,
        arrange=near_beta_mean,
    ),
    special("gammaincinv", functools.partial(gamma_quantile, False), SHAPE, unit),
    special("gammainccinv", functools.partial(gamma_quantile, True), SHAPE, unit),
    special("betaincinv", beta_quantile, decades(-2, 3), decades(-2, 3), unit),
    special("expi", mp.ei, real),
    special("exp1", mp.e1, positive),
    special("expn", lambda n, x: mp.expint(int(n), x), whole, positive, arrange=shrunk),
    result("sici", 0, mp.si, real),
    result("sici", 1, mp.ci, positive),
    special("spence", lambda x: mp.polylog(2, 1 - x).real, positive),
    special("i0", lambda x: mp.besseli(0, x), real),
    special("i1", lambda x: mp.besseli(1, x), real),
    special("i0e", lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), real),
    special("i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), real),
    *[with_first(name, 1, reference, positive) for name, reference in BESSELS.items()],
    *[with_first(name, 12, reference, plane, ".complex") for name, reference in BESSELS.items()],
    special("hyp1f1", mp.hyp1f1, PARAMETER, decades(-2, 2), real),
    special(
        "hyp2f1",
        mp.hyp2f1,
        PARAMETER,
        PARAMETER,
        decades(-1, 1.5),
        signed_unit,
        arrange=lambda rng, a, b, c, x: (a, b, c, np.where(x < 0, x / (1 + x), x)),
    ),
    Case(
        "special.sph_harm_y",
        harmonic,
        lambda x, y: mp.spherharm(5, -2, x, y).real,
        (between(0, 3.14), between(0, 6.28)),
    ),
]
CASES = {case.name: case for case in ELEMENTARY + ACTIVATIONS + SPECIAL + DISTRIBUTIONS}
