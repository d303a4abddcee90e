"""What the table of operations cannot show about `nn`: kinks, extremes and costs."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
from xlafront import nn


def test_derivatives_at_kinks():
    slopes = lambda f, *points: [float(xf.grad(f)(x)) for x in points]
    assert slopes(nn.relu, -1.0, 0.0, 1.0) == [0, 0, 1]
    assert slopes(nn.relu6, 0.0, 3.0, 6.0) == [0, 1, 0]
    assert slopes(nn.hard_tanh, -1.0, 1.0) == slopes(nn.celu, 0.0, 1.0) == [1, 1]


@pytest.mark.parametrize("f", [nn.gelu, nn.silu, nn.elu, nn.softplus, nn.mish])
def test_derivatives_far_out(f):
    assert_close(xf.vmap(xf.grad(f))(np.float32([-1e20, 1e20])), np.array([0, 1]))


def test_relu_keeps_nan_and_integers():
    assert np.isnan(nn.relu(np.nan)) and np.isnan(xf.jit(nn.relu)(np.nan))
    assert nn.relu(np.int8([-1, 2])).dtype == np.int8


def test_softmax_of_large_scaled_scores_under_jit():
    scores = np.float32([[7.77e12, 1e12], [1e12, 3.21e13]])
    assert_close(xf.jit(lambda x: nn.softmax(x * 0.3))(scores), np.eye(2))


def test_a_row_that_is_wholly_masked():
    mask = np.array([[True, False], [False, False]])
    value, pull = xf.vjp(lambda x: nn.softmax(x, where=mask), np.ones((2, 2), np.float32))
    assert_close([value, *pull(value)], [np.diag([1, 0]), np.zeros((2, 2))])


@pytest.mark.parametrize("f", [nn.relu, nn.gelu, nn.silu, nn.softmax, nn.log_softmax])
def test_one_equation_and_one_saved_array(f):
    x = np.ones((3, 4), np.float32)
    assert len(xf.make_jaxpr(f)(x).eqns) == 1
    saved = xf.tree.leaves(xf.vjp(f, x)[1])
    assert [y.shape for y in saved if y.ndim] == [x.shape]


def test_one_hot():
    assert nn.one_hot(np.int8([1]), 300).sum() == 1
    assert nn.one_hot([0, 2], 3, dtype=int, axis=0).tolist() == [[1, 0], [0, 0], [0, 1]]
    named = xf.vmap(lambda: nn.one_hot(1, 3, axis="i"), axis_name="i", axis_size=3)
    assert named().tolist() == [0, 1, 0]


def test_bad_arguments():
    with pytest.raises(ValueError, match="odd"):
        nn.glu(np.ones(3))
    with pytest.raises(ValueError, match="algorithm"):
        nn.standardize(np.ones(3), algorithm="exact")
    with pytest.raises(TypeError, match="relu requires"):
        nn.relu([1.0])


@pytest.mark.parametrize("normalize", [nn.softmax, nn.log_softmax, nn.standardize])
def test_a_normalization_keeps_one_large_residual(normalize):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert [r.shape for r in xf.tree.leaves(xf.vjp(normalize, x)[1])].count(x.shape) == 1
