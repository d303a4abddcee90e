"""The QR factorization, and products of Householder reflectors."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.library.linalg.lu import inverse
from xlafront._src.library.linalg.matrices import (
    adjoint,
    conjugated,
    dot,
    identity_like,
    resized,
    take_rows,
    transposed,
)
from xlafront._src.library.linalg.routine import (
    OneResult,
    host_lapack,
    kernel,
    routine,
    xla_builtin,
)
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.diagonals import tril, triu
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.ops.shape.broadcasting import batch_all_first
from xlafront._src.ops.shape.shapes import Batched
from xlafront._src.transforms.jvp import zero_for
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import min_dim
from xlafront._src.values.types import ShapedArray


def qr(
    x: ArrayLike,
    *,
    pivoting: bool = False,
    full_matrices: bool = True,
    use_magma: bool | None = None,
) -> tuple[Array, ...]:
    """The QR decomposition: `q` has orthonormal columns, and `r` is upper triangular.

    Args:
        x: of shape (..., m, n).
        pivoting: reorder the columns so that the diagonal of `r` falls in magnitude.
        full_matrices: make `q` square. Otherwise it has `min(m, n)` columns.
        use_magma: must not be true.

    Returns:
        `(q, r)` with `x = q @ r`; with `pivoting`, `(q, r, p)` with `x[:, p] = q @ r`.
    """
    if use_magma:
        raise NotImplementedError("qr: MAGMA is not supported.")
    return tuple(qr_p.bind(as_array(x), pivoting=bool(pivoting), full_matrices=bool(full_matrices)))


def householder_product(a: ArrayLike, taus: ArrayLike) -> Array:
    """Multiply Householder reflectors out.

    Args:
        a: of shape (..., m, n), with the reflectors below its diagonal.
        taus: their scales, of shape (..., k), where `k <= n <= m`.

    Returns:
        The first `n` columns of the product.
    """
    return householder_product_p.bind(as_array(a), as_array(taus))[0]


def ormqr(
    a: ArrayLike, taus: ArrayLike, c: ArrayLike, *, left: bool = True, transpose: bool = False
) -> Array:
    """Multiply a matrix by a product `q` of Householder reflectors, without forming `q`.

    Args:
        a, taus: the reflectors and their scales, as for `householder_product`.
        c: the matrix, or a stack of them.
        left: compute `q @ c`, and not `c @ q`.
        transpose: use the adjoint of `q`.

    Returns:
        An array like `c`.
    """
    a, taus, c = as_array(a), as_array(taus), as_array(c)
    (product,) = ormqr_p.bind(a, taus, c, left=bool(left), transpose=bool(transpose))
    return product if taus.size else c


def _workspace(*matrices: np.ndarray) -> int:
    """Enough for LAPACK's blocked algorithms."""
    return 64 * (max(max(x.shape) for x in matrices) + 65)


def _unitary(name: str, x: np.ndarray) -> Any:
    return host_lapack(("un" if x.dtype.kind == "c" else "or") + name, x)


def _lower_orthogonal(name: str, overwrites: int) -> dict[str, Rule]:
    def lower(ctx: Emitter, out: list[ShapedArray], *args: Value, **flags: bool) -> list[Value]:
        prefix = "un" if ctx.platform == "cpu" and out[0].kind == "c" else "or"
        return kernel(ctx, prefix + name, args, out, overwrites=[overwrites], **flags)  # type: ignore[arg-type]

    return {"cpu": lower, "gpu": lower}


def _lower_geqrf(ctx: Emitter, out: list[ShapedArray], x: Value) -> list[Value]:
    return kernel(ctx, "geqrf", [x], out)


geqrf_p = routine(
    "geqrf",
    (2,),
    lambda x: [(x.shape, x.dtype), ((min_dim(*x.shape),), x.dtype)],
    lambda x: host_lapack("geqrf", x)(x, _workspace(x))[:2],
    {"cpu": _lower_geqrf, "gpu": _lower_geqrf, "tpu": xla_builtin("Qr")},
)


def _geqp3_numpy(x: np.ndarray) -> list[np.ndarray]:
    packed, order, taus, *_ = host_lapack("geqp3", x)(x, _workspace(x))
    return [packed, order - 1, taus]


def _lower_geqp3(ctx: Emitter, out: list[ShapedArray], x: Value) -> list[Value]:
    all_free = ctx.constant(0, out[1])
    call = functools.partial(kernel, ctx, operands=[x, all_free], results=out, overwrites=[0, 1])
    packed, order, taus = (
        call("geqp3") if ctx.platform == "cpu" else call("hybrid_geqp3", magma="off")
    )
    return [packed, ctx.call(lambda from_one: from_one - 1, order), taus]


geqp3_p = routine(
    "geqp3",
    (2,),
    lambda x: [(x.shape, x.dtype), (x.shape[1:], dtypes.int32), ((min_dim(*x.shape),), x.dtype)],
    _geqp3_numpy,
    {"cpu": _lower_geqp3, "gpu": _lower_geqp3},
)


def _product_results(a: ShapedArray, taus: ShapedArray) -> list[OneResult]:
    if not a.shape[0] >= a.shape[1] >= taus.size:
        raise ValueError(
            "householder_product takes shapes (m, n) and (k,) with m >= n >= k, got "
            f"{a.shape} and {taus.shape}."
        )
    return [(a.shape, a.dtype)]


householder_product_p = routine(
    "householder_product",
    (2, 1),
    _product_results,
    lambda a, taus: _unitary("gqr", a)(a, taus, _workspace(a))[:1],
    _lower_orthogonal("gqr", 0) | {"tpu": xla_builtin("ProductOfElementaryHouseholderReflectors")},
)


def _ormqr_results(
    a: ShapedArray, taus: ShapedArray, c: ShapedArray, *, left: bool, transpose: bool
) -> list[OneResult]:
    if taus.size > min(a.shape) or c.shape[0 if left else 1] != a.shape[0]:
        raise ValueError(f"ormqr got incompatible shapes: {a.shape}, {taus.shape} and {c.shape}.")
    return [(c.shape, c.dtype)]


def _ormqr_numpy(
    a: np.ndarray, taus: np.ndarray, c: np.ndarray, *, left: bool, transpose: bool
) -> list[np.ndarray]:
    operation = "N" if not transpose else "C" if a.dtype.kind == "c" else "T"
    side, reflectors = "L" if left else "R", a[:, : len(taus)]
    return _unitary("mqr", a)(side, operation, reflectors, taus, c, _workspace(c))[:1]


def _ormqr_explicitly(a: Array, taus: Array, c: Array, *, left: bool, transpose: bool) -> Any:
    q = householder_product(resized(a, a.shape[-2], a.shape[-2]), taus)
    q = adjoint(q) if transpose else q
    return [dot(q, c) if left else dot(c, q)]


ormqr_p = routine(
    "ormqr",
    (2, 1, 2),
    _ormqr_results,
    _ormqr_numpy,
    _lower_orthogonal("mqr", 2)
    | {"tpu": lambda ctx, out, *args, **params: ctx.call(_ormqr_explicitly, *args, **params)},
)


def _qr_type(x: ShapedArray, *, pivoting: bool, full_matrices: bool) -> list[ShapedArray]:
    geqrf_p.result_type([x], {})
    *batch, m, n = x.shape
    k = m if full_matrices else min_dim(m, n)
    factors = [x.update((*batch, m, k)), x.update((*batch, k, n))]
    return factors + [x.update((*batch, n), dtypes.int32)] * pivoting


def _qr(x: Array, *, pivoting: bool, full_matrices: bool) -> list[Array]:
    m, n = x.shape[-2:]
    k = m if full_matrices else min_dim(m, n)
    packed, *order, taus = (geqp3_p if pivoting else geqrf_p).bind(x)
    return [householder_product(resized(packed, m, k), taus), triu(resized(packed, k, n)), *order]


def _complement_tangent(q: Array, dq: Array) -> Array:
    """The tangent of the columns that complete `q` to a square matrix.

    A product of n reflectors is fixed by its first n columns. With their top block q1, the rest q2
    and w = eye - q, it is eye - w (eye - q1^H)^-1 w^H.
    """
    n = q.shape[-1]
    w = identity_like(q) - q
    core = inverse(adjoint(w[..., :n, :]))
    z = dot(core, adjoint(q[..., n:, :]))
    return dot(w, core, adjoint(dq[..., n:, :]) + dot(adjoint(dq[..., :n, :]), z)) - dot(dq, z)


def _jvp(primals: Sequence[Array], tangents: Sequence[Array], **params: bool) -> Any:
    results = full_q, full_r, *order = qr_p.bind(*primals, **params)
    (dx,), (m, n) = tangents, primals[0].shape[-2:]
    k = min_dim(m, n)
    if order:
        dx = transposed(take_rows(transposed(dx), order[0]))
    q, r = resized(full_q, m, k), resized(full_r, k, n)
    scaled = triangular_solve(resized(r, k, k), resized(dx, m, k))
    both = dot(adjoint(q), scaled)  # The skew-Hermitian q^H dq plus an upper triangular matrix.
    below = tril(both, -1)
    skew = below - adjoint(below)
    if dx.aval.kind == "c":
        skew = skew + (both - conjugated(both)) * (identity_like(both) * 0.5)
    dq = scaled + dot(q, skew - both)
    dr = triu(dot(adjoint(q), dx) - dot(skew, r))
    if full_q.shape[-1] != k and m > n:
        dq, dr = concatenate([dq, _complement_tangent(q, dq)], -1), resized(dr, m, n)
    return results, [dq, dr, *map(zero_for, order)]


def _batch(args: Sequence[Array], axes: Sequence[int], **params: bool) -> Batched:
    """By way of its expansion, it would lose its derivative."""
    results = qr_p.bind(*batch_all_first(args, axes), **params)
    return results, [0] * len(results)


qr_p: Primitive = Primitive(
    "qr", infer=_qr_type, multiple_results=True, expand=_qr, jvp=_jvp, batch=_batch
)
