"""Values and slopes at tiny and huge operands, against formulas in double precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.scipy import special

SIZES = np.float32([1e-30, 1e-20, 3e-6, 1, 1e20, 1e30])
WIDE = np.float64(SIZES)


@pytest.fixture(params=["eager", "jit"])
def run(request):
    wrap = xf.jit if request.param == "jit" else lambda f: f
    return lambda f, *args: wrap(f)(*map(xnp.asarray, args))


def slope(f):
    return xf.grad(lambda x: f(x).sum())


@pytest.mark.parametrize(
    "f, want",
    [
        (xnp.log1p, lambda z: z - z * z / 2),
        (xnp.expm1, lambda z: z + z * z / 2),
        (xnp.sin, lambda z: z),
        (lambda z: xnp.cos(z).imag, lambda z: -z.real * z.imag),
        (xnp.sinc, np.ones_like),
    ],
)
def test_small_complex_operands(run, f, want):
    z = np.complex64([3e-6, 1e-15j, 2e-8 + 1e-8j, -3e-6 - 3e-6j])
    assert_allclose(run(f, z), want(np.complex128(z)), rtol=1e-5)


def test_complex_results_that_vanish(run):
    assert_allclose(run(lax.logistic, np.complex64([-200 + 1j])), 0, atol=1e-38)
    assert_allclose(run(xnp.reciprocal, np.complex64([3e38 + 3e38j])), 0, atol=1e-38)
    assert_array_equal(run(lax.rsqrt, np.complex64([np.inf])), 0)


def test_slopes_whose_squares_are_out_of_range(run):
    y, x = run(xf.vmap(xf.grad(xnp.arctan2, (0, 1))), 3 * SIZES, 4 * SIZES)
    assert_allclose([y, x], [4 / 25 / WIDE, -3 / 25 / WIDE], rtol=1e-5)
    assert_allclose(run(slope(xnp.angle), SIZES * np.complex64(1j)), -1 / WIDE, rtol=1e-5)
    assert_allclose(run(slope(xnp.arcsinh), -SIZES), 1 / np.hypot(1, WIDE), rtol=1e-5)
    assert_allclose(run(xf.grad(xnp.arcsinh), np.float16(1000)), 1e-3, rtol=2e-3)
    assert_array_equal(run(xf.grad(xnp.arctan2, (0, 1)), np.inf, 1.0), [0, 0])


def test_slopes_of_the_relative_entropy_of_tiny_probabilities(run):
    p, q = run(xf.vmap(xf.grad(special.rel_entr, (0, 1))), 2 * SIZES, SIZES)
    assert_allclose(p, np.log(2) + 1, rtol=1e-5)
    assert_allclose(q, -2, rtol=1e-5)


def test_spacing_has_the_sign_of_a_subnormal_number(run):
    x = np.array([-3 * 2.0**-133, -0.0, 3 * 2.0**-133], xnp.bfloat16)
    assert_array_equal(np.signbit(np.asarray(run(xnp.spacing, x))), [True, False, False])
