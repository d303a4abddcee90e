"""Unitary reductions of a square matrix to Schur, Hessenberg and tridiagonal form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.library.linalg.routine import (
    OneResult,
    finite,
    host_lapack,
    kernel,
    routine,
    side,
    succeeded,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import Shape, ShapedArray


def schur(
    x: ArrayLike,
    *,
    compute_schur_vectors: bool = True,
    sort_eig_vals: bool = False,
    select_callable: Callable[..., Any] | None = None,
) -> list[Array]:
    """The Schur decomposition `x = z @ t @ z.conj().mT`.

    Args:
        x: of shape (..., n, n).
        compute_schur_vectors: also return the unitary `z`.
        sort_eig_vals, select_callable: unsupported; they must keep their defaults.

    Returns:
        `[t, z]`, or `[t]`. `t` is upper triangular, but a real one has 2x2 blocks for complex pairs
        of eigenvalues.
    """
    if sort_eig_vals or select_callable is not None:
        raise NotImplementedError("schur cannot sort or select eigenvalues.")
    return schur_p.bind(as_array(x), compute_schur_vectors=bool(compute_schur_vectors))


def _schur_numpy(x: np.ndarray, *, compute_schur_vectors: bool) -> Sequence[np.ndarray]:
    from scipy import linalg

    return linalg.schur(finite(x), check_finite=False)[: 1 + compute_schur_vectors]


def _lower_schur(
    ctx: Emitter, out: list[ShapedArray], x: Value, *, compute_schur_vectors: bool
) -> list[Value]:
    values = [x.aval.update(x.aval.shape[:-1])] * (1 if x.aval.kind == "c" else 2)
    results = [x.aval, x.aval, *values, ShapedArray(x.aval.shape[:-2], dtypes.int32)]
    mode = "V" if compute_schur_vectors else "N"
    return kernel(ctx, "gees", [x], results, status=True, mode=mode, sort="N")[: len(out)]


schur_p = routine(
    "schur",
    (2,),
    lambda x, *, compute_schur_vectors: (
        [((side("schur", x),) * 2, x.dtype)] * (1 + compute_schur_vectors)
    ),
    _schur_numpy,
    {"cpu": _lower_schur},
    iterates=True,
)


def hessenberg(a: ArrayLike) -> list[Array]:
    """Reduce a matrix to upper Hessenberg form by Householder reflectors.

    Args:
        a: of shape (..., n, n).

    Returns:
        `[h, taus]`: the Hessenberg form with the reflectors below its subdiagonal, and their
        `n - 1` scales.
    """
    return hessenberg_p.bind(as_array(a))


def _off_diagonal(name: str, x: ShapedArray) -> Shape:
    return (max(side(name, x) - 1, 0),)


hessenberg_p = routine(
    "hessenberg",
    (2,),
    lambda x: [(x.shape, x.dtype), (_off_diagonal("hessenberg", x), x.dtype)],
    lambda x: succeeded(*host_lapack("gehrd", x)(x)) if len(x) > 1 else [x, 0],
    {
        "cpu": lambda ctx, out, x: kernel(
            ctx, "gehrd", [x], out, status=True, low=1, high=x.aval.shape[-1]
        )
    },
)


def tridiagonal(a: ArrayLike, *, lower: bool = True) -> list[Array]:
    """Reduce a Hermitian matrix to real tridiagonal form by Householder reflectors.

    Args:
        a: of shape (..., n, n).
        lower: read the lower triangle, and not the upper one.

    Returns:
        `[reflectors, d, e, taus]`: a matrix with the reflectors in that triangle, the diagonal, the
        off-diagonal, and the reflectors' scales.
    """
    return tridiagonal_p.bind(as_array(a), lower=bool(lower))


def _tridiagonal_results(x: ShapedArray, *, lower: bool) -> list[OneResult]:
    off, real = _off_diagonal("tridiagonal", x), dtypes.to_real(x.dtype)
    return [(x.shape, x.dtype), (x.shape[:1], real), (off, real), (off, x.dtype)]


def _tridiagonal_numpy(x: np.ndarray, *, lower: bool) -> Sequence[Any]:
    if len(x) == 1:
        return [x.real, x.real[0], 0, 0]
    return succeeded(*host_lapack("hetrd" if x.dtype.kind == "c" else "sytrd", x)(x, lower=lower))


def _lower_tridiagonal(ctx: Emitter, out: list[ShapedArray], x: Value, *, lower: bool) -> Any:
    if ctx.platform == "gpu":
        return kernel(ctx, "sytrd", [x], out, status=True, lower=lower)
    name = "hetrd" if x.aval.kind == "c" else "sytrd"
    return kernel(ctx, name, [x], out, status=True, uplo="L" if lower else "U")


tridiagonal_p = routine(
    "tridiagonal",
    (2,),
    _tridiagonal_results,
    _tridiagonal_numpy,
    {"cpu": _lower_tridiagonal, "gpu": _lower_tridiagonal},
)
