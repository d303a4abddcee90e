import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.base.config import override
from xlafront._src.optimize.cpu import tuning
from xlafront._src.runtime import xla

LEVEL, LIBRARY = "xla_backend_optimization_level", "xla_cpu_experimental_ynn_fusion_type"
X = np.random.default_rng(0).normal(size=(24, 24)).astype("f4") / 8


def layers(x):
    for _ in range(30):
        x = xf.nn.softmax(xnp.tanh(x @ X) + x)
    return x


def replayed(x):
    step = lambda x, _: (xnp.sin(x), None)
    return xf.grad(lambda x: xf.lax.scan(step, x, length=20, checkpoints=3)[0].var())(x)


def convolved(x):
    return xf.lax.conv(x.reshape(1, 24, 6, 4), x.reshape(6, 24, 2, 2), (1, 1), "SAME")


def options_of(fun):
    return set(dict(xf.jit(fun).lower(X)._program.tuning))


@pytest.mark.parametrize(
    ("fun", "chosen"),
    [
        (xnp.sin, set()),
        (layers, {LEVEL}),
        (replayed, {LEVEL} if xla.LEVEL_1_SUITS_LOOPS else set()),
        (convolved, {LIBRARY}),
    ],
)
def test_options_follow_the_program_and_keep_its_result(fun, chosen):
    assert options_of(fun) == chosen
    with override(rewrites=False):
        assert options_of(fun) == set()
        want = xf.jit(fun)(X)
    np.testing.assert_allclose(xf.jit(fun)(X), want, rtol=1e-5, atol=1e-6)


def test_the_users_flags_win(monkeypatch):
    xf.devices()
    monkeypatch.setenv("XLA_FLAGS", f"--{LEVEL}=3")  # Too late for XLA.
    assert options_of(layers) == {LEVEL}
    monkeypatch.setattr(tuning, "xla_flags", lambda _: f"--{LEVEL}=3")
    assert options_of(layers) == set()
