"""Exact results and structure of the functions that JAX added lately, beyond the table."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, nn

MATMUL = (((1,), (0,)), ((), ()))


@pytest.mark.parametrize("run", [lambda f: f, xf.jit])
def test_half_turns_are_exact(run):
    x = np.float32([1, -1, 0.5, -1.5, 2**23 + 1, 3e38, 0.25])
    every = lambda x: [lax.sinpi(x)[:6], lax.cospi(x)[:6], lax.tanpi(x), lax.acospi(x[:2])]
    want = [
        [0, -0.0, 1, 1, 0, 0],
        [-1, -1, 0, 0, -1, 1],
        [-0.0, 0, np.inf, np.inf, -0.0, 0, 1],
        [0, 1],
    ]
    for got, expected in zip(run(every)(x), want):
        assert np.asarray(got).tobytes() == np.float32(expected).tobytes()
    tiny = np.float32(1e-20)
    assert_close(run(lambda x: lax.exp2m1(x) / lax.log2p1(x))(tiny), np.log(2) ** 2)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
def test_fma_rounds_once(dtype):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 300))
    a, b = a.astype(dtype), b.astype(dtype)
    c = (noise * 2.0 ** np.arange(-60, 0, 0.2) - (a * b) * (noise > 0)).astype(dtype)
    with xf.enable_x64():
        got = np.asarray(lax.fma(a, b, c))
    exact = lambda x: np.array([Fraction(float(element)) for element in x])
    error = lambda x: abs(exact(a) * exact(b) + exact(c) - exact(x))
    for side in (-np.inf, np.inf):
        assert (error(got) <= error(np.nextafter(got, dtype(side)))).all()
    assert (got != a * b + c).any()


def test_top_k_puts_nan_last_and_keeps_ties_in_order():
    x = np.float32([0, -np.nan, -0.0, 3, np.nan])
    assert xnp.top_k(x, 5)[1].tolist() == [1, 4, 3, 0, 2]
    assert xnp.top_k(x, 5, mode="smallest")[1].tolist() == [0, 2, 3, 1, 4]


def test_nd_loop_runs_in_row_major_order():
    assert lax.nd_loop((2, 3), lambda i, j, digits: 10 * digits + 3 * i + j, 0) == 12345
    table = xf.new_ref(xnp.zeros((2, 3), int))
    lax.nd_loop((2, 3))(lambda i, j: table.__setitem__((i, j), i - j))
    assert table[...].tolist() == [[0, -1, -2], [1, 0, -1]]


def test_small_functions():
    x = xnp.arange(6).reshape(2, 3)
    assert lax.block_update(x, lax.block_slice(x, (1, 2), (1, 1)), (0, 0))[0].tolist() == [4, 5, 2]
    assert lax.shape_as_value((2, 3)).tolist() == [2, 3]
    assert len(xf.make_jaxpr(lambda: lax.stage(1))().eqns) == 1
    assert [xf.dtypes.itemsize_bits(t) for t in (bool, xnp.int4, "complex64")] == [
        8,
        4,
        64,
    ]
    assert [xf.dtypes.scalar_type_of(y) for y in (x, x > 0, xnp.bfloat16(1))] == [int, bool, float]
    assert [xf.dlpack.is_supported_dtype(t) for t in (xnp.bfloat16, xnp.int4)] == [True, False]
    sharding = xf.sharding.make_single_device_sharding(xf.devices()[1])
    assert xf.sharding.is_single_device_sharding(xf.device_put(x, sharding).sharding)


def test_scales_zero_points_and_sparsity():
    stored, scales, zeros = np.arange(8.0)[None], np.float32([[1, 10, 100, 1000]]), np.ones((1, 4))
    scaling = lax.BlockScaling(scales, zeros, block_stride=(2,), block_steps=(1,))
    places = np.arange(8)[None] // 4
    sparsity = lax.StructuredSparsity(places, 1, 2, stride=4, dimension=1)
    options = {"lhs_block_scaling": scaling, "lhs_sparsity": sparsity}
    got = lax.dot_general_ext(stored, np.eye(16), MATMUL, **options)
    assert got.tolist() == [[-1, 0, 1, 20, *[0] * 8, 300, 4000, 500, 6000]]
    got = lax.scaled_dot(np.ones((2, 4)), np.eye(4), rhs_scale=np.float32([[1] * 4, [3] * 4]))
    assert (got.dtype, got.tolist()) == (xnp.bfloat16, [[1, 1, 3, 3]] * 2)
    with pytest.raises(ValueError, match="3 scales do not fit"):
        lax.scaled_dot(np.ones((2, 4)), np.eye(4), lhs_scale=np.ones((2, 3)))


@pytest.mark.parametrize("mode, rounded", [("mxfp8", 5.5), ("nvfp4", 6)])
def test_scaled_dot_general_rounds_its_operands(mode, rounded):
    x = np.zeros((32, 32), np.float32)
    x[0, :2] = 6, 5.4
    configs = [nn.get_scaled_dot_general_config(mode)] * 3
    f = lambda x: nn.scaled_dot_general(x, 6 * np.eye(32), MATMUL, configs=configs)
    value, slope = xf.jit(lambda x: (f(x), xf.grad(lambda x: f(x)[0, 1])(x)))(x)
    assert (value[0, :3].tolist(), value[1:].any()) == ([36, 6 * rounded, 0], False)
    assert slope[0, :3].tolist() == [0, 6, 0]


def test_ragged_all_to_all():
    rows, blank = np.float32([[1, 2, 3], [4, 5, 6]]), -np.ones((2, 5), np.float32)
    runs = np.array([[[0, 1], [2, 0]], [[1, 2], [1, 2]], [[4, 0], [1, 2]], [[1, 1], [2, 2]]])
    exchange = xf.vmap(lambda *xs: lax.ragged_all_to_all(*xs, axis_name="i"), axis_name="i")
    assert exchange(rows, blank, *runs).tolist() == [[-1, 6, -1, -1, 1], [2, 3, 4, 5, -1]]
