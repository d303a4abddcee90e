import numpy as np
import pytest
from scipy import special
from support.checks import assert_close, check_derivatives

import xlafront as xf
from xlafront.nn import dot_product_attention as attend

rng = np.random.default_rng(0)
QUERY, (KEY, VALUE) = rng.normal(size=(2, 5, 4, 3)), rng.normal(size=(2, 2, 6, 2, 3))
BIAS, MASK = rng.normal(size=(4, 5, 6)), rng.random((2, 1, 5, 6)) < 0.7
LAG = np.arange(5)[:, None] - np.arange(6)


def reference(allowed=True, bias=0, scale=3**-0.5):
    scores = scale * np.einsum("btnh,bsnh->bnts", QUERY, KEY.repeat(2, 2)) + bias
    scores = np.where(allowed, scores, -np.inf)
    result = np.einsum("bnts,bsnh->btnh", special.softmax(scores, -1), VALUE.repeat(2, 2))
    return result, special.logsumexp(scores, -1).swapaxes(1, 2)


@pytest.mark.parametrize(
    ("options", "meaning"),
    [
        ({}, {}),
        ({"bias": BIAS, "mask": MASK, "scale": 2}, {"bias": BIAS, "allowed": MASK, "scale": 2}),
        ({"is_causal": True}, {"allowed": LAG >= 0}),
        ({"local_window_size": 1}, {"allowed": abs(LAG) <= 1}),
        ({"local_window_size": (0, 2)}, {"allowed": (LAG <= 0) & (LAG >= -2)}),
        ({"key_value_seq_lengths": np.int32([3, 3])}, {"allowed": np.arange(6) < 3}),
    ],
)
def test_grouped_heads(options, meaning):
    assert_close(attend(QUERY, KEY, VALUE, return_residual=True, **options), reference(**meaning))


def test_padded_queries_give_zero():
    want = reference()[0]
    want[0, 2:] = 0
    assert_close(xf.jit(attend)(QUERY, KEY, VALUE, query_seq_lengths=np.int32([2, 5])), want)


def test_without_a_batch_axis():
    assert_close(attend(QUERY[0], KEY[0], VALUE[0]), reference()[0][0])
    with xf.enable_x64():
        check_derivatives(lambda *x: attend(*x, is_causal=True), [QUERY[0], KEY[0], VALUE[0]], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": QUERY[:, :, :3]}, "K divides N"),
        ({"query": QUERY.astype(np.float16)}, "one dtype"),
        ({"mask": BIAS}, "boolean"),
        ({"bias": np.ones(7)}, "does not broadcast"),
        ({"query_seq_lengths": np.int32([1])}, "2 integers"),
        ({"implementation": "flash"}, "'xla' or 'cudnn'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        attend(**{"query": QUERY, "key": KEY, "value": VALUE} | options)
