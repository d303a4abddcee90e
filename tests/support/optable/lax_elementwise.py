import numpy as np
from scipy import special

from support.optable import (
    ALL,
    BINARY,
    BOOL,
    COMPLEX,
    FLOAT,
    INEXACT,
    INT,
    NUMBER,
    REAL,
    SIGNED,
    UNARY,
    Op,
    between,
    normal,
    positive,
)
from xlafront import lax

SINGLE = ("float32",)
TERNARY = [[(2, 3)] * 3, [(), (2, 3), ()]]
inside = between(-0.9, 0.9)


def row(name, reference, dtypes=INEXACT, sample=normal, shapes=UNARY, **options):
    options.setdefault("special", "float32" in dtypes)
    return Op(f"lax.{name}", getattr(lax, name), reference, shapes, dtypes, sample, **options)


def pair(name, reference, dtypes=NUMBER, sample=normal, **options):
    return row(name, reference, dtypes, sample, BINARY, **options)


def any_bits(rng, shape, dtype):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def exactly(function):
    """A reference that works on Python ints, given the width, and wraps its result."""

    def reference(*args):
        width, dtype = 8 * args[0].itemsize, args[0].dtype
        each = np.frompyfunc(lambda *xs: function(width, *map(int, xs)) % 2**width, len(args), 1)
        return np.asarray(each(*args)).astype(np.uint64).astype(dtype)

    return reference


def ordering_zeros(ufunc, sign):
    return lambda x, y: np.where(
        (x == y) & (np.copysign(1, x) == sign), x, np.where(x == y, y, ufunc(x, y))
    )


shift = [any_bits, between(0, 40)]
OPS = [
    pair("add", np.add),
    pair("sub", np.subtract),
    pair("mul", np.multiply),
    pair("div", np.divide, INEXACT),
    pair("rem", np.fmod, REAL, [normal, positive]),
    pair("max", ordering_zeros(np.maximum, 1), REAL + BOOL),
    pair("min", ordering_zeros(np.minimum, -1), REAL + BOOL),
    pair("pow", np.power, NUMBER, positive),
    pair("atan2", np.arctan2, FLOAT),
    pair("nextafter", np.nextafter, SINGLE),
    pair("complex", np.vectorize(complex, otypes="F"), SINGLE),
    pair("eq", np.equal, ALL, order=0),
    pair("ne", np.not_equal, ALL, order=0),
    pair("shift_left", exactly(lambda w, x, y: x << y), INT, shift),
    pair("shift_right_logical", exactly(lambda w, x, y: x % 2**w >> y), INT, shift),
    pair(
        "shift_right_arithmetic",
        exactly(lambda w, x, y: (x + 2 ** (w - 1)) % 2**w - 2 ** (w - 1) >> y),
        INT,
        shift,
    ),
    pair("mulhi", exactly(lambda w, x, y: x * y >> w), (*INT, "uint32"), any_bits),
    row("clz", exactly(lambda w, x: w - (x % 2**w).bit_length()), INT),
    row("population_count", exactly(lambda w, x: (x % 2**w).bit_count()), INT, any_bits),
    row(
        "clamp",
        lambda a, x, b: np.minimum(np.maximum(x, a), b),
        REAL,
        shapes=TERNARY,
        special=False,
    ),
    row("neg", np.negative, NUMBER),
    row("abs", np.abs, INEXACT + SIGNED),
    row("sign", lambda x: np.where(x == 0, x, np.sign(x)), NUMBER),
    row("square", np.square, NUMBER),
    row("reciprocal", np.reciprocal, sample=positive),
    row("floor", np.floor, FLOAT),
    row("ceil", np.ceil, FLOAT),
    row("round", lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x), FLOAT),
    row("is_finite", np.isfinite, FLOAT, order=0),
    row("real", np.real, COMPLEX),
    row("imag", np.imag, COMPLEX),
    row("conj", np.conj, COMPLEX + SINGLE),
    *[
        row(name, getattr(np, name))
        for name in ["exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh"]
    ],
    *[row(name, getattr(np, name), sample=positive) for name in ["log", "log1p", "sqrt"]],
    *[
        row(name, getattr(np, name), sample=inside)
        for name in ["tan", "tanh", "asin", "acos", "atan", "asinh", "atanh"]
    ],
    row("acosh", np.arccosh, sample=between(1.2, 4)),
    row("rsqrt", lambda x: 1 / np.sqrt(x), sample=positive),
    row("cbrt", np.cbrt, FLOAT, positive),
    row("logistic", lambda x: 1 / (1 + np.exp(-x))),
    row("erf", special.erf, FLOAT),
    row("erfc", special.erfc, FLOAT),
    row("erf_inv", lambda x: np.copysign(special.erfinv(x), x), FLOAT, inside),
    row("lgamma", lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)), FLOAT, positive),
    row("digamma", special.digamma, FLOAT, positive),
    Op(
        "lax.polygamma",
        lambda x: lax.polygamma(2, x),
        lambda x: special.polygamma(2, x),
        UNARY,
        FLOAT,
        positive,
    ),
    Op(
        "lax.erf_inv.tails",
        lax.erf_inv,
        special.erfinv,
        UNARY[:1],
        SINGLE,
        between(0.997, 0.999),
        order=0,
    ),
    Op(
        "lax.integer_pow",
        lambda x: [lax.integer_pow(x, n) for n in (-3, 0, 1, 2, 5)],
        lambda x: [x**n for n in (-3, 0, 1, 2, 5)],
        UNARY,
        INEXACT,
        positive,
        special=True,
    ),
    Op(
        "lax.select_n",
        lambda i, x, y: lax.select_n(i, x, y, -x),
        lambda i, x, y: np.choose(i, [x, y, -x], mode="clip"),
        TERNARY,
        NUMBER,
        [lambda rng, shape, _: rng.integers(-1, 4, shape, np.int32), normal, normal],
    ),
    Op(
        "lax.bitcast_convert_type",
        lambda x: [lax.bitcast_convert_type(x, t) for t in ("uint16", "int8", "int32")],
        lambda x: [x.view("uint16"), x.view("int8").reshape(*x.shape, 2), x.view("int32")[..., 0]],
        [[(3, 2)], [(0, 2)]],
        ("int16",),
        any_bits,
    ),
    Op(
        "lax.reduce_precision",
        lambda x: lax.reduce_precision(x, 5, 10),
        lambda x: x.astype(np.float16),
        UNARY,
        SINGLE,
        between(-1e5, 1e5),
        order=0,
        special=True,
    ),
]
