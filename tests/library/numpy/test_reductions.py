"""What the table of operations leaves out: dtypes, edge values and refusals."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
import xlafront.scipy as xsp
from xlafront import lax

VECTOR, MATRIX = np.float32([3, 1, 2]), np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("route", [lambda f: f, xf.jit], ids=["eager", "jit"])
def test_narrow_floats_accumulate_in_float32(route):
    totals = lambda x: [x.sum(), x.mean(), x.cumsum()[-1], xnp.dot(x, x), (x.at[::2].set(3)).var()]
    results = route(totals)(xnp.ones(1000, xnp.bfloat16))
    assert {x.dtype.name for x in results} == {"bfloat16"}
    assert list(map(float, results)) == [1000, 1, 1000, 1000, 1]


def test_dtypes_of_integer_results():
    small = xnp.full(3, 100, xnp.int8)
    assert (small.sum().dtype, int(small.sum())) == (xnp.int32, 300)
    assert xnp.sum(small, promote_integers=False).dtype == xnp.cumsum(small).dtype == xnp.int8
    assert xnp.sum(small.astype(xnp.uint8)).dtype == xnp.uint32
    assert (small.mean().dtype, float(small.mean())) == (xnp.float32, 100)
    assert int(xnp.dot(small, small, preferred_element_type=xnp.int32)) == 30000


def test_derivatives_at_ties_and_zeros():
    assert_close(xf.grad(xnp.max)(xnp.ones(3)), np.full(3, 1 / 3))
    assert_close(xf.grad(xnp.prod)(xnp.array([2.0, 0, 3])), np.float32([0, 6, 0]))
    masked = xnp.array([-np.inf, -np.inf, 0, 0])
    assert_close(xf.grad(lambda x: lax.cumlogsumexp(x)[-1])(masked), np.float32([0, 0, 0.5, 0.5]))


def test_skipped_nans_do_not_reach_the_gradient():
    x = xnp.array([1, np.nan, 3])
    assert_close(xf.grad(xnp.nanmean)(x), np.float32([0.5, 0, 0.5]))
    assert_close(xf.grad(xnp.nanvar)(x), np.float32([-1, 0, 1]))
    assert_close(xf.grad(xnp.nanmedian)(x), np.float32([0.5, 0, 0.5]))


def test_nothing_to_reduce_gives_nan():
    holes = xnp.full(2, np.nan)
    results = [f(holes) for f in (xnp.nanmax, xnp.nanmean, xnp.nanvar, xnp.nanmedian)]
    results += [xnp.median(xnp.zeros(0)), xnp.median(xnp.array([1, 2, np.nan]))]
    assert np.isnan([*results, xnp.var(VECTOR, ddof=3)]).all()


def test_quantiles_beside_infinities():
    got = xnp.quantile(xnp.array([-np.inf, 1, np.inf]), xnp.array([0, 0.5, 1]))
    assert_close(got, np.float32([-np.inf, 1, np.inf]))


@pytest.mark.parametrize("method", ["lower", "higher", "midpoint", "nearest"])
def test_round_percentiles_land_on_their_element(method):
    levels = list(range(101))
    assert xnp.percentile(xnp.arange(101), levels, method=method).tolist() == levels


def test_histogram_closes_its_last_bin_and_skips_nans():
    counts, _ = xnp.histogram(xnp.array([0, 1, 2, 2.5, -1, np.nan]), 2, (0, 2))
    assert counts.tolist() == [1, 2]


def test_interp_extrapolates_and_steps():
    xp, fp = xnp.array([0.0, 1, 1, 2]), xnp.array([0.0, 1, 5, 7])
    got = xnp.interp(xnp.array([-1.0, 1, 3]), xp, fp, "extrapolate", "extrapolate")
    assert got.tolist() == [-1, 5, 9]


def test_roots():
    p = xnp.array([0.0, 2, -6, 4, 0])
    assert_close(np.sort(xnp.roots(p)), np.complex64([0, 1, 2]))
    padded = xf.jit(lambda p: xnp.roots(p, strip_zeros=False))(p)
    assert_close(np.sort(padded[:3]), np.complex64([0, 1, 2]))
    assert np.isnan(padded[3])
    assert xnp.roots(xnp.zeros(3)).shape == (0,)


def test_polynomials_trim_on_request():
    assert xnp.polymul(np.float32([0, 1]), VECTOR, trim_leading_zeros=True).tolist() == [3, 1, 2]
    _, remainder = xnp.polydiv(VECTOR, np.float32([1, 1]), trim_leading_zeros=True)
    assert remainder.tolist() == [4]


def test_einsum_takes_label_lists_and_paths():
    assert_close(xnp.einsum(MATRIX, [0, 1], VECTOR, [1], [0]), MATRIX @ VECTOR)
    operands = "ij,kj,k->i", MATRIX, MATRIX, VECTOR[:2]
    for optimize in (True, False, xnp.einsum_path(*operands)[0], np.einsum_path(*operands)[0]):
        assert_close(xnp.einsum(*operands, optimize=optimize), np.einsum(*operands))


def test_einsum_orders_products_to_keep_them_small():
    square, chain = xnp.ones((9, 9)), lambda *xs: xnp.einsum("ij,jk,k->i", *xs)
    eqns = xf.make_jaxpr(chain)(square, square, square[0]).eqns
    assert [eqn.outvars[0].aval.shape for eqn in eqns] == [(9,), (9,)]


def test_gradient_of_a_product_transposes_nothing():
    loss = lambda x, w: xnp.sum(x @ w)
    jaxpr = xf.make_jaxpr(xf.grad(loss, (0, 1)))(xnp.ones((2, 3, 4)), xnp.ones((4, 5)))
    assert "transpose" not in [eqn.primitive.name for eqn in jaxpr.eqns]


def test_precision_reaches_the_program():
    text = lambda **options: xf.jit(lambda x: xnp.dot(x, x, **options)).lower(VECTOR).as_text()
    assert "HIGH, DEFAULT" in text(precision=("high", lax.Precision.DEFAULT))
    with xf.default_matmul_precision("float32"):
        assert "HIGHEST, HIGHEST" in text()


def test_reduce_recognises_standard_folds():
    jaxpr = xf.make_jaxpr(lambda x: lax.reduce(x, 0.0, lax.add, [0]))(VECTOR)
    assert jaxpr.eqns[0].primitive.name == "reduce_sum"


def test_vectorize_without_a_signature_takes_any_result():
    got = xnp.vectorize(lambda s: {"row": s * xnp.ones(3)})(np.float32([1, 2]))
    assert_close(got["row"], np.float32([[1] * 3, [2] * 3]))


def test_convolution_of_integers_is_exact_if_they_are_preferred():
    x, y = np.int32([2**24 + 1, 2]), np.int32([1, 3])
    for name in ("convolve", "correlate"):
        got = getattr(xnp, name)(x, y, "full", preferred_element_type="int32")
        assert_close(got, getattr(np, name)(x, y, "full"))


def test_vectorize_passes_excluded_arguments_and_none():
    pick = xnp.vectorize(lambda x, how, _, *, by: getattr(xnp, how)(x, by), excluded={1, "by"})
    assert_close(pick(MATRIX, "multiply", None, by=2), 2 * MATRIX)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "zero-size", lambda: xnp.max(xnp.zeros(0))),
        (ValueError, "initial", lambda: xnp.max(VECTOR, where=VECTOR > 1)),
        (ValueError, "boolean", lambda: xnp.sum(VECTOR, where=VECTOR)),
        (ValueError, "broadcast", lambda: xnp.sum(VECTOR, where=MATRIX > 1)),
        (ValueError, "scalar", lambda: xnp.sum(VECTOR, initial=VECTOR)),
        (ValueError, "out of bounds", lambda: xnp.mean(VECTOR, 1)),
        (TypeError, "sum requires", lambda: xnp.sum([1, 2])),
        (NotImplementedError, "out=", lambda: xnp.sum(VECTOR, out=VECTOR)),
        (NotImplementedError, "order", lambda: xnp.sum(VECTOR, reduction_order="tree")),
        (ValueError, "not both", lambda: xnp.var(VECTOR, ddof=1, correction=1)),
        (TypeError, "contracting", lambda: xnp.matmul(MATRIX, MATRIX)),
        (ValueError, "one dimension", lambda: xnp.matmul(1, VECTOR)),
        (ValueError, "precision", lambda: xnp.dot(VECTOR, VECTOR, precision="exact")),
        (TypeError, "cannot hold", lambda: xnp.dot(VECTOR, VECTOR, preferred_element_type=int)),
        (TypeError, "distinct", lambda: lax.dot_general(MATRIX, MATRIX, (([0], [0]), ([0], [0])))),
        (ValueError, "size 3 and size 2", lambda: xnp.einsum("ij,jk", MATRIX, MATRIX)),
        (ValueError, "do not fit", lambda: xnp.einsum("i", MATRIX)),
        (ValueError, "output label", lambda: xnp.einsum("i->j", VECTOR)),
        (TypeError, "must return", lambda: lax.reduce(VECTOR, 0.0, lax.lt, [0])),
        (TypeError, "its dtype", lambda: lax.reduce(VECTOR, np.int32(0), lax.add, [0])),
        (ValueError, "ends in", lambda: lax.fft(VECTOR, "IRFFT", [8])),
        (ValueError, "real input", lambda: xnp.fft.rfft(VECTOR * 1j)),
        (ValueError, "norm", lambda: xnp.fft.fft(VECTOR, norm="unit")),
        (NotImplementedError, "type 4", lambda: xsp.fft.dct(VECTOR, 4)),
        (ValueError, "between 0 and 1", lambda: xnp.quantile(VECTOR, 50)),
        (NotImplementedError, "weights", lambda: xnp.quantile(VECTOR, 0.5, weights=VECTOR)),
        (ValueError, "fit neither", lambda: xnp.average(MATRIX, 0, VECTOR)),
        (NotImplementedError, "auto", lambda: xnp.histogram(VECTOR, "auto")),
        (ValueError, "signature", lambda: xnp.vectorize(xnp.dot, signature="n,n->")),
        (ValueError, "inconsistent", lambda: xnp.vectorize(id, signature="(n,n)->()")(MATRIX)),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("shape", [(3, 2), (3, 1), (2,), (5, 3, 2), (5, 1, 1)])
@pytest.mark.parametrize("axis", [1, -2])
def test_trapezoid_broadcasts_an_array_of_spacings_against_the_samples(shape, axis):
    rng = np.random.default_rng(0)
    y, dx = rng.random((5, 4, 2), np.float32), rng.random(shape, np.float32)
    want = (dx * (y[:, 1:] + y[:, :-1])).sum(1) / 2
    assert_close(xnp.trapezoid(y, dx=dx, axis=axis), want)


@pytest.mark.parametrize("rows", [(), (2,)])
def test_trapezoid_with_even_spacing(rows):
    for row, want in ([1.0, 3], 1), ([1.0, 2, 5], 2.5), ([np.inf, 1, 2], np.inf), ([4.0], 0):
        y = np.broadcast_to(np.float32(row), (*rows, len(row)))
        np.testing.assert_array_equal(xnp.trapezoid(y, dx=0.5), np.full(rows, want))


@pytest.mark.parametrize("wrap", [lambda f: f, xf.jit], ids=["eager", "jit"])
def test_running_extrema_of_complex_numbers(wrap):
    z = np.complex64([2 + 1j, 2 - 1j, 3, 1j, 3 + 1j])
    assert_close(wrap(xnp.minimum.accumulate)(z), np.minimum.accumulate(z))
    backward = wrap(lambda z: lax.cummax(z, reverse=True))(z[::-1])
    assert_close(backward, np.maximum.accumulate(z)[::-1])
