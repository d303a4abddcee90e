"""Spherical harmonics."""

import math

from xlafront._src.library.numpy.promotion import operand, real_operands
from xlafront._src.library.scipy.formulas import by_formula, converged
from xlafront._src.ops.pointwise.complex_parts import complex
from xlafront._src.ops.pointwise.elementwise import select, widened
from xlafront._src.ops.pointwise.series import State
from xlafront._src.ops.pointwise.transcendental import cos, sin, sqrt
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like


def _harmonic_formula(n: Array, m: Array, theta: Array, phi: Array, *, imaginary: bool) -> Array:
    """The normalized Legendre function rises to the order's own degree, and from there to `n`."""
    order, height = abs(m), cos(theta)
    width = select(sin(theta) < 0, -sin(theta), sin(theta))

    def ascend(k: Array, state: State, *_: Array) -> tuple[Array, State]:
        previous, current = state
        diagonal = -sqrt(1 + 0.5 / k) * width * current
        gain = sqrt((4 * k * k - 1) / ((k - order) * (k + order)))
        loss = sqrt((k - 1 - order) * (k - 1 + order) / (4 * (k - 1) ** 2 - 1))
        following = select(k <= order, diagonal, gain * (height * current - loss * previous))
        return k < n, (select(k <= order, 0, current), select(k <= n, following, current))

    first = scalar_like(theta, 0), scalar_like(theta, 1 / math.sqrt(4 * math.pi))
    legendre = converged(first, ascend, n, m, theta)[1]
    legendre = select((m < 0) & (m % 2 == 1), -legendre, legendre)
    return select(order > n, 0, legendre * (sin if imaginary else cos)(m * phi))


_harmonic = by_formula("sph_harm_y", _harmonic_formula, {0: None, 1: None})


def sph_harm_y(
    n: ArrayLike,
    m: ArrayLike,
    theta: ArrayLike,
    phi: ArrayLike,
    diff_n: int | None = None,
    n_max: int | None = None,
) -> Array:
    """The spherical harmonics, as `scipy.special.sph_harm_y`.

    Args:
        n, m: the degree and the order, as integers. They may be traced.
        theta, phi: the angle from the pole, and the one around it. All four broadcast together.
        diff_n: must be None or zero. Derivatives come from `jvp` and `grad`.
        n_max: a bound on `n`. No bound is needed here, so any is met.

    Returns:
        Complex numbers, which are zero where `abs(m)` exceeds `n`.
    """
    if diff_n:
        raise NotImplementedError("sph_harm_y does not support diff_n; differentiate it with jvp.")
    if any(operand("sph_harm_y", x).aval.kind not in "iu" for x in (n, m)):
        raise ValueError("sph_harm_y takes integers as its degree and its order.")
    angles = list(map(widened, real_operands("sph_harm_y", theta, phi)))
    args = [*(operand("sph_harm_y", x).astype(angles[0].dtype) for x in (n, m)), *angles]
    return complex(_harmonic(*args, imaginary=False), _harmonic(*args, imaginary=True))
