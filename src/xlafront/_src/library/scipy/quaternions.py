"""Rotations as quaternions `(x, y, z, w)` along the last axis, to and from their other forms.

All are smooth at the identity, to any order.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.derivatives.custom_jvp import stop_gradient
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.eigen import eigh
from xlafront._src.library.linalg.matrices import as_column, dot
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.floats import copysign
from xlafront._src.library.numpy.joining import concatenate, stack, unstack
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.library.numpy.transcendental import arctan2, cos, hypot, sin, sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array

_Parts = Sequence[Any]  # One array for each component.

_SMALL = 0.01  # Below it, the series here are exact in double precision.
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(6)]  # Of x, in powers of x ** 2.
_SINC = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]  # Likewise sin(x) / x.
_ARCTAN = [(-1) ** k / (2 * k + 1) for k in range(9)]  # Likewise arctan(x) / x.


def _parts(x: Array) -> _Parts:
    return unstack(x, axis=-1)


def _joined(parts: _Parts) -> Array:
    return stack(broadcast_arrays(*parts), -1)


def _squared_length(x: Array) -> Array:
    return (x * x).sum(-1, keepdims=True)


def _series(coefficients: Sequence[float], x: Array) -> Any:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _unit(q: Array) -> Array:
    return q / sqrt(_squared_length(q))


@composite()
def normalized(q: Array) -> Array:
    """At any scale: the largest component is brought to 1 first."""
    return _unit(q / abs(stop_gradient(q)).max(-1, keepdims=True))


@composite()
def canonical(q: Array) -> Array:
    """Of `q` and `-q`, the one whose first nonzero component of w, x, y and z is positive."""
    x, y, z, w = _parts(q)
    first = select(w != 0, w, select(x != 0, x, select(y != 0, y, z)))
    return select(as_column(first < 0), -q, q)


@composite()
def inverted(q: Array) -> Array:
    return concatenate([-q[..., :3], q[..., 3:]], -1)


def _product(p: _Parts, q: _Parts) -> _Parts:
    cyclic = [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    vector = [p[3] * q[i] + p[i] * q[3] + p[j] * q[k] - p[k] * q[j] for i, j, k in cyclic]
    return [*vector, p[3] * q[3] - p[0] * q[0] - p[1] * q[1] - p[2] * q[2]]


@composite()
def composed(p: Array, q: Array) -> Array:
    return _unit(_joined(_product(_parts(p), _parts(q))))


@composite("degrees")
def from_rotvec(v: Array, degrees: bool = False) -> Array:
    half = v * (math.pi / 360 if degrees else 0.5)
    square = _squared_length(half)
    is_small = square < _SMALL
    angle, small = sqrt(select(is_small, 1, square)), select(is_small, square, 0)
    sinc = select(is_small, _series(_SINC, small), sin(angle) / angle)
    return concatenate([half * sinc, select(is_small, _series(_COSINE, small), cos(angle))], -1)


@composite("degrees")
def as_rotvec(q: Array, degrees: bool = False) -> Array:
    q = canonical(q)
    v, w = q[..., :3], q[..., 3:]
    square = _squared_length(v)
    is_small = square < _SMALL * w * w
    length, near_one = sqrt(select(is_small, 1, square)), select(is_small, w, 1)
    by_series = _series(_ARCTAN, square / near_one**2) / near_one
    ratio = select(is_small, by_series, arctan2(length, w) / length)
    return v * (ratio * (360 / math.pi if degrees else 2))


@composite()
def magnitude(q: Array) -> Array:
    x, y, z, w = _parts(q)
    return 2 * arctan2(hypot(hypot(x, y), z), abs(w))


@composite()
def from_mrp(p: Array) -> Array:
    square = _squared_length(p)
    return concatenate([2 * p, 1 - square], -1) / (1 + square)


@composite()
def as_mrp(q: Array) -> Array:
    q = select(q[..., 3:] < 0, -q, q)
    return q[..., :3] / (1 + q[..., 3:])


def _matrix_rows(q: Array) -> list[_Parts]:
    x, y, z, w = _parts(q)
    return [
        [w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z],
    ]


@composite()
def as_matrix(q: Array) -> Array:
    return _joined([x for row in _matrix_rows(q) for x in row]).reshape(*q.shape[:-1], 3, 3)


@composite()
def applied(q: Array, v: Array) -> Array:
    x, y, z = _parts(v)
    return _joined([row[0] * x + row[1] * y + row[2] * z for row in _matrix_rows(q)])


@composite()
def from_matrix(m: Array) -> Array:
    """For a rotation, the table below is `4 q q^T`, so its longest row is the best guess of `q`.

    For any matrix, its leading eigenvector is the nearest rotation (Bar-Itzhack, 2000). One
    product with the table squares the guess's error.
    """
    entries = m.reshape(*m.shape[:-2], 9)
    a, b, c, d, e, f, g, h, i = _parts(entries)
    scale = sqrt(_squared_length(entries)[..., 0] / 3)
    table = [
        [scale + a - e - i, b + d, c + g, h - f],
        [b + d, scale - a + e - i, f + h, c - g],
        [c + g, f + h, scale - a - e + i, d - b],
        [h - f, c - g, d - b, scale + a + e + i],
    ]
    q, longest = table[0], table[0][0]
    for k, row in enumerate(table[1:], 1):
        is_longer = row[k] > longest
        longest = select(is_longer, row[k], longest)
        q = [select(is_longer, new, old) for new, old in zip(row, q, strict=True)]
    return _unit(_joined([sum(map(operator.mul, row, q)) / scale for row in table]))


@composite("axes", "is_extrinsic", "degrees")
def from_euler(angles: Array, axes: tuple[int, ...], is_extrinsic: bool, degrees: bool) -> Array:
    half = angles * (math.pi / 360 if degrees else 0.5)
    turns = [
        [sine if i == axis else 0 for i in range(3)] + [cosine]
        for axis, sine, cosine in zip(axes, _parts(sin(half)), _parts(cos(half)), strict=True)
    ]
    return _joined(functools.reduce(_product, turns[::-1] if is_extrinsic else turns))


@composite("axes", "is_extrinsic", "degrees")
def as_euler(q: Array, axes: tuple[int, ...], is_extrinsic: bool, degrees: bool) -> Array:
    """Bernardes and Viollet (2022), for extrinsic angles; intrinsic ones are those in reverse."""
    i, j, last = axes if is_extrinsic else axes[::-1]
    k, parts = 3 - i - j, _parts(widened(q))
    parity = 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = parts[3], parts[i], parts[j], parity * parts[k]
    if last != i:  # A quarter turn about the middle axis takes the last axis to the first.
        a, b, c, d = a - c, b + d, c + a, d - b
    # In gimbal lock only the sum or the difference of the outer angles counts. The last is then 0.
    margin = max(1e-7, 8 * float(dtypes.finfo(a.dtype).eps)) / 2
    along, across = hypot(a, b), hypot(c, d)
    has_sum, has_difference = along > margin * across, across > margin * along
    sign = -1 if is_extrinsic else 1
    rises = [select(has_sum, b, sign * d), across, select(has_difference, d, sign * b)]
    runs = [select(has_sum, a, c), along, select(has_difference, c, a)]
    halves = arctan2(_joined(rises), _joined(runs))  # Of the sum, the middle angle, the difference.
    flip, shift = (1, 0) if last == i else (parity, math.pi / 2)
    mixing = np.array([[1, 0, flip], [0, 2, 0], [-1, 0, flip]])[:, ::-sign]
    # Unlike sums of slices, a product keeps XLA from computing each arctangent several times.
    result = dot(halves, asarray(mixing, halves.dtype)) - asarray([0, shift, 0], halves.dtype)
    result = select(abs(result) > math.pi, result - copysign(2 * math.pi, result), result)
    return convert(result * (180 / math.pi) if degrees else result, q.dtype)


@composite()
def mean(q: Array, weights: Array | None) -> Array:
    """The rotation with the least squared chordal distance (Markley and others, 2007)."""
    rows = widened(q).reshape(-1, 4)
    weighted = rows if weights is None else rows * weights.reshape(-1, 1)
    return convert(eigh(dot(weighted.T, rows))[0][:, -1], q.dtype)
