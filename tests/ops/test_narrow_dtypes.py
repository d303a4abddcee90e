"""Dtypes of a byte or less give what a wider dtype gives, rounded."""

import ml_dtypes
import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, nn

MASK = np.array([True, False, True, True])
ORDERINGS = [
    xnp.sort,
    xnp.argsort,
    lambda x: xnp.sort(x, 0),
    lambda x: xnp.argmax(x, 1),
    lambda x: xnp.argmin(x, 0),
    lambda x: lax.top_k(x, 3),
    lambda x: lax.sort((x, x[::-1]), num_keys=2),
]


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4", "float4_e2m1fn"])
def test_ordering_elements_that_share_a_byte(name):
    x = np.random.default_rng(0).integers(-6, 7, (3, 7)).astype(getattr(ml_dtypes, name))
    every = lambda x: xf.tree.leaves([f(x) for f in ORDERINGS])
    for got, want in zip(xf.jit(every)(x), every(xnp.asarray(x.astype(np.float32)))):
        assert got.dtype == (x.dtype if want.dtype == np.float32 else want.dtype)
        assert np.asarray(got).astype(np.float32).tolist() == want.tolist()


def test_joining_elements_that_share_a_byte():
    x = np.array([[1], [-2]], ml_dtypes.int2)
    assert xf.jit(lambda x: xnp.concatenate([x, x[:, :1]], 1))(x).tolist() == [[1, 1], [-2, -2]]


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"])
@pytest.mark.parametrize(
    "f",
    [
        lax.erfc,
        lambda x: nn.gelu(x, approximate=False),
        lambda x: nn.softmax(x, where=MASK),
        lambda x: nn.log_softmax(x, where=MASK)[MASK],
        lambda x: nn.logsumexp(x, where=MASK),
        lambda x: xnp.nanmax(xnp.where(MASK, x, np.nan)),
        lambda x: xnp.nanmin(xnp.where(MASK, x, np.nan)),
    ],
)
def test_float8_with_and_without_infinities(f, name):
    x, dtype = np.float32([-1, 2, 0.5, 1.5]), getattr(ml_dtypes, name)
    got, eps = xf.jit(f)(x.astype(dtype)), float(ml_dtypes.finfo(dtype).eps)
    assert got.dtype == dtype
    np.testing.assert_allclose(np.float32(got), f(xnp.asarray(x)), rtol=2 * eps, atol=eps / 8)


def test_spacing_without_infinities():
    x = np.float32([1, -4, 448]).astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(np.float32(xnp.spacing(x)), [0.125, -0.5, np.nan])
