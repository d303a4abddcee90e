"""The lowerings besides plain LAPACK: unrolled small batches, GPUs and TPUs."""

import itertools

import numpy as np
import pytest
from support.checks import assert_close
from support.optable import normal

import xlafront as xf
from xlafront._src.backend import placement
from xlafront._src.base.config import override
from xlafront._src.runtime import xla
from xlafront.lax import linalg as lax


def assert_unrolling_changes_only_rounding(fun, *args):
    results = []
    for rewrites in (True, False):
        with override(rewrites=rewrites), xf.enable_x64():
            options = {"xla_backend_optimization_level": 0}
            jitted = xf.jit(lambda *xs: fun(*xs), compiler_options=options)
            assert ("lapack_" in jitted.lower(*args).as_text()) != rewrites
            results.append(jitted(*args))
    assert_close(*results)


@pytest.mark.parametrize("n", [1, 2, 3, 4])
@pytest.mark.cpu
def test_unrolled_cholesky(n):
    x = np.random.default_rng(n).normal(size=(2, 1024, n, n)) + n * np.eye(
        n
    )  # Some are indefinite.
    x[0, 0] = 0
    assert_unrolling_changes_only_rounding(lambda x: lax.cholesky(x, symmetrize_input=False), x)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.cpu
def test_unrolled_lu(n):
    rng = np.random.default_rng(n)
    # Entries of -1, 0 and 1 bring ties and singular matrices, with no rounding to break the ties.
    x = np.concatenate([rng.normal(size=(1024, n, n)), rng.integers(-1, 2, (1024, n, n))])
    assert_unrolling_changes_only_rounding(lax.lu, x)


@pytest.mark.cpu
def test_unrolled_triangular_solve():
    def every_form(a, b):
        names = "left_side", "lower", "transpose_a", "unit_diagonal"
        return [
            lax.triangular_solve(a, b if flags[0] else b.mT, **dict(zip(names, flags)))
            for flags in itertools.product([False, True], repeat=4)
        ]

    rng = np.random.default_rng(0)
    count = 1 << 14  # So many that each of the sixteen repays its compile time.
    a, b = rng.normal(size=(count, 3, 3)) + 8 * np.eye(3), rng.normal(size=(count, 3, 2))
    assert_unrolling_changes_only_rounding(every_form, a, b)


def portable(x, c):
    packed, taus = xf.numpy.linalg.qr(c, "raw")
    return [
        lax.cholesky(x),
        lax.triangular_solve(x, c, left_side=True, transpose_a=True, conjugate_a=True),
        lax.qr(c),
        lax.ormqr(packed.mT, taus, c),
        lax.eigh(x)[1],
        lax.svd(c.mT, compute_uv=False),
        lax.tridiagonal_solve(x[:, 0], x[:, 1], x[:, 2], c),
    ]


def operands():
    rng = np.random.default_rng(0)
    x = normal(rng, (2, 3, 3), "complex64") + 5 * np.eye(3, dtype="complex64")
    return xf.numpy.asarray(x), xf.numpy.asarray(normal(rng, (2, 3, 2), "complex64"))


def test_tpu_lowerings_run_on_cpu(monkeypatch):
    want = portable(*operands())
    monkeypatch.setattr(placement, "platform_named", lambda name: "tpu")
    jitted = xf.jit(
        lambda *xs: portable(*xs), compiler_options={"xla_backend_optimization_level": 0}
    )
    assert "lapack_" not in jitted.lower(*operands()).as_text()
    assert_close(jitted(*operands()), want, scale=5)


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_accelerator_modules_are_valid_or_refused(monkeypatch, platform):
    x, c = operands()
    monkeypatch.setattr(placement, "platform_named", lambda name: platform)
    text = xf.jit(lambda x, c: [portable(x, c), lax.lu(c), lax.svd(c)]).lower(x, c).as_text()
    assert "lapack_" not in text and xla.parse_module(text).operation.verify()
    for name in ["schur", "hessenberg"] + ["eig"] * (platform == "tpu"):
        with pytest.raises(NotImplementedError, match=f"{name} is not implemented on {platform}"):
            xf.jit(lambda x: getattr(lax, name)(x)).lower(x).as_text()
