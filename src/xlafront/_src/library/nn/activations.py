"""Elementwise activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy.arithmetic import maximum, minimum, sign
from xlafront._src.library.numpy.promotion import (
    operand,
    promote,
    promote_inexact,
    promote_together,
)
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.numpy.transcendental import logaddexp
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    INEXACT,
    INTEGER,
    convert,
    elementwise,
    select,
)
from xlafront._src.ops.pointwise.gate import gate
from xlafront._src.ops.pointwise.log_weights import polynomial
from xlafront._src.ops.pointwise.special import erfc
from xlafront._src.ops.pointwise.transcendental import exp, expm1, log, log1p, logistic, sqrt, tanh
from xlafront._src.ops.shape.slicing import split
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import as_axis

Formula = Callable[[Array], Array]


def _inexact(name: str, x: Any) -> Array:
    return x if isinstance(x, Array) and x.aval.kind in INEXACT else promote_inexact(name, x)[0]


def _meeting(name: str, x: Any, scalar: float = 0.0) -> Array:
    """`x` as arithmetic with a Python scalar would promote it."""
    return x if isinstance(x, Array) and x.aval.kind == FLOAT else promote(name, x, scalar)[0]


def _fused(name: str, value: Formula, slope: Formula) -> Primitive:
    """An activation as one equation, whose derivative is one more and saves a single array."""
    slope_p = elementwise(f"{name}_slope", INEXACT, None, None, expand=slope)
    return elementwise(
        name, INEXACT, None, None, lambda t, out, x: t * slope_p.bind(x), expand=value
    )


# The masks read the result, which the next layer saves anyway.
relu_p = elementwise(
    "relu",
    FLOAT + INTEGER,
    lambda x: np.where(x <= 0, x.dtype.type(0), x),
    None,
    lambda t, out, x: gate(out != 0, t),
    expand=lambda x: maximum(x, 0),
)
relu6_p = elementwise(
    "relu6",
    FLOAT,
    None,
    None,
    lambda t, out, x: gate((out != 0) & (out != 6), t),
    expand=lambda x: minimum(maximum(x, 0), 6),
)


def relu(x: ArrayLike) -> Array:
    """`maximum(x, 0)`, with derivative zero at zero."""
    return relu_p.bind(_meeting("relu", x, 0))


def relu6(x: ArrayLike) -> Array:
    """`clip(x, 0, 6)`, with derivative zero at both ends."""
    return relu6_p.bind(_meeting("relu6", x))


def identity(x: ArrayLike) -> Array:
    """`x`, as an array."""
    return operand("identity", x)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return logistic(_inexact("sigmoid", x))


def _silu_slope(x: Array) -> Array:
    gate = logistic(x)
    return gate * (1 + x * (1 - gate))


silu_p = _fused("silu", lambda x: x * logistic(x), _silu_slope)


@fused("x")
def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return silu_p.bind(_inexact("silu", x))


_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_logit(x: Array) -> Array:
    """`(1 + tanh(u)) / 2` cancels on the left, so it is computed as `logistic(2 * u)`."""
    scale = 2 * _GELU_SCALE
    return x * (scale + (scale * _GELU_CUBIC) * (x * x))


def _gelu_tanh_slope(x: Array) -> Array:
    gate = logistic(_gelu_logit(x))
    damped = x * (gate * (1 - gate)) * (2 * _GELU_SCALE)  # Zero before the cubic can overflow.
    return gate + damped + damped * x * x * (3 * _GELU_CUBIC)


def _normal_cdf(x: Array) -> Array:
    return 0.5 * erfc(x * -math.sqrt(0.5))


gelu_tanh_p = _fused("gelu_tanh", lambda x: x * logistic(_gelu_logit(x)), _gelu_tanh_slope)
gelu_p = _fused(
    "gelu",
    lambda x: x * _normal_cdf(x),
    lambda x: _normal_cdf(x) + x * exp(-0.5 * x * x) / math.sqrt(2 * math.pi),
)


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """The Gaussian error linear unit: `x` times the normal CDF of `x`.

    Args:
        x: an array. Integers become floats.
        approximate: use the CDF's approximation by `tanh`, and not the error function.

    Returns:
        An array of the shape of `x`.
    """
    x = _inexact("gelu", x)
    return (gelu_tanh_p if approximate else gelu_p).bind(convert(x, x.aval.dtype))


def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`."""
    return logaddexp(_inexact("softplus", x), 0)


@composite()
def log_sigmoid(x: ArrayLike) -> Array:
    """`log(sigmoid(x))`."""
    return -softplus(-_inexact("log_sigmoid", x))


@composite()
def mish(x: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`."""
    x = _inexact("mish", x)
    return x * tanh(softplus(x))


log1mexp_p = _fused(
    "log1mexp",
    lambda x: select(x < math.log(2), log(-expm1(-x)), log1p(-exp(-x))),
    lambda x: 1 / expm1(x),
)


def log1mexp(x: ArrayLike) -> Array:
    """`log(1 - exp(-x))`, accurate for small and large `x` (Mächler, 2012)."""
    return log1mexp_p.bind(_inexact("log1mexp", x))


@composite()
def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` where it is positive, and otherwise `alpha * (exp(x) - 1)`."""
    x = _meeting("elu", x)
    return where(x > 0, x, expm1(select(x > 0, 0, x)) * alpha)


def _celu_alpha_partial(t: Array, out: Array, x: Array, alpha: Array) -> Array:
    """Near zero its two terms cancel, and a series takes over."""
    ratio = x / alpha
    series = polynomial([(1 - k) / math.factorial(k) for k in range(2, 17)], ratio) * ratio * ratio
    plain = expm1(ratio) - select(ratio == -math.inf, 0, ratio * exp(ratio))
    return t * select(abs(ratio) < 0.5, series, plain)


_celu_left_p = elementwise(
    "celu_left",
    INEXACT,
    None,
    None,
    lambda t, out, x, alpha: t * exp(x / alpha),
    _celu_alpha_partial,
    expand=lambda x, alpha: expm1(x / alpha) * alpha,
)


@composite()
def celu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` where it is positive, and otherwise `alpha * (exp(x / alpha) - 1)`."""
    x = _meeting("celu", x)
    return where(x > 0, x, _celu_left_p.bind(*promote("celu", select(x > 0, 0, x), alpha)))


@composite()
def selu(x: ArrayLike) -> Array:
    """The scaled `elu` of `x` that keeps mean zero and variance one (Klambauer et al., 2017)."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@fused("x", "negative_slope")
def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """`x` where it is not negative, and otherwise `negative_slope * x`."""
    x = operand("leaky_relu", x)
    return where(x >= 0, x, x * negative_slope)


@composite()
def hard_tanh(x: ArrayLike) -> Array:
    """`clip(x, -1, 1)`, with derivative one at both ends."""
    x = _meeting("hard_tanh", x, 0)
    capped = select(x > 1, 1, x)
    return capped if x.aval.kind == "u" else select(x < -1, -1, capped)


@composite()
def hard_sigmoid(x: ArrayLike) -> Array:
    """`relu6(x + 3) / 6`."""
    return relu6(_meeting("hard_sigmoid", x) + 3) / 6


@composite()
def hard_silu(x: ArrayLike) -> Array:
    """`x * hard_sigmoid(x)`."""
    x = _meeting("hard_silu", x)
    return x * hard_sigmoid(x)


@composite()
def soft_sign(x: ArrayLike) -> Array:
    """`x / (abs(x) + 1)`."""
    x = _inexact("soft_sign", x)
    if x.aval.kind == "c":
        return x / (abs(x) + 1)
    is_large = abs(x) > 1  # There the quotient's slope cancels, and at infinity it is NaN.
    return select(is_large, sign(x) * (1 - 1 / (abs(x) + 1)), x / (abs(x) + 1))


def _root(x: Array, b: Array) -> Array:
    root = sqrt(x * x + b)
    return select(root == math.inf, abs(x), root)  # The square may have overflowed.


def _squareplus(x: Array, b: Array) -> Array:
    """Below zero the sum cancels, so use `(root + x) * (root - x) == b`."""
    half_root = _root(x, b) / 2
    return select(x < 0, b / (half_root - x / 2) / 4, half_root + x / 2)


def _squareplus_partial(t: Array, out: Array, x: Array, b: Array) -> Array:
    """At the corner that a zero `b` makes, the slope is `relu`'s."""
    return t * select(x == math.inf, 1, select(out == 0, 0, out / _root(x, b)))


_squareplus_p = elementwise(
    "squareplus",
    FLOAT,
    None,
    None,
    _squareplus_partial,
    lambda t, out, x, b: t * (0.25 / _root(x, b)),
    expand=_squareplus,
)


@composite()
def squareplus(x: ArrayLike, b: ArrayLike = 4) -> Array:
    """`(x + sqrt(x**2 + b)) / 2`, a smooth `relu` that gets sharper as `b` nears zero."""
    x, b = promote_together("squareplus", _meeting("squareplus", x), b)
    return (x + sqrt(x * x + b)) / 2 if x.aval.kind == "c" else _squareplus_p.bind(x, b)


@composite()
def sparse_plus(x: ArrayLike) -> Array:
    """Zero below -1, `x` above 1, and `(x + 1)**2 / 4` between."""
    x = _meeting("sparse_plus", x)
    return select(x <= -1, 0, select(x >= 1, x, (x + 1) ** 2 / 4))


@composite()
def sparse_sigmoid(x: ArrayLike) -> Array:
    """`clip((x + 1) / 2, 0, 1)`, the derivative of `sparse_plus`."""
    return 0.5 * minimum(maximum(_meeting("sparse_sigmoid", x) + 1, 0), 2)


@fused("x")
def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The gated linear unit: the first half of `x`, times the sigmoid of the second half.

    Args:
        x: an array. Integers become floats.
        axis: the axis to halve, whose size must be even.

    Returns:
        An array like `x`, but half as long along `axis`.
    """
    x = _inexact("glu", x)
    axis = as_axis(axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"glu halves axis {axis}, but its size in {x.shape} is odd.")
    value, gate = split(x, (half, half), axis)
    return value * logistic(gate)
