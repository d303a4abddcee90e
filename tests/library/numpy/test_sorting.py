"""Orders, ties, and the CPU's own lowering of sort."""

import ml_dtypes
import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.base.config import override
from xlafront._src.optimize.cpu import sort as sort_cpu


def awkward(rng, shape, dtype):
    """Many ties, and the extremes of the dtype."""
    if dtype is bool:
        return rng.random(shape) < 0.5
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return rng.choice(np.array([limits.min, limits.max, 0, 1, 2, 100], dtype), shape)
    limits = ml_dtypes.finfo(dtype)
    tiny = 1 if dtype is ml_dtypes.bfloat16 else limits.smallest_subnormal
    sizes = np.array([np.nan, np.inf, 0, 0, 1, 2.5, limits.max, limits.tiny, tiny], dtype)
    return rng.choice(np.concatenate([sizes, -sizes]), shape)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.int32, np.uint32, np.int64, bool]
)
def test_the_cpu_lowering_equals_the_plain_one_bit_for_bit(dtype, monkeypatch):
    monkeypatch.setattr(sort_cpu, "MIN_SIZE", 0)
    monkeypatch.setattr(sort_cpu, "MIN_LENGTH", 0)
    rng = np.random.default_rng(0)
    arrays = [awkward(rng, shape, dtype) for shape in [(300,), (40, 3), (1,), (0, 2)]]

    def compiled(rewrites):
        both = lambda xs: [(xnp.sort(x, 0), xnp.argsort(x, 0)) for x in xs]
        with xf.enable_x64(np.dtype(dtype).itemsize == 8), override(rewrites=rewrites):
            return xf.jit(both, compiler_options={"xla_backend_optimization_level": 0})(arrays)

    for x, fast, plain in zip(arrays, compiled(True), compiled(False)):
        order = np.argsort(x.astype(np.float32) if x.itemsize == 2 else x, 0, kind="stable")
        for values, positions in (fast, plain):
            np.testing.assert_array_equal(positions, order)
            want = np.take_along_axis(x, order, 0)
            if x.itemsize == 2:  # XLA does not keep the bits of a bfloat16 NaN.
                assert_close(values, want, signed_zeros=True)
            else:
                assert values.tobytes() == want.tobytes()


@pytest.mark.cpu
def test_only_large_sorts_are_rewritten():
    lowered = lambda n: xf.jit(xnp.argsort).lower(np.zeros(n, np.float32)).as_text()
    assert "xi64>" not in lowered(2)
    assert "xi64>" in lowered(100_000)


def test_descending_keeps_ties_in_order_and_nan_first():
    assert xnp.argsort(np.float32([1, np.nan, 1, 2]), descending=True).tolist() == [1, 3, 0, 2]


def test_top_k_uses_the_total_order_on_both_routes():
    x = np.float32([0, -np.nan, -0.0, np.nan, 0, 1])
    for top_k in (lax.top_k, xf.jit(lax.top_k, static_argnums=1)):
        assert top_k(x, 6)[1].tolist() == [3, 5, 0, 4, 2, 1]


def test_partition():
    x = np.array([6, 8, 4, 3, 1, 9, 7, 5, 2, 8])
    assert xnp.partition(x, 4).tolist() == [1, 2, 3, 4, 5, 9, 8, 8, 7, 6]
    assert xnp.argpartition(x, -6).tolist() == [4, 8, 3, 2, 7, 5, 1, 9, 6, 0]
    assert xnp.argpartition(x, -1).tolist() == np.argsort(x, kind="stable").tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lax.sort([x, x[1:]]), "one shape"),
        (lambda x: lax.sort([x], num_keys=2), "num_keys"),
        (lambda x: lax.top_k(x, 4), "k <= size"),
        (lambda x: xnp.partition(x, 3), "out of bounds"),
        (lambda x: xnp.sort(x, order="a"), "order"),
        (lambda x: xnp.argsort(x, dtype=float), "cannot hold"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(xnp.arange(3))
