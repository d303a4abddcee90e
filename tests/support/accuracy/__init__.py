"""The sweep of elementwise functions and their slopes against mpmath. See docs/accuracy.md."""

import dataclasses
import zlib
from collections.abc import Callable

import numpy as np

BOUNDS = {"float32": 1e-5, "float64": 1e-12}
WELL_CONDITIONED = 100


def positive(rng, count, info):
    """A third each: of any exponent, from 0.001 to 1,000, and up to 12. Then the two extremes."""
    wide = np.exp2(rng.uniform(info.minexp, info.maxexp - 1e-3, count))
    kinds = [wide, 10 ** rng.uniform(-3, 3, count), rng.uniform(0, 12, count)]
    values = np.choose(rng.integers(0, 3, count), kinds)
    extremes = rng.choice([float(info.tiny), float(info.max)], count)
    return np.where(rng.random(count) < 0.03, extremes, values)


def real(rng, count, info):
    return positive(rng, count, info) * rng.choice([-1, 1], count)


def unit(rng, count, info):
    """Between zero and one, and near either."""
    odds = positive(rng, count, info)
    values = np.where(rng.random(count) < 0.3, rng.random(count), odds / (1 + odds))
    return np.where(values > 1 - info.eps, 1 - 10 ** rng.uniform(-6, -1, count), values)


def signed_unit(rng, count, info):
    return unit(rng, count, info) * rng.choice([-1, 1], count)


def negative(rng, count, info):
    return -positive(rng, count, info)


def above(least):
    return lambda rng, count, info: least + positive(rng, count, info)


def near(centre):
    """On either side, at distances from 0.001 to 1."""
    return lambda rng, count, info: (
        centre + rng.choice([-1, 1], count) * 10 ** rng.uniform(-3, 0, count)
    )


def between(low, high):
    return lambda rng, count, info: rng.uniform(low, high, count)


def decades(low, high):
    return lambda rng, count, info: 10 ** rng.uniform(low, high, count)


def whole(rng, count, info):
    """Counts. Nothing is differentiated in them, and they have no rounding error."""
    return np.floor(positive(rng, count, info))


def plane(rng, count, info):
    """Complex numbers. A third lie on an axis, where the cuts are, with either zero."""
    parts = np.stack([real(rng, count, info), real(rng, count, info)])
    parts[rng.integers(0, 2, count), np.arange(count)] *= rng.random(count) > 1 / 3
    values = np.empty(count, complex)
    values.real, values.imag = parts
    return values


@dataclasses.dataclass
class Case:
    """One function.

    Attributes:
        call: takes the frontend's top module, and returns the function.
        reference: the same in mpmath.
        domains: a sampler for each argument.
        arrange: rewrites the sampled arguments, to bring them where the function is interesting.
        slopes: whether its derivatives are held to the bound.
    """

    name: str
    call: Callable
    reference: Callable
    domains: tuple
    arrange: Callable | None = None
    slopes: bool = True

    @property
    def smooth(self):
        """The positions of the arguments that vary continuously."""
        return [i for i, domain in enumerate(self.domains) if domain is not whole]

    def points(self, dtype, count):
        """An array for each argument. A smaller count gives the first of the same points."""
        rng, info = np.random.default_rng(zlib.crc32(self.name.encode())), np.finfo(dtype)
        with np.errstate(all="ignore"):
            columns = [domain(rng, 4096, info) for domain in self.domains]
            columns = self.arrange(rng, *columns) if self.arrange else columns
            wide = np.result_type(dtype, np.complex64)
            columns = [x.astype(wide if x.dtype.kind == "c" else dtype) for x in columns]
            parts = [part for x in columns for part in (x.real, x.imag)]
            is_normal = [np.isfinite(x) & ((abs(x) >= info.tiny) | (x == 0)) for x in parts]
        return [x[np.all(is_normal, 0)][:count] for x in columns]
