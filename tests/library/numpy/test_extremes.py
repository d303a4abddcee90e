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


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float4_e2m1fn"])
def test_spacing_has_the_sign_of_a_subnormal_number(run, dtype):
    tiny = float(xnp.finfo(dtype).smallest_subnormal)
    x = np.array([-tiny, -0.0, tiny], dtype)
    assert_array_equal(np.signbit(np.asarray(run(xnp.spacing, x))), [True, False, False])


def test_sinc_and_its_slope_vanish_at_infinity(run):
    ends = np.float32([np.inf, -np.inf])
    assert_array_equal([run(xnp.sinc, ends), run(slope(xnp.sinc), ends)], 0)


def test_activations_far_from_zero(run):
    assert_array_equal(run(xf.nn.soft_sign, np.float32([np.inf, -np.inf])), [1, -1])
    x = np.float32([-np.inf, -1e30, -1e5, 0, 1e30, np.inf])
    assert_allclose(run(xf.nn.squareplus, x), [0, 1e-30, 1e-5, 1, 1e30, np.inf], rtol=1e-5)
    assert_allclose(run(slope(xf.nn.squareplus), x), [0, 0, 1e-10, 0.5, 1, 1], rtol=1e-5)


def test_sinc_keeps_its_phase_far_from_zero(run):
    assert_array_equal(run(xnp.sinc, np.float32([1, -2, 1001, 1e12])), 0)
    x = np.float32([1000.5, -100001.25])
    wide = np.float64(x)
    assert_allclose(run(xnp.sinc, x), np.sinc(wide), rtol=1e-5)
    assert_allclose(
        run(slope(xnp.sinc), x), (np.cos(np.pi * wide) - np.sinc(wide)) / wide, atol=1e-10
    )


def test_slopes_at_the_ends_of_a_domain(run):
    assert_allclose(run(slope(xf.nn.soft_sign), np.float32([-1e5, 1e12])), [1e-10, 1e-24], 1e-4)
    assert_array_equal(run(slope(special.logit), np.float32([0, 1])), np.inf)
    assert_array_equal(run(xf.grad(xnp.hypot, (0, 1)), -np.inf, 3.0), [-1, 0])
    assert run(xf.grad(special.digamma), np.inf) == 0


def test_the_log_factorials_of_zero_and_one_are_exact(run):
    assert_array_equal(run(special.gammaln, np.float32([1, 2])), 0)


def test_slope_of_arcsinh_on_both_sides_of_its_cuts(run):
    z = np.complex64([complex(zero, b) for zero in (0.0, -0.0) for b in (2, -2)])
    got = run(xf.vmap(xf.grad(xnp.arcsinh, holomorphic=True)), z)
    assert_allclose(got, 1 / np.cosh(np.arcsinh(np.complex128(z))), atol=1e-6)
