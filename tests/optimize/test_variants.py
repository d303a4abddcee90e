"""Operations whose variants the allowance cannot pay for, against the same without rewrites."""

import numpy as np
import pytest
from support.checks import SPECIAL, assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override
from xlafront._src.optimize import allowance
from xlafront._src.optimize.cpu import pieces, variants

QUICK = {"xla_backend_optimization_level": 0}
IMAGES = ("NHWC", "HWIO", "NHWC")
rng = np.random.default_rng(0)
normal = lambda *shape: rng.normal(size=shape).astype(np.float32)


def convolution(strides, padding, spread=None, dilation=None, layout=IMAGES, groups=1):
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, spread, dilation, layout, groups
    )


def pool(unit, combine, sizes, strides, padding):
    return lambda x: lax.reduce_window(x, unit, combine, sizes, strides, padding)


def gradient(f):
    return lambda *args: xf.grad(lambda args: xnp.sin(f(*args)).sum())(args)


def tangent(f):
    return lambda x: xf.jvp(f, [x], [xnp.cos(x)])[1]


def positive(count, side):
    x = normal(count, side, side)
    return x @ x.mT + np.eye(side, dtype="f4")


DEPTHWISE = convolution((1, 1), "SAME", groups=4)
MAX_POOL = pool(-np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
SUM_POOL = pool(0.0, lax.add, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")
CASES = {
    "depthwise": (DEPTHWISE, normal(23, 9, 8, 4), normal(3, 3, 1, 4)),
    "depthwise gradient": (gradient(DEPTHWISE), normal(24, 9, 8, 4), normal(3, 3, 1, 4)),
    "one tall image": (
        convolution((3, 1), [(4, 5), (1, 1)], dilation=(2, 1), layout=None),
        normal(1, 1, 401, 12),
        normal(1, 1, 3, 3),
    ),
    "cropped images": (
        convolution((1, 2), [(-3, -2), (0, 2)]),
        normal(2, 91, 60, 1),
        normal(2, 2, 1, 2),
    ),
    "transposed": (
        convolution((1, 1), [(1, 2)] * 2, (2, 2)),
        normal(23, 6, 6, 2),
        normal(3, 3, 2, 3),
    ),
    "maximum of one image": (MAX_POOL, normal(1, 131, 60, 1)),
    "maximum's gradient": (gradient(MAX_POOL), normal(23, 9, 8, 4)),
    "maximum's tangent": (tangent(MAX_POOL), normal(2, 9, 8, 47)),
    "sum's gradient": (gradient(SUM_POOL), normal(23, 9, 8, 4)),
    "sort": (lambda x: xnp.sort(-x, 0), rng.choice(SPECIAL, (40, 211)).astype("f4")),
    "argsort": (lambda x: xnp.argsort(x.round(), 1), normal(3, 40, 211)),
    "cholesky": (xnp.linalg.cholesky, positive(2053, 3)),
    "solve": (xnp.linalg.solve, positive(2053, 3), normal(2053, 3, 2)),
}


@pytest.mark.parametrize("passing", [1 << 20, 16_000], ids=["in a call", "in pieces"])
@pytest.mark.parametrize("name", CASES)
def test_a_variant_gives_the_same_result(name, passing, monkeypatch):
    f, *args = CASES[name]
    with override(rewrites=False):
        want = xf.jit(lambda *xs: f(*xs), compiler_options=QUICK)(*args)
    monkeypatch.setattr(allowance, "LASTING_BYTES", 0)
    for module in pieces, variants:
        monkeypatch.setattr(module, "PASSING_BYTES", passing)
    lowered = xf.jit(lambda *xs: f(*xs), compiler_options=QUICK).lower(*args)
    assert "@apart" in lowered.as_text()
    assert passing > 16_000 or "stablehlo.while" in lowered.as_text()
    assert_close(lowered.compile()(*args), want, scale=20, signed_zeros=name == "sort")


def test_what_cannot_be_cut_is_left_to_xla():
    text = lambda size: xf.jit(xnp.sort).lower(xf.ShapeDtypeStruct((size,), "f4")).as_text()
    assert "stablehlo.gather" in text(1_000_000)
    assert "stablehlo.gather" not in text(8_000_000)
