"""The multivariate normal distribution."""

import math

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.cholesky import cholesky
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy import shapes
from xlafront._src.library.numpy.diagonals import diagonal
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.library.numpy.transcendental import exp, log
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.exports import checks_as

_LOG_TAU = math.log(2 * math.pi)


def _whitened(factor: Array, offset: Array) -> Array:
    """Solve `factor @ z = offset`. Points that share one factor become rows of one system."""
    size = offset.shape[-1]
    if factor.ndim == 2:
        rows = shapes.reshape(offset, (math.prod(offset.shape[:-1]), size))
        return shapes.reshape(
            triangular_solve(factor, rows, lower=True, transpose_a=True), offset.shape
        )
    batch = shapes.broadcast_shapes(factor.shape[:-2], offset.shape[:-1])
    factor = shapes.broadcast_to(factor, (*batch, size, size))
    rows = shapes.broadcast_to(offset, (*batch, size))[..., None, :]
    return triangular_solve(factor, rows, lower=True, transpose_a=True)[..., 0, :]


@composite()
def _logpdf(x: Array, mean: Array, cov: Array) -> Array:
    if not mean.ndim:
        return -0.5 * ((x - mean) ** 2 / cov + log(cov) + _LOG_TAU)
    offset, size = x - mean, mean.shape[-1]
    if not cov.ndim:
        return -0.5 * (reductions.sum(offset**2, -1) / cov + size * (log(cov) + _LOG_TAU))
    if cov.shape[-2:] != (size, size):
        raise ValueError(
            f"multivariate_normal: a mean of shape {mean.shape} needs a covariance that ends in "
            f"{(size, size)}, got {cov.shape}."
        )
    factor = cholesky(cov)
    half_log_det = reductions.sum(log(diagonal(factor, 0, -2, -1)), -1)
    distance = reductions.sum(_whitened(factor, offset) ** 2, -1)
    return -0.5 * (distance + size * _LOG_TAU) - half_log_det


def logpdf(x: ArrayLike, mean: ArrayLike, cov: ArrayLike, allow_singular: None = None) -> Array:
    """The logarithm of the density. The covariance must be positive definite."""
    if allow_singular:
        raise NotImplementedError("multivariate_normal does not support allow_singular.")
    return _logpdf(*promote_inexact("multivariate_normal.logpdf", x, mean, cov))


@checks_as("logpdf")
def pdf(x: ArrayLike, mean: ArrayLike, cov: ArrayLike) -> Array:
    """The density."""
    return exp(logpdf(x, mean, cov))
