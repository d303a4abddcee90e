"""The singular value and polar decompositions."""

import enum
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from xlafront._src.api.derivatives.custom_jvp import custom_jvp, stop_gradient
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.linalg.clusters import (
    are_close,
    exposed,
    inverse_wide_gaps,
    rounding_error,
    times_zero,
    turn,
)
from xlafront._src.library.linalg.eigen import eigh, index_range
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    conjugated,
    dot,
    hermitian_part,
    identity_like,
    main_diagonal,
    resized,
)
from xlafront._src.library.linalg.qr import qr
from xlafront._src.library.linalg.routine import (
    OneResult,
    finite,
    kernel,
    on_xla,
    routine,
    unavailable,
)
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.transcendental import sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import min_dim, surely_above, surely_at_least
from xlafront._src.values.types import ShapedArray

_MOST_HALLEY_STEPS = 10  # Six are enough in float64.


class SvdAlgorithm(enum.Enum):
    """How to compute an SVD. CPUs and GPUs have QR, and all platforms have POLAR.

    CPUs default to DIVIDE_AND_CONQUER. GPUs default to JACOBI up to 1,024 rows and columns, and to
    QR beyond.
    """

    DEFAULT = "default"
    QR = "QR"
    JACOBI = "Jacobi"
    POLAR = "polar"
    DIVIDE_AND_CONQUER = "divide_and_conquer"


_DRIVERS = {
    "cpu": {"DEFAULT": "gesdd", "DIVIDE_AND_CONQUER": "gesdd", "QR": "gesvd", "POLAR": "polar"},
    "gpu": {"DEFAULT": "gesvdj", "JACOBI": "gesvdj", "QR": "gesvd", "POLAR": "polar"},
    "tpu": {"DEFAULT": "polar", "POLAR": "polar"},
}
_LARGEST_JACOBI = 1024  # Beyond this side, cuSOLVER's QR iteration is the faster one.
_LARGEST_BATCHED_JACOBI = 32


@overload
def svd(
    x: ArrayLike,
    *,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    subset_by_index: tuple[int, int] | None = None,
    algorithm: SvdAlgorithm | None = None,
) -> tuple[Array, Array, Array]: ...
@overload
def svd(
    x: ArrayLike,
    *,
    full_matrices: bool = True,
    compute_uv: Literal[False],
    subset_by_index: tuple[int, int] | None = None,
    algorithm: SvdAlgorithm | None = None,
) -> Array: ...
@overload
def svd(
    x: ArrayLike,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    algorithm: SvdAlgorithm | None = None,
) -> Any: ...
def svd(
    x: ArrayLike,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    algorithm: SvdAlgorithm | None = None,
) -> Any:
    """The singular value decomposition.

    Args:
        x: of shape (..., m, n).
        full_matrices: make `u` and `vh` square. Otherwise they hold `min(m, n)` vectors each, and
            `x = u * s @ vh` for a single matrix.
        compute_uv: also return the singular vectors.
        subset_by_index: (start, stop) of the singular values to return. All are still computed.
            With vectors, it needs `full_matrices=False`.
        algorithm: an `SvdAlgorithm`; by default the platform's own.

    Returns:
        `(u, s, vh)`, with `s` real and descending; without `compute_uv`, just `s`.
    """
    s, *vectors = svd_p.bind(
        as_array(x),
        full_matrices=bool(full_matrices and compute_uv),
        compute_uv=bool(compute_uv),
        algorithm=SvdAlgorithm(algorithm or "default"),
    )
    if subset_by_index is not None and tuple(subset_by_index) != (0, s.shape[-1]):
        if full_matrices and compute_uv:
            raise ValueError("svd: subset_by_index needs full_matrices=False.")
        chosen = index_range("svd", subset_by_index, s.shape[-1])
        s = s[..., chosen]
        vectors = vectors and [vectors[0][..., chosen], vectors[1][..., chosen, :]]
    return (vectors[0], s, vectors[1]) if compute_uv else s


def _results(x: ShapedArray, *, full_matrices: bool, compute_uv: bool, **_: Any) -> list[OneResult]:
    (m, n), k = x.shape, min_dim(*x.shape)
    shapes = [(m, m), (n, n)] if full_matrices else [(m, k), (k, n)]
    vectors: list[OneResult] = [(shape, x.dtype) for shape in shapes if compute_uv]
    return [((k,), dtypes.to_real(x.dtype)), *vectors]


def _numpy(x: np.ndarray, *, algorithm: SvdAlgorithm, **params: bool) -> list[np.ndarray]:
    from scipy import linalg

    driver = _DRIVERS["cpu"].get(algorithm.name)
    if driver in (None, "polar"):
        return on_xla(svd_p, [x], {"algorithm": algorithm, **params})
    found = linalg.svd(finite(x), **params, check_finite=False, lapack_driver=driver)
    return [found[1], found[0], found[2]] if params["compute_uv"] else [found]


def _lower(
    ctx: Emitter, out: list[ShapedArray], x: Value, *, algorithm: SvdAlgorithm, **params: Any
) -> list[Value]:
    driver, (*batch, m, n) = _DRIVERS[ctx.platform].get(algorithm.name), x.aval.shape
    if driver is None:
        raise unavailable(f"svd with {algorithm}", ctx.platform)
    if (driver == "polar" or ctx.platform == "gpu") and m < n:
        return ctx.call(_through_adjoint, x, algorithm=algorithm, **params)
    if driver == "polar":
        return ctx.call(_through_polar, x, full_matrices=params["full_matrices"])[: len(out)]
    if ctx.platform == "gpu":
        if driver == "gesvd" or (
            algorithm is SvdAlgorithm.DEFAULT and surely_above(m, _LARGEST_JACOBI)
        ):
            return _lower_gesvd(ctx, out, x, **params)
        return _lower_gesvdj(ctx, out, x, **params)
    k = min_dim(m, n)
    vectors = out[1:] or [x.aval.update((*batch, m, k)), x.aval.update((*batch, k, n))]
    results = [x.aval, out[0], *vectors]
    mode = "A" if params["full_matrices"] else "S" if params["compute_uv"] else "N"
    return kernel(ctx, driver, [x], results, status=True, mode=mode)[1 : len(out) + 1]


def _lower_gesvd(ctx: Emitter, out: list[ShapedArray], x: Value, **params: Any) -> list[Value]:
    """cuSOLVER's QR iteration, for matrices that are not wide."""
    vectors = out[1:] or [x.aval.update(x.aval.shape[:-2])] * 2  # Then it leaves them alone.
    results = [x.aval, out[0], *vectors]
    found = kernel(ctx, "gesvd", [x], results, status=True, transposed=False, **params)
    return found[1 : len(out) + 1]


def _lower_gesvdj(
    ctx: Emitter, out: list[ShapedArray], x: Value, *, full_matrices: bool, compute_uv: bool
) -> list[Value]:
    """cuSOLVER's Jacobi method, for matrices that are not wide. It always needs room for vectors.

    It takes a batch of small matrices in one launch, but only if it may return square factors.
    """
    *batch, m, n = x.aval.shape
    is_full = full_matrices or m <= _LARGEST_BATCHED_JACOBI
    shapes = (*batch, m, m if is_full else n), (*batch, n, n)
    results = [x.aval, out[0], *map(x.aval.update, shapes)]
    _, s, u, v = kernel(
        ctx, "gesvdj", [x], results, status=True, full_matrices=is_full, compute_uv=compute_uv
    )
    if not compute_uv:
        return [s]
    return [s, *ctx.call(lambda u, v: [u[..., : out[1].shape[-1]], adjoint(v)], u, v)]


def _through_adjoint(x: Array, **params: Any) -> list[Array]:
    s, *vectors = svd_p.bind(adjoint(x), **params)
    return [s, *map(adjoint, reversed(vectors))]


def _through_polar(x: Array, *, full_matrices: bool) -> list[Array]:
    n = x.shape[-1]
    q, r = qr(x, full_matrices=full_matrices)
    r = resized(r, n, n)
    unitary = polar_factor(r)
    v, s = eigh(dot(adjoint(unitary), r))
    v, s = v[..., ::-1], maximum(s[..., ::-1], 0)
    # Columns for zero singular values come out short; this completes them.
    u, lengths = qr(dot(unitary, v))
    u = select(as_row(main_diagonal(lengths).real < 0), -u, u)
    return [s, concatenate([dot(q[..., :n], u), q[..., n:]], -1), adjoint(v)]


def halley_weights(dtype: DType, eps: float | None) -> list[tuple[float, float, float]]:
    """Those of each step of `polar_factor`, until it has converged.

    Starting from `eps` as the bound on the least singular value fixes them in advance.
    """
    eps = float(dtypes.finfo(dtype).eps if eps is None else eps)
    if not 0 < eps < 1:
        raise ValueError(f"polar: eps must lie between 0 and 1, got {eps}.")
    weights: list[tuple[float, float, float]] = []
    low = eps
    while len(weights) < _MOST_HALLEY_STEPS:
        d = math.cbrt(4 * (1 - low**2) / low**4)
        root = math.sqrt(1 + d)
        a = root + math.sqrt(8 - 4 * d + 8 * (2 - low**2) / (low**2 * root)) / 2
        b = (a - 1) ** 2 / 4
        c = a + b - 1
        weights.append((a, b, c))
        low *= (a + b * low**2) / (1 + c * low**2)
        if 1 - low < 5 * eps:
            break
    return weights


def polar_factor(x: Array, eps: float | None = None, max_iterations: int | None = None) -> Array:
    """The unitary polar factor of a matrix that is not wide.

    This is the QR-based dynamically weighted Halley iteration (Nakatsukasa, Bai and Gygi, 2010).
    """
    m = x.shape[-2]
    size = abs(stop_gradient(x))
    norm_bound = sqrt(size.sum(-1).max(-1, initial=0)) * sqrt(size.sum(-2).max(-1, initial=0))
    x = x / convert(select(norm_bound == 0, 1, norm_bound), x.dtype)[..., None, None]
    identity = identity_like(x[..., : x.shape[-1], :])
    for a, b, c in halley_weights(x.dtype, eps)[:max_iterations]:
        q, _ = qr(concatenate([math.sqrt(c) * x, identity], -2), full_matrices=False)
        x = b / c * x + (a - b / c) / math.sqrt(c) * dot(q[..., :m, :], adjoint(q[..., m:, :]))
    return x


def _reciprocal(x: Array, skipped: Array, dtype: DType) -> Array:
    return convert(select(skipped, 0, 1 / select(skipped, 1, x)), dtype)


def _turns(core: Array, back: Array, s: Array, skipped: Array) -> tuple[Array, Array]:
    """`u^H du` and `v^H dv` but for turns within clusters, from `u^H dx v` and `v^H dx^H u`.

    The pairs that are `skipped` do not turn against each other either.
    """
    together = (core + back) * (inverse_wide_gaps(s, core.dtype) * 0.5)
    apart = (core - back) * (_reciprocal(as_row(s) + as_column(s), skipped, core.dtype) * 0.5)
    phases = apart * identity_like(apart)  # A pair of vectors shares one phase, and u takes it.
    return together + apart + phases, together - apart + phases


def _outside(basis: Array, moved: Array, core: Array) -> Array | None:
    """The part of `moved` that is not `basis @ core`, if the shape leaves room for one."""
    return None if surely_at_least(basis.shape[-1], basis.shape[-2]) else moved - dot(basis, core)


class _Steady(NamedTuple):
    """A thin SVD in a steady basis; see `clusters.py`. The rests are zeros, for which

    `x = u @ (diag(s) + rest) @ v^H + left_rest @ v^H + u @ right_rest^H`.
    """

    s: Array
    u: Array
    v: Array
    rest: Array
    left_rest: Array
    right_rest: Array


def _decompose(
    full_matrices: bool, algorithm: SvdAlgorithm, x: Array
) -> tuple[list[Array], _Steady]:
    found = svd_p.bind(x, full_matrices=full_matrices, compute_uv=True, algorithm=algorithm)
    s, u, v = found[0], found[1], adjoint(found[2])
    rest = zeros_like(u, shape=(*s.shape, s.shape[-1]))
    return found, _Steady(s, u, v, rest, zeros_like(u), zeros_like(v))


_steady = custom_jvp(_decompose, nondiff_argnums=(0, 1))


@_steady.defjvp
def _steady_jvp(full_matrices: bool, algorithm: SvdAlgorithm, primals: Any, tangents: Any) -> Any:
    (found, steady), (dx,) = _decompose(full_matrices, algorithm, *primals), tangents
    s, u, v = steady[:3]
    moved = dot(dx, v), dot(adjoint(dx), u)
    core, is_null = dot(adjoint(u), moved[0]), s <= rounding_error(s)
    both_null, back = as_row(is_null) & as_column(is_null), adjoint(core)
    rest = select(are_close(s), core + back, 0) * 0.5 + select(both_null, core - back, 0) * 0.5
    changes, rests = [], [rest]
    sides = zip((u, v), moved, (core, back), _turns(core, back, s, both_null), strict=True)
    for basis, image, inside, turning in sides:
        outside = _outside(basis, image, inside)
        outside = zeros_like(basis) if outside is None else outside
        changes.append(dot(basis, turning) + outside * as_row(_reciprocal(s, is_null, u.dtype)))
        rests.append(select(as_row(is_null), outside, 0))
    ds = main_diagonal(core).real
    seen = [exposed(change, *rests) for change in (ds, *changes)]
    return (found, steady), ([seen[0], seen[1], adjoint(seen[2])], _Steady(ds, *changes, *rests))


def _jvp(
    primals: Sequence[Array],
    tangents: Sequence[Array],
    *,
    full_matrices: bool,
    compute_uv: bool,
    algorithm: SvdAlgorithm,
) -> Any:
    (x,), (dx,) = primals, tangents
    if full_matrices and x.shape[-2] != x.shape[-1]:
        raise NotImplementedError(
            "The full singular vectors of a matrix that is not square have no derivative. "
            "Pass full_matrices=False."
        )
    results, (s, u, v, rest, left_rest, right_rest) = _steady(full_matrices, algorithm, x)
    moved = dot(dx, v)
    ds = (conjugated(u) * moved).sum(-2).real
    if not compute_uv:
        return results[:1], [ds]
    core = dot(adjoint(u), moved)
    back, inverse = adjoint(core), as_row(_reciprocal(s, s == 0, x.dtype))
    both_zero = as_row(s == 0) & as_column(s == 0)
    left, right = _outside(u, moved, core), _outside(v, dot(adjoint(dx), u), back)
    zeros, within = turn(hermitian_part(core), s, 2)
    # One step of refinement, which adds only zeros, brings the rests into second derivatives.
    u_turn, v_turn = _turns(core, back, s, both_zero)
    core, back = core + times_zero(rest, v_turn), back + times_zero(adjoint(rest), u_turn)
    if left is not None:
        back = back + times_zero(adjoint(left_rest), left * inverse)
        left = (left + times_zero(left_rest, v_turn)) * inverse
    if right is not None:
        core = core + times_zero(adjoint(right_rest), right * inverse)
        right = (right + times_zero(right_rest, u_turn)) * inverse
    u_turn, v_turn = _turns(core, back, s, both_zero)
    du, dv = dot(u, u_turn + within[0]), dot(v, v_turn + within[1])
    du, dv = du if left is None else du + left, dv if right is None else dv + right
    return results, [ds + zeros, du, adjoint(dv)]


svd_p: Primitive = routine(
    "svd", (2,), _results, _numpy, dict.fromkeys(_DRIVERS, _lower), iterates=True, jvp=_jvp
)
