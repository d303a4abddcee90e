"""Derivatives of reductions on rows that are zero, constant or empty."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import nn
from xlafront.scipy.special import logsumexp

ROWS = np.float32([[0, 0, 0], [3, -4, 0]])
INF = np.inf


@pytest.mark.parametrize("order", [None, 1, 3, 1.5, 0.5, INF, 40])
def test_a_vector_norm_has_its_smallest_subgradient(order):
    p, x = {None: 2, INF: 1e4}.get(order, order), np.float64([0.75, 1])
    slope = (x / np.linalg.norm(x, p)) ** (p - 1) * [1, -1]
    f = lambda x: xnp.linalg.norm(x, order, axis=1).sum()
    assert_close(xf.grad(f)(ROWS), np.array([[0, 0, 0], [*slope, 0]]))


@pytest.mark.parametrize("order", ["fro", "nuc", 1, 2, -1, -2, INF])
def test_a_matrix_norm_is_flat_at_zero(order):
    assert not xf.grad(lambda x: xnp.linalg.norm(x, order))(xnp.zeros((2, 3))).any()


@pytest.mark.parametrize(("order", "scale"), [(10, 1e20), (10, 1e-20), (-10, 1e-20)])
def test_powers_of_a_norm_stay_in_range(order, scale):
    x = np.float32([3, 4]) * np.float32(scale)
    assert_close(xnp.linalg.norm(x, order) / scale, np.linalg.norm([3, 4], order))


def test_norms_of_zeros_and_infinities():
    rows = np.float32([[0, 0], [0, 2], [INF, 2], [INF, INF], [np.nan, 2]])
    for order in 3, 0.5, -1:
        with np.errstate(all="ignore"):
            assert_close(xnp.linalg.norm(rows, order, 1), np.linalg.norm(rows, order, 1))


def test_distances_of_points_from_themselves_add_no_curvature():
    points = np.float32([[0, 0], [3, 4]])
    every = lambda p: xnp.linalg.norm(p[:, None] - p, axis=-1).sum()
    apart = lambda p: 2 * xnp.sqrt(((p[0] - p[1]) ** 2).sum())
    assert_close(xf.hessian(every)(points), xf.hessian(apart)(points))


WHOLE_ROW = np.array([[False], [True]])
# Each is a function of the second row alone, or has a corner in the first.
FIRST_ROW_IS_FLAT = {
    "std": (lambda x: x.std(1).sum(), lambda x: xnp.sqrt(x.var())),
    "nanstd": (
        lambda x: xnp.nanstd(xnp.where(WHOLE_ROW, x, np.nan), 1)[1],
        lambda x: xnp.sqrt(x.var()),
    ),
    "corrcoef": (
        lambda x: xnp.corrcoef(x, xnp.arange(3.0))[1, 2],
        lambda x: xnp.corrcoef(x, xnp.arange(3.0))[0, 1],
    ),
    "standardize": (
        lambda x: nn.standardize(x, where=WHOLE_ROW)[1, 0],
        lambda x: nn.standardize(x)[0],
    ),
    "logsumexp": (lambda x: logsumexp(logsumexp(x + np.float32([[-INF], [0]]), 1)), logsumexp),
    "logsumexp, where": (lambda x: logsumexp(logsumexp(x, 1, where=WHOLE_ROW)), logsumexp),
    "logsumexp, weights": (lambda x: logsumexp(logsumexp(x, 1, WHOLE_ROW * 1.0)), logsumexp),
    "softmax": (lambda x: nn.softmax(x, where=WHOLE_ROW)[:, 0].sum(), lambda x: nn.softmax(x)[0]),
    "log_softmax": (
        lambda x: nn.log_softmax(x, where=WHOLE_ROW)[1, 0],
        lambda x: nn.log_softmax(x)[0],
    ),
    "prod": (lambda x: x.prod(1).sum(), lambda x: x[0] * x[1] * x[2]),
    "cumprod": (lambda x: x.cumprod(1)[:, 2].sum(), lambda x: x[0] * x[1] * x[2]),
}


@pytest.mark.parametrize("name", FIRST_ROW_IS_FLAT)
def test_a_degenerate_row_leaves_the_others_alone(name):
    f, of_second_row = FIRST_ROW_IS_FLAT[name]
    padded = lambda slope: np.stack([np.zeros(3), slope])
    assert_close(xf.grad(f)(ROWS), padded(xf.grad(of_second_row)(ROWS[1])))
    direction = np.float32([1, 2, -1])
    second = lambda f: xf.grad(lambda x: (xf.grad(f)(x) * direction).sum())
    assert_close(second(f)(ROWS), padded(second(of_second_row)(ROWS[1])))


def test_logsumexp_of_no_terms_is_steep_only_in_its_weights():
    a, b = np.float32([1, -INF]), np.zeros(2, np.float32)
    value, slopes = xf.value_and_grad(lambda a, b: logsumexp(a, b=b), (0, 1))(a, b)
    assert_close([value, *slopes], [np.array(-INF), np.zeros(2), np.array([INF, 0])])
    assert xf.jvp(logsumexp, (a - INF,), (b + 1,)) == (-INF, 0)
