"""What surrounds the calls of CUDA's kernels. Models that run on the CPU stand in for them."""

import re

import numpy as np
import pytest
from support.checks import assert_close
from support.optable import normal

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.backend import placement
from xlafront._src.backend.emit import Emitter
from xlafront.lax import linalg as lax

pytestmark = pytest.mark.cpu
rng = np.random.default_rng(0)
success = lambda x: xnp.zeros(x.shape[:-2], "int32")


def potrf(x, *, lower):
    """It leaves numbers where it fails, and the other triangle as it was."""
    factor = lax.cholesky(x, symmetrize_input=False)
    status = xnp.isnan(factor).any((-2, -1)).astype("int32")
    return [xnp.nan_to_num(xnp.tril(factor)) + xnp.triu(x, 1), status]


def getrf(x):
    packed, pivots, _ = lax.lu(x)
    return [packed, pivots + 1, success(x)]


def gesvdj(x, *, full_matrices, compute_uv):
    u, s, vh = lax.svd(x, full_matrices=full_matrices)
    return [x, s, u, vh.mT.conj(), success(x)]


def gtsv2(dl, d, du, b):
    """The entries outside the matrix must be zero."""
    corners = abs(dl[..., 0]) + abs(du[..., -1])
    return [lax.tridiagonal_solve(dl, d, du, b) + corners[..., None, None]]


def update(r, w):
    """A row that needs no rotation keeps its sign."""
    is_kept = (xnp.cumsum(w != 0) == 0)[:, None]
    return [xnp.where(is_kept, r, lax.cholesky_update(r, w) + xnp.tril(r, -1)), w]


MODELS = {
    "cu_cholesky_update_ffi": update,
    "cusolver_potrf_ffi": potrf,
    "cusolver_getrf_ffi": getrf,
    "cusolver_gesvdj_ffi": gesvdj,
    "cusparse_gtsv2_ffi": gtsv2,
}


def kernels_called(f, *args):
    """The kernels that a GPU is given, once their models have led to the CPU's result."""
    called, real = [], Emitter.custom_call

    def custom_call(ctx, target, operands, results, config="", *rest, **named):
        if ctx.platform == "cpu":
            return real(ctx, target, operands, results, config, *rest, **named)
        called.append(target)
        flags = {key: value == "true" for key, value in re.findall(r"(\w+) = (\w+)", config)}
        model = MODELS.get(target)
        if target == "cu_lu_pivots_to_permutation":
            model = lambda pivots: [lax.lu_pivots_to_permutation(pivots, results[0].shape[-1])]
        ctx.platform = "cpu"
        found = ctx.call(lambda *xs: model(*xs, **flags), *operands)
        ctx.platform = "gpu"
        assert [x.aval.mlir for x in found] == [aval.mlir for aval in results]
        return found

    wanted = xf.jit(lambda *xs: f(*xs))(*args)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "platform_named", lambda name: "gpu")
        patch.setattr(Emitter, "custom_call", custom_call)
        assert_close(xf.jit(lambda *xs: f(*xs))(*args), wanted, scale=5)
    return called


def text_for_a_gpu(monkeypatch, f, *shapes):
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    return xf.jit(f).lower(*[xf.ShapeDtypeStruct(shape, "float32") for shape in shapes]).as_text()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_cholesky_is_nan_for_a_matrix_that_is_not_positive(dtype):
    x = normal(rng, (2, 5, 5), dtype) + np.float32([9, -9])[:, None, None] * np.eye(5, dtype=dtype)
    assert np.isnan(lax.cholesky(x)).any((1, 2)).tolist() == [False, True]
    assert kernels_called(lax.cholesky, x) == ["cusolver_potrf_ffi"]


def test_an_updated_factor_is_triangular_with_a_positive_diagonal():
    r, w = normal(rng, (4, 4), "float32") - 5 * np.eye(4, dtype="float32"), np.float32([0, 1, 2, 3])
    assert kernels_called(lax.cholesky_update, r, w) == ["cu_cholesky_update_ffi"]


def test_updating_a_factor_is_mapped_and_differentiated():
    r, ws = (
        np.triu(normal(rng, (3, 3), "f4")) + 5 * np.eye(3, dtype="f4"),
        normal(rng, (2, 3), "f4"),
    )
    gradients = lambda f: xf.vmap(xf.value_and_grad(lambda w: f(w).sum()))(ws)
    anew = lambda w: lax.cholesky(r.T @ r + xnp.outer(w, w)).T
    assert_close(gradients(lambda w: lax.cholesky_update(r, w)), gradients(anew))


@pytest.mark.parametrize("shape", [(5, 5), (2, 6, 3), (2, 3, 6)])
def test_pivots_become_a_permutation_in_one_kernel(shape):
    called = kernels_called(lax.lu, normal(rng, shape, "float32"))
    assert called == ["cusolver_getrf_ffi", "cu_lu_pivots_to_permutation"]


@pytest.mark.parametrize("rows", [2, 3, 7])
def test_tridiagonal_systems_go_to_cusparse_from_three_rows(rows):
    dl, d, du = normal(rng, (3, 2, rows), "float32")
    called = kernels_called(lax.tridiagonal_solve, dl, d + 5, du, normal(rng, (2, rows, 3), "f4"))
    assert called == ["cusparse_gtsv2_ffi"] * (rows >= 3)


def test_solving_has_no_loop(monkeypatch):
    text = text_for_a_gpu(monkeypatch, xnp.linalg.solve, (64, 64), (64, 2))
    text += text_for_a_gpu(monkeypatch, lax.tridiagonal_solve, (64,), (64,), (64,), (64, 2))
    assert "stablehlo.while" not in text


@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5), (40, 4)])
def test_the_factors_from_jacobi(shape):
    def f(x):
        u, s, vh = lax.svd(x, full_matrices=False)
        square = lax.svd(x)
        return u * s[..., None, :] @ vh, lax.svd(x, compute_uv=False), [y.shape for y in square]

    assert set(kernels_called(f, normal(rng, shape, "complex64"))) == {"cusolver_gesvdj_ffi"}


@pytest.mark.parametrize(
    ("shape", "algorithm", "routine"),
    [
        ((1024, 1024), None, "gesvdj"),
        ((1025, 8), None, "gesvd"),
        ((8, 1025), None, "gesvd"),
        ((1025, 8), lax.SvdAlgorithm.JACOBI, "gesvdj"),
        ((8, 8), lax.SvdAlgorithm.QR, "gesvd"),
    ],
)
def test_large_matrices_get_qr_iteration(monkeypatch, shape, algorithm, routine):
    text = text_for_a_gpu(monkeypatch, lambda x: lax.svd(x, algorithm=algorithm), shape)
    assert re.findall(r"cusolver_(\w+)_ffi", text) == [routine]
