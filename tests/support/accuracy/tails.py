"""Tails of distributions in mpmath, in forms that it can evaluate for huge and tiny arguments."""

import numpy as np
import scipy.special
from mpmath import mp


def ndtr(x):
    if x > 0:
        return 1 - ndtr(-x)
    if x > -1e4:
        return mp.erfc(-x / mp.sqrt(2)) / 2
    return (
        mp.npdf(x) / -x * mp.fsum((-1) ** k * mp.fac2(2 * k - 1) / x ** (2 * k) for k in range(8))
    )


def log_ndtr(x):
    return mp.log(ndtr(x)) if x < 0 else mp.log1p(-ndtr(-x))


def log_tail(tail, *args, upper):
    mass = tail(*args, upper)
    return mp.log(mass) if mass < 0.5 else mp.log1p(-tail(*args, not upper))


def gamma_tail(a, x, upper):
    weight = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
    if x > 2 * a + mp.prec:
        mass = weight / x * mp.hyp2f0(1, 1 - a, -1 / x, force_series=True)
        return mass if upper else 1 - mass
    if x > a:  # The complement is taken with the digits that it loses.
        with mp.extraprec(int(min(1.5 * (x - a - a * mp.log(x / a)), 4000)) + 20):
            mass = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hypsum(
                1, 1, "RR", [mp.one, a + 1], x, maxterms=10**5
            )
            return 1 - mass if upper else mass
    mass = weight / a * mp.hypsum(1, 1, "RR", [mp.one, a + 1], x, maxterms=10**5)
    return 1 - mass if upper else mass


def beta_tail(a, b, x, upper):
    """The series from the nearer end. If it runs past the mean, its complement needs digits."""
    if x > 0.5:
        a, b, x, upper = b, a, 1 - x, not upper
    past = (a + b) * x - a
    if past > 2000:
        return _beta_series(b, a, 1 - x, not upper)
    with mp.extraprec(int(2 * max(past, 0))):
        return _beta_series(a, b, x, upper)


def _beta_series(a, b, x, upper):
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    weight = mp.exp(a * mp.log(x) + b * mp.log1p(-x) - log_beta)
    mass = weight / a * mp.hypsum(2, 1, "RRR", [a + b, mp.one, a + 1], x, maxterms=10**4)
    return 1 - mass if upper else mass


def solve(function, target, start):
    """The secant method, from a `start` that is nearly right."""
    before = mp.mpf(start)
    point, missed = before + mp.ldexp(abs(before) + 1, -45), function(before) - target
    for _ in range(30):
        miss = function(point) - target
        step = miss * (point - before) / (miss - missed)
        if abs(step) <= mp.ldexp(abs(point) + 1, -mp.prec * 3 // 4):
            return point - step
        before, missed, point = point, miss, point - step
    raise ValueError("No convergence.")


def ndtri_exp(y):
    return solve(log_ndtr, y, scipy.special.ndtri_exp(float(y)))


def ndtri(p):
    return -ndtri(1 - p) if p > 0.5 else ndtri_exp(mp.log(p))


def nearby(rng, centre, other):
    """In half of the cases, `other` moves to within a factor of 1.001 to 3 of `centre`."""
    factor = np.exp(rng.choice([-1, 1], len(centre)) * 10 ** rng.uniform(-3, 0, len(centre)))
    return np.where(rng.random(len(centre)) < 0.5, centre * factor, other)


def near_each_other(rng, a, x):
    return a, nearby(rng, a, x)


def near_beta_mean(rng, a, b, x):
    odds = nearby(rng, a / b, x / (1 - x))
    return a, b, np.minimum(odds / (1 + odds), 1 - 2.0**-24)
