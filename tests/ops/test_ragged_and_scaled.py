"""Ragged and block-scaled products, against NumPy."""

import numpy as np
import pytest
from support.ragged import CASES, operands

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.backend import placement
from xlafront.test_util import check_grads

# With `g` for the groups, the last operand is 1 where the ragged axis is in the group.
FORMULAS = {
    "free": "mk,gkn,gm->mn",
    "free, varying": "kxmb,kbgn,bxgm->bxmn",
    "summed": "km,kn,gk->gmn",
    "summed, varying": "kmxb,bxk,bxgk->gbm",
}


def ragged(name):
    numbers = lax.RaggedDotDimensionNumbers(*CASES[name][-1])
    return lambda x, y, sizes: lax.ragged_dot_general(x, y, sizes, numbers)


@pytest.mark.parametrize("name", CASES)
def test_ragged_products(name):
    (x, y, sizes), f = operands(name), ragged(name)
    ends = sizes.cumsum(-1)[..., None]
    member = (ends - sizes[..., None] <= np.arange(7)) & (np.arange(7) < ends)
    want = x @ y if name == "batch" else np.einsum(FORMULAS[name], x, y, member)
    np.testing.assert_allclose(f(x, y, sizes), want, atol=1e-5)
    mapped = xf.jit(xf.vmap(f, (0, None, 0)))(np.stack([x, 2 * x]), y, np.stack([sizes, sizes]))
    np.testing.assert_allclose(mapped, [want, 2 * want], atol=1e-5)
    check_grads(lambda x, y: f(x, y, sizes), (x, y), 1, eps=0.1)


def test_an_infinity_stays_in_its_group():
    y = np.float32([[1], [np.inf], [np.nan]])
    assert ragged("summed")(np.ones((3, 1)), y, np.int32([1, 1])).tolist() == [[[1]], [[np.inf]]]


@pytest.mark.parametrize(
    ("sizes", "ragged_axes", "groups", "message"),
    [
        (np.ones(4, int), [0, 1], [0], "exactly one ragged"),
        (np.ones(4, int), [0], [], "one group axis"),
        (np.ones(4, int), [0], [1], "distinct"),
        (np.ones(3, int), [0], [0], "for each group"),
        (np.ones(4), [0], [0], "integers"),
        (np.ones((2, 4), int), [0], [0], "to have shape"),
    ],
)
def test_ragged_mistakes(sizes, ragged_axes, groups, message):
    numbers = lax.RaggedDotDimensionNumbers((([1], [1]), ([], [])), ragged_axes, groups)
    with pytest.raises(TypeError, match=message):
        lax.ragged_dot_general(*operands("free")[:2], sizes, numbers)


def scaled_operands(elements="float32", scales="float32"):
    rng = np.random.default_rng(0)
    values = [rng.integers(-3, 4, (2, rows, 64)).astype(getattr(xnp, elements)) for rows in (3, 5)]
    factors = [2.0 ** rng.integers(-2, 2, (2, rows, 2)) for rows in (3, 5)]
    return *values, *[x.astype(getattr(xnp, scales)) for x in factors]


def test_scaled_products():
    x, y, x_scales, y_scales = scaled_operands()
    want = (x * x_scales.repeat(32, 2)) @ (y * y_scales.repeat(32, 2)).mT
    f, narrow = xf.nn.scaled_matmul, scaled_operands("float8_e4m3fn", "float8_e8m0fnu")
    assert f(x, y, x_scales, y_scales).tolist() == xf.jit(f)(*narrow).tolist() == want.tolist()
    mapped = xf.vmap(lambda s: f(x, y, s, y_scales))(np.stack([x_scales, -x_scales]))
    assert mapped.tolist() == [want.tolist(), (-want).tolist()]
    gradient = xf.grad(lambda s: f(x, y, s, y_scales).sum())(x_scales)
    assert (gradient * x_scales).sum(2).tolist() == want.sum(2).tolist()
    assert f(*narrow, xnp.bfloat16).dtype == xnp.bfloat16
    with pytest.raises(ValueError, match="S divides K"):
        f(x[..., 1:], y[..., 1:], x_scales, y_scales)


def test_a_gpu_gets_the_formats_that_it_knows_whole(monkeypatch):
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    text = lambda *dtypes: xf.jit(xf.nn.scaled_matmul).lower(*scaled_operands(*dtypes)).as_text()
    assert "block_scaled_dot" in text("float8_e4m3fn", "float8_e8m0fnu")
    assert "block_scaled_dot" not in text()
