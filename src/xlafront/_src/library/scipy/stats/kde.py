"""Kernel density estimation."""

from collections.abc import Callable, Sequence
from typing import Self

from xlafront._src.library.linalg.cholesky import cholesky
from xlafront._src.library.linalg.numpy_solvers import inv
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.diagonals import diagonal
from xlafront._src.library.numpy.promotion import real_operands
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.library.numpy.shapes import atleast_1d, atleast_2d
from xlafront._src.library.numpy.softmax import logsumexp
from xlafront._src.library.numpy.transcendental import exp, log, sqrt
from xlafront._src.library.random.discrete import choice
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.matrices import multivariate_normal
from xlafront._src.library.scipy.normal import ndtr
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.log_weights import LOG_TAU
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import is_array_like
from xlafront._src.values.exports import library_function
from xlafront._src.values.tree_nodes import register_pytree_node_class
from xlafront._src.values.types import ShapedArray

Bandwidth = str | ArrayLike | Callable[["gaussian_kde"], ArrayLike] | None
_FIELDS = "neff", "dataset", "weights", "covariance", "inv_cov"


def _log_kernels(points: Array, centres: Array, covariance: Array) -> Array:
    """The log density at each column of `points`, of the normal about each column of `centres`."""
    factor, origin = cholesky(covariance), centres[:, :1]  # A large common part would cancel.
    points, centres = (
        triangular_solve(factor, x - origin, left_side=True, lower=True) for x in (points, centres)
    )
    distances = reductions.sum((points[:, :, None] - centres[:, None, :]) ** 2, 0)
    return -(distances + len(factor) * LOG_TAU) / 2 - reductions.sum(log(diagonal(factor)))


@register_pytree_node_class
class gaussian_kde:
    """A density estimate with normal kernels, as `scipy.stats.gaussian_kde`. It is a pytree.

    Args:
        dataset: the points, as a vector or as the columns of a matrix.
        bw_method: the factor between the data's spread and the kernel's. It is "scott" (the
            default), "silverman", a number, or a function of the estimate.
        weights: one for each point.

    Attributes:
        dataset, weights: the points as columns, and weights that sum to one.
        neff: the effective number of points.
        covariance, inv_cov: the kernel's covariance, and its inverse.
    """

    @library_function
    def __init__(
        self, dataset: ArrayLike, bw_method: Bandwidth = None, weights: ArrayLike | None = None
    ) -> None:
        (data,) = real_operands("gaussian_kde", atleast_2d(dataset))
        if data.ndim != 2 or data.size <= 1:
            raise ValueError(
                f"gaussian_kde takes a vector or a matrix of several points, got {data.shape}."
            )
        if weights is None:
            weights = filled(ShapedArray(data.shape[1:], data.dtype), 1)
        (weights,) = real_operands("gaussian_kde", atleast_1d(weights))
        if weights.shape != data.shape[1:]:
            raise ValueError(
                f"gaussian_kde needs one weight for each of {data.shape[1]} points, got the shape "
                f"{weights.shape}."
            )
        self.dataset, row = real_operands("gaussian_kde", data, weights[None])
        self.weights = row[0] / reductions.sum(row)
        self.neff = 1 / reductions.sum(self.weights**2)
        self.set_bandwidth("scott" if bw_method is None else bw_method)

    @property
    def d(self) -> int:
        """The number of dimensions."""
        return self.dataset.shape[0]

    @property
    def n(self) -> int:
        """The number of points."""
        return self.dataset.shape[1]

    @library_function
    def set_bandwidth(self, bw_method: Bandwidth = None) -> None:
        """Resize the kernel in place. `bw_method` is as in the constructor; None keeps it."""
        if bw_method is None:
            return
        if callable(bw_method):
            factor = bw_method(self)
        elif isinstance(bw_method, str) and bw_method in ("scott", "silverman"):
            count = self.neff if bw_method == "scott" else self.neff * ((self.d + 2) / 4)
            factor = count ** (-1 / (self.d + 4))
        elif is_array_like(bw_method) and not asarray(bw_method).ndim:
            factor = asarray(bw_method)
        else:
            raise ValueError(
                f"bw_method must be 'scott', 'silverman', a scalar or a function: {bw_method!r}."
            )
        centred = self.dataset - (self.dataset @ self.weights)[:, None]
        spread = (centred * self.weights) @ centred.T / (1 - 1 / self.neff)
        self.covariance = spread * convert(asarray(factor), spread.dtype) ** 2
        self.inv_cov = inv(self.covariance)

    def tree_flatten(self) -> tuple[tuple[Array, ...], None]:
        """The arrays of the estimate."""
        return tuple(vars(self)[name] for name in _FIELDS), None

    @classmethod
    def tree_unflatten(cls, aux_data: None, children: Sequence[Array]) -> Self:
        """The inverse of `tree_flatten`."""
        estimate = cls.__new__(cls)
        vars(estimate).update(zip(_FIELDS, children, strict=True))
        return estimate

    def _log_mixture(self, points: Array, covariance: Array) -> Array:
        arrays = real_operands("gaussian_kde", points, self.dataset, covariance)
        return logsumexp(_log_kernels(*arrays), 1, self.weights[None])

    @library_function
    def logpdf(self, x: ArrayLike) -> Array:
        """The logarithm of the density at each column of `x`, or at one point given as a vector."""
        points = atleast_2d(x)
        if points.shape == (1, self.d):
            points = points.T
        if points.ndim != 2 or points.shape[0] != self.d:
            raise ValueError(
                f"The estimate has {self.d} dimensions, but the points' shape is {points.shape}."
            )
        return self._log_mixture(points, self.covariance)

    @library_function
    def evaluate(self, points: ArrayLike) -> Array:
        """The density at each column of `points`."""
        return exp(self.logpdf(points))

    def __call__(self, points: ArrayLike) -> Array:
        return self.evaluate(points)

    def pdf(self, x: ArrayLike) -> Array:
        """The density at each column of `x`."""
        return self.evaluate(x)

    @library_function
    def integrate_gaussian(self, mean: ArrayLike, cov: ArrayLike) -> Array:
        """The integral of the density times that of the normal with this `mean` and `cov`."""
        centre, spread = atleast_1d(asarray(mean).squeeze()), atleast_2d(cov)
        if centre.shape != (self.d,) or spread.shape != (self.d, self.d):
            raise ValueError(
                f"The estimate has {self.d} dimensions, but mean and cov have the shapes "
                f"{centre.shape} and {spread.shape}."
            )
        return exp(self._log_mixture(centre[:, None], self.covariance + spread)[0])

    @library_function
    def integrate_kde(self, other: "gaussian_kde") -> Array:
        """The integral of the density times that of the `other` estimate."""
        if other.d != self.d:
            raise ValueError(f"The estimates have {self.d} and {other.d} dimensions.")
        densities = exp(self._log_mixture(other.dataset, self.covariance + other.covariance))
        return densities @ other.weights

    @library_function
    def integrate_box_1d(self, low: ArrayLike, high: ArrayLike) -> Array:
        """The probability from `low` to `high`, of an estimate with one dimension."""
        ends = asarray(low), asarray(high)
        if self.d != 1 or any(end.ndim for end in ends):
            raise ValueError("integrate_box_1d takes scalar bounds, and one dimension.")
        a, b = ((end - self.dataset[0]) / sqrt(self.covariance[0, 0]) for end in ends)
        return select(a > 0, ndtr(-a) - ndtr(-b), ndtr(b) - ndtr(a)) @ self.weights

    @library_function
    def integrate_box(
        self, low_bounds: ArrayLike, high_bounds: ArrayLike, maxpts: int | None = None
    ) -> Array:
        """`integrate_box_1d`. That is exact, so it meets any `maxpts`. More dimensions raise."""
        if self.d != 1:
            raise NotImplementedError("integrate_box supports only one dimension.")
        return self.integrate_box_1d(*[asarray(x).squeeze() for x in (low_bounds, high_bounds)])

    @library_function
    def resample(self, key: ArrayLike, shape: Sequence[int] = ()) -> Array:
        """Draw points with the random `key`. The result has the shape `(d, *shape)`."""
        centre_key, noise_key = split(key)
        centres = self.dataset[:, choice(centre_key, self.n, shape, p=self.weights)]
        origin = filled(ShapedArray((self.d,), self.dataset.dtype), 0)
        noise = multivariate_normal(noise_key, origin, self.covariance, shape, self.dataset.dtype)
        return centres + move_axis(noise, noise.ndim - 1, 0)
