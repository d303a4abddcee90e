import numpy as np

import xlafront.numpy as xnp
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
    UNARY,
    Op,
    between,
    normal,
    positive,
)

SINGLE = ("float32",)
TERNARY = [[(2, 3)] * 3, [(3,), (2, 1), ()]]


def row(name, dtypes, sample=normal, shapes=UNARY, **options):
    options.setdefault("special", "float32" in dtypes)
    return Op(
        f"numpy.{name}", getattr(xnp, name), getattr(np, name), shapes, dtypes, sample, **options
    )


def sinc_with_limits(x):
    """NumPy gives NaN at infinity, and rounding errors at the other zeros."""
    is_zero = (x == np.round(x.real)) & (x != 0)
    return np.where(is_zero, 0, np.sinc(x))


def pair(name, dtypes, sample=normal, **options):
    return row(name, dtypes, sample, BINARY, **options)


def together(name, functions, shapes, dtypes, sample=normal, **options):
    """One row for several functions, named or given as `(module, *operands) -> result`."""

    def apply(module):
        return lambda *xs: [
            getattr(module, f)(*xs) if isinstance(f, str) else f(module, *xs) for f in functions
        ]

    return Op(f"numpy.{name}", apply(xnp), apply(np), shapes, dtypes, sample, **options)


ORDERINGS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
LOGICAL = ["logical_and", "logical_or", "logical_xor"]
CLASSES = ["isnan", "isinf", "isfinite", "isreal", "iscomplex", "logical_not"]
OPS = [
    together("arithmetic", ["add", "multiply", "maximum", "minimum"], BINARY, ALL),
    together("orderings", ORDERINGS + LOGICAL, BINARY, ALL, special=True, order=0),
    together("classes", CLASSES, UNARY, ALL, special=True, order=0),
    together("signs", ["signbit", "isposinf", "isneginf"], UNARY, REAL, special=True, order=0),
    together("bitwise", ["bitwise_and", "bitwise_or", "bitwise_xor"], BINARY, INT + BOOL),
    together("shifts", ["left_shift", "right_shift"], BINARY, INT),
    together("parts", ["real", "imag", "conj", "abs", "square", "positive"], UNARY, NUMBER),
    together("rounding", ["floor", "ceil", "trunc", "rint", "modf"], UNARY, REAL, special=True),
    together("angles", ["deg2rad", "rad2deg", "angle", "fabs"], UNARY, FLOAT, special=True),
    together(
        "closeness",
        ["isclose", "allclose", "array_equal", "array_equiv"],
        BINARY,
        ALL,
        special=True,
        order=0,
    ),
    together(
        "round",
        [lambda m, x, n=n: m.round(x, n) for n in (-1, 0, 2)],
        UNARY,
        ("float32", "complex64", "int32"),
        between(-300, 300),
        special=True,
    ),
    together("where", [lambda m, x, y, z: m.where(x > 0, y, z)], TERNARY, NUMBER),
    together("select", [lambda m, x, y, z: m.select([x > 0, y > 0], [y, z], 7)], TERNARY, REAL),
    together(
        "piecewise", [lambda m, x: m.piecewise(x, [x < 0, x < -1], [m.sin, 3, m.exp])], UNARY, FLOAT
    ),
    together(
        "ldexp",
        [lambda m, x, n=n: m.ldexp(x, n) for n in (-200, -3, 5, 300)],
        UNARY,
        SINGLE,
        order=0,
        special=True,
    ),
    row("clip", REAL, shapes=TERNARY, special=False),
    row("bitwise_count", INT),
    row("invert", INT + BOOL),
    row("frexp", FLOAT),
    row("spacing", SINGLE, order=0),
    row("nan_to_num", SINGLE + COMPLEX),
    row("log2", INEXACT, positive),
    row("log10", INEXACT, positive),
    Op("numpy.sinc", xnp.sinc, sinc_with_limits, UNARY, INEXACT, normal, special=True),
    row("i0", FLOAT, special=False),
    pair("true_divide", ("float32", "int32")),
    pair("floor_divide", ("float32", *INT)),
    pair("remainder", ("float32", *INT)),
    pair("fmod", REAL),
    pair("float_power", INEXACT, positive),
    pair("fmax", NUMBER, special=False),
    pair("fmin", NUMBER, special=False),
    pair("copysign", FLOAT),
    pair("hypot", FLOAT),
    pair("heaviside", FLOAT),
    pair("logaddexp", FLOAT),
    pair("logaddexp2", FLOAT),
]
