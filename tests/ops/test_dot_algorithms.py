"""A dot algorithm rounds as it says, on NumPy and on XLA."""

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

X, Y = np.random.default_rng(0).normal(size=(2, 6, 6)).astype(np.float32)
both_routes = pytest.mark.parametrize("route", [xf.jit, lambda f: f], ids=["jit", "eager"])


def rounded(x, dtype):
    return np.asarray(x).astype(dtype).astype(np.float64)


@both_routes
@pytest.mark.parametrize(
    ("precision", "left", "right", "total"),
    [
        (lax.DotAlgorithmPreset.DEFAULT, "float32", "float32", "float32"),
        (lax.DotAlgorithmPreset.F16_F16_F16, "float16", "float16", "float16"),
        ("BF16_BF16_F32", "bfloat16", "bfloat16", "float32"),
        ("BF16_BF16_F32_X6", "float32", "float32", "float32"),
        ("TF32_TF32_F32", "float32", "float32", "float32"),
        ("F64_F64_F64", "float64", "float64", "float64"),
        (lax.DotAlgorithm(xnp.float16, xnp.bfloat16, np.float32), "float16", "bfloat16", "float32"),
    ],
)
def test_values_and_gradients(route, precision, left, right, total):
    product = lambda x, y: xnp.einsum("ij,jk", x, y, precision=precision)
    got = route(product)(X, Y)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, rounded(rounded(X, left) @ rounded(Y, right), total), atol=2e-6)
    gradient = route(xf.grad(lambda y: product(X, y).sum()))(Y)
    expected = rounded(rounded(X, left).T @ np.ones((6, 6)), total)
    np.testing.assert_allclose(gradient, expected, atol=2e-6)


@both_routes
def test_float8_operands_keep_their_own_types(route):
    x, y = X.astype("float8_e4m3fn"), Y.astype("float8_e5m2")
    options = {"precision": "ANY_F8_ANY_F8_F32", "preferred_element_type": np.float32}
    got = route(lambda x, y: lax.dot(x, y, **options))(x, y)
    np.testing.assert_allclose(got, x.astype(float) @ y.astype(float), atol=2e-6)


def test_a_default_algorithm_leaves_integers_and_convolutions_alone():
    with xf.default_matmul_precision("BF16_BF16_F32"):
        assert xnp.dot(xnp.array([257.0]), xnp.ones(1)) == 256
        assert xnp.dot(xnp.array([257]), xnp.ones(1, int)) == 257
        assert xnp.convolve(xnp.array([257.0]), xnp.ones(1)) == 257


def test_mistakes():
    with pytest.raises(ValueError, match="needs float8 operands"):
        lax.dot(X, Y, precision="ANY_F8_ANY_F8_F32")
    with pytest.raises(TypeError, match="for real floats"):
        lax.dot(X * 1j, Y, precision="F32_F32_F32")
    with pytest.raises(ValueError, match="for matrix products"):
        xnp.convolve(X[0], Y[0], precision="F32_F32_F32")
