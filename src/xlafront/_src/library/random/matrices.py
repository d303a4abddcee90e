"""Samplers that need a matrix factorization."""

from typing import Any

from xlafront._src.library.linalg.cholesky import cholesky
from xlafront._src.library.linalg.eigen import eigh
from xlafront._src.library.linalg.qr import qr
from xlafront._src.library.linalg.svd import svd
from xlafront._src.library.numpy.einsum import einsum
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.random.normal import normal
from xlafront._src.library.random.sampler import FLOAT32, check_option, sample_shape, sampler
from xlafront._src.ops.pointwise.arithmetic import sign
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.transcendental import sqrt
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array


def _square_root(cov: Array, method: str) -> Array:
    if method == "cholesky":
        return cholesky(cov)
    if method == "eigh":
        vectors, values = eigh(cov)
        # Rounding may leave the zero eigenvalues of a singular matrix just below zero.
        noise = values[..., -1:] * (cov.shape[-1] * 4.0) * float(dtypes.finfo(cov.dtype).eps)
        values = select((values < 0) & (values >= -noise), 0, values)
    else:
        vectors, values, _ = svd(cov, full_matrices=False)
    return vectors * sqrt(values)[..., None, :]


@sampler("f", "mean", "cov", align=False, digits=0)
def multivariate_normal(
    key: Any,
    mean: Any,
    cov: Any,
    shape: Any = None,
    dtype: Any = None,
    method: str = "cholesky",
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample normal vectors with a given mean and covariance.

    Args:
        key: a single key.
        mean, cov: of shapes (..., n) and (..., n, n).
        shape: the result's leading axes, to which those of `mean` and `cov` must broadcast. By
            default it is their common shape.
        dtype: the float dtype of the noise; by default float32, or float64 with x64.
        method: how `cov` is factored: "cholesky", "eigh" or "svd". The first refuses a singular
            one with NaN.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of shape `(*shape, n)`, in the common dtype of the noise, `mean` and `cov`.
    """
    check_option("method", method, "cholesky", "eigh", "svd")
    mean, cov = promote_inexact("multivariate_normal", mean, cov)
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ValueError(
            "multivariate_normal needs a mean of shape (..., n) and a cov of shape (..., n, n), "
            f"got {mean.shape} and {cov.shape}."
        )
    shape = sample_shape("multivariate_normal", shape, mean.shape[:-1], cov.shape[:-2])
    noise = normal(key, shape + mean.shape[-1:], dtype)
    root = convert(_square_root(widened(cov), method), cov.dtype, cov.weak_type)
    return mean + einsum("...ij,...j->...i", root, noise)


@sampler("fc", digits=FLOAT32)
def orthogonal(
    key: Any,
    n: int,
    shape: Any = (),
    dtype: Any = None,
    m: int | None = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample matrices with orthonormal rows or columns, uniformly (Mezzadri, 2007).

    Args:
        key: a single key.
        n: the number of rows.
        shape: the result's leading axes.
        dtype: a float dtype, or a complex one for unitary matrices.
        m: the number of columns; by default `n`.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of shape `(*shape, n, m)`.
    """
    m = n if m is None else m
    q, r = qr(normal(key, (*shape, max(n, m), min(n, m)), dtype), full_matrices=False)
    q = q * sign(r.diagonal(0, -2, -1))[..., None, :]
    return q.mT if n < m else q
