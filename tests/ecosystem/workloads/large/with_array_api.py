"""Libraries that choose their back end by the arrays that they are given."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"

import autoray
import jax
import jax.numpy as jnp
import opt_einsum
import scipy.fft
import scipy.special
import scipy.stats
import sklearn
from scipy.spatial.transform import Rotation
from sklearn.metrics import mean_absolute_error
from sklearn.metrics.pairwise import polynomial_kernel

from workloads import data

X = jnp.asarray(data(20, 3))


def _stay_arrays(*results):
    assert all(isinstance(x, jax.Array) for x in results), list(map(type, results))
    return results


def with_scipy():
    turned = jax.jit(lambda x: Rotation.from_rotvec(x).apply(x[::-1]))(X)
    slopes = jax.grad(lambda x: scipy.special.logsumexp(scipy.special.erf(x)))(X)
    return _stay_arrays(
        turned, slopes, scipy.fft.rfft(X), scipy.stats.zscore(X), scipy.special.softmax(X)
    )


def with_scikit_learn():
    with sklearn.config_context(array_api_dispatch=True):
        gram = polynomial_kernel(X, degree=2)
        return _stay_arrays(gram), mean_absolute_error(gram[0], gram[1])


def with_opt_einsum_and_autoray():
    contract = lambda x: opt_einsum.contract("ij,kj,kl->il", x, x, x)
    norm = lambda x: autoray.do("linalg.norm", autoray.do("tanh", x))
    return _stay_arrays(contract(X), jax.jit(contract)(X), jax.grad(norm)(X))
