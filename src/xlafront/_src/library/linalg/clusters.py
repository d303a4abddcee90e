"""Derivatives of eigenvectors and singular vectors beside repeated values.

The vectors of a cluster of equal values are any basis of their span. A change of the matrix turns
them by the change divided by their gap, which is zero. Three things keep that from spoiling a
result that does not depend on the basis:

- `turn` is linear, but its transpose looks at the cotangents. If they do not care about the basis,
  it gives zero.
- A derivative rule works in a steady basis, which does not turn within a cluster. The change of the
  matrix that this basis leaves unexplained is the tangent of a `rest`, whose value is zero. Second
  derivatives get it back through `times_zero`.
- The results that a user's function sees are `exposed`, so what is undefined shows as NaN.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.base.lists import keep
from xlafront._src.core.primitive import LINEAR, Primitive
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    dot,
    main_diagonal,
    offsets,
    transposed,
)
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.ops.pointwise.elementwise import (
    INEXACT,
    add_tangents,
    convert,
    elementwise,
    select,
    stop_gradient_p,
)
from xlafront._src.ops.shape.broadcasting import (
    batch_all_first,
    broadcast_to,
    filled,
    instantiate,
)
from xlafront._src.transforms.jvp import nonzero
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

# In units of the dtype's epsilon: the error of a value, relative to the largest one; the relative
# gap of which no digit is right; and the relative error of a cotangent.
_VALUE_ERROR, _TIE, _COTANGENT_ERROR = 16, 4, 256


def _eps(x: Array) -> float:
    return float(dtypes.finfo(x.dtype).eps)


def rounding_error(values: Array) -> Array:
    """How far each of a matrix's computed eigenvalues or singular values may be off."""
    largest = abs(stop_gradient_p.bind(values)).max(-1, keepdims=True, initial=0)
    return _VALUE_ERROR * _eps(values) * largest


def are_close(values: Array) -> Array:
    """Which pairs of values, at different positions, differ by no more than their errors."""
    gaps = as_row(values) - as_column(values)
    return (abs(gaps) <= as_column(rounding_error(values))) & (offsets(gaps) != 0)


def inverse_wide_gaps(values: Array, dtype: dtypes.DType) -> Array:
    """1 / (values[j] - values[i]) at (i, j), and zero on the diagonal and within clusters."""
    gaps = as_row(values) - as_column(values)
    skipped = are_close(values) | (offsets(gaps) == 0)
    return convert(select(skipped, 0, 1 / select(skipped, 1, gaps)), dtype)


def turn(change: Array, values: Array, bases: int) -> tuple[Array, list[Array]]:
    """How a Hermitian `change`, written in their basis, turns the vectors within each cluster.

    Returns zeros, which must be added to the tangent of `values`, and the same skew matrix for each
    of the `bases` that turn together. So the transpose meets all their cotangents.
    """
    values = stop_gradient_p.bind(values)
    gaps = as_row(values) - as_column(values)
    is_tied = abs(gaps) <= _TIE * _eps(values) * maximum(
        abs(as_row(values)), abs(as_column(values))
    )
    gaps = select(are_close(values), select(is_tied, math.nan, gaps), math.inf)
    zeros, *turns = _turn_p.bind(convert(gaps, change.dtype), change, bases=bases, with_values=True)
    return zeros, turns


def _turn_types(
    gaps: ShapedArray, change: ShapedArray, *, bases: int, with_values: bool
) -> list[ShapedArray]:
    values = ShapedArray(change.shape[:-1], dtypes.to_real(change.dtype))
    return [*([values] if with_values else []), *[change] * bases]


def _turn(gaps: Array, change: Array, *, bases: int, with_values: bool) -> list[Array]:
    turns = [select((change == 0) | (gaps == math.inf), 0, change / gaps)] * bases
    return [filled(main_diagonal(change).real.aval, 0), *turns] if with_values else turns


def _turn_back(gaps: Array, *cts: Array, bases: int, with_values: bool) -> list[Array]:
    """The transpose of `_turn`, but zero for each pair whose basis does not matter.

    For such a pair, the cotangent of the turn is Hermitian. So it is too for a function of the
    matrix like `v * f(w) @ v.T`, whose derivative needs the slope of `f`, and cannot be had from
    here. That case is told apart by its reading the values as well.
    """
    first, *others = cts[-bases:]
    ct = sum(others, first)
    lengths = sum([abs(x).sum(-2) for x in others], abs(first).sum(-2))
    tolerance = _COTANGENT_ERROR * _eps(ct)
    noise = tolerance * (as_row(lengths) + as_column(lengths))
    is_idle = abs(ct - adjoint(ct)) <= noise
    if with_values:
        weights, own = cts[0], main_diagonal(ct)
        alike = abs(as_row(weights) - as_column(weights)) <= tolerance * abs(as_row(weights))
        unread = (ct == 0) & (transposed(ct) == 0)
        # The values' cotangents are `f'` times the diagonal of a matrix, and `own` is `f` times it.
        has_no_slope = abs(as_row(own) - as_column(own)) > noise
        is_idle = is_idle & alike & (unread | has_no_slope)
    return [select(is_idle | (gaps == math.inf), 0, ct / gaps)]


def _transpose_turn(
    cts: Sequence[Any], gaps: Array, _: Any, *, bases: int, **__: bool
) -> list[Any]:
    present, read = keep(cts, nonzero(cts)), sum(nonzero(cts[-bases:]))
    if not read:
        return [None, None]
    return [None, *_turn_back_p.bind(gaps, *present, bases=read, with_values=len(present) > read)]


def _transpose_turn_back(cts: Sequence[Any], gaps: Array, *_: Any, **params: Any) -> list[Any]:
    return [None, *_turn_p.bind(gaps, instantiate(cts[0]), **params)]


def _turn_jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    # In a steady basis, even a gap that has a few digits gives no second derivative.
    gaps = select(primals[0] == math.inf, primals[0], math.nan)
    return _turn_p.bind(*primals, **params), _turn_p.bind(gaps, instantiate(tangents[1]), **params)


def _turn_back_jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    """A pair whose basis does not matter is taken to stay so."""
    (result,) = _turn_back_p.bind(*primals, **params)
    change = functools.reduce(add_tangents, tangents[-params["bases"] :])
    return [result], [select(result == 0, 0, _undefined_p.bind(instantiate(change)))]


def _by_matrix(first: ShapedArray, *linear: ShapedArray, **_: object) -> tuple[int, range]:
    return len(linear), range(first.ndim - 2)


def _over_gaps(name: str, **rules: Any) -> Primitive:
    """An operation that is linear in all but its first operand, the gaps."""

    def batch(args: Sequence[Array], axes: Sequence[Any], **params: Any) -> Any:
        results = primitive.bind(*batch_all_first(args, axes), **params)
        return results, [0] * len(results)

    primitive = Primitive(name, multiple_results=True, batch=batch, slicewise=_by_matrix, **rules)
    return primitive


_turn_p: Primitive = _over_gaps(
    "turn", infer=_turn_types, expand=_turn, jvp=_turn_jvp, transpose=_transpose_turn
)
_turn_back_p: Primitive = _over_gaps(
    "turn_back",
    infer=lambda gaps, *cts, **_: [cts[-1]],
    expand=_turn_back,
    jvp=_turn_back_jvp,
    transpose=_transpose_turn_back,
)


def _product_type(x: ShapedArray, y: ShapedArray) -> ShapedArray:
    return y.update((*x.shape[:-1], y.shape[-1]))


_times_zero_p: Primitive = Primitive(
    "times_zero",
    infer=_product_type,
    expand=lambda x, y: filled(_product_type(x.aval, y.aval), 0),
    partials=[lambda t, out, x, y: dot(t, y), LINEAR],
    transpose=lambda ct, x, y: [None, times_zero(transposed(x), ct)],
    batch=lambda args, axes: (times_zero(*batch_all_first(args, axes)), 0),
    slicewise=_by_matrix,
)


def times_zero(rest: Array, x: Array) -> Array:
    """The product with a matrix of zeros that may have a tangent. Only that tangent costs time."""
    return _times_zero_p.bind(rest, x)


# The product with a slope that does not exist: NaN, unless the other factor is zero.
_undefined_p: Primitive = elementwise(
    "undefined",
    INEXACT,
    None,
    None,
    LINEAR,
    expand=lambda x: select(x == 0, x, math.nan),
    transpose=lambda ct, x: [_undefined_p.bind(ct)],
)


def exposed(tangent: Array, *rests: Array) -> Array:
    """The tangent of values or of columns, with NaN for each whose column of a rest changes."""
    for rest in rests:
        changes = _undefined_p.bind(rest).sum(-2)
        changes = as_row(changes) if tangent.ndim == rest.ndim else changes.real
        tangent = tangent + _undefined_p.bind(broadcast_to(changes, tangent.shape))
    return tangent
