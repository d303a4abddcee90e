"""16-bit floats accumulate in 32 bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, nn

BF16, F16 = xnp.bfloat16, xnp.float16
COUNT = 1024  # Counting in bfloat16 stops at 256.
ZEROS = np.zeros(COUNT, np.int32)


def slope_at(f, size):
    """How `f(weights)` pulls the cotangent `x` back, at the first weight."""
    return lambda x: xf.vjp(f, x[:size])[1](x)[0][0]


def pool(x, init, combine, padding="VALID"):
    return lax.reduce_window(x, init, combine, (COUNT,), (1,), padding)


COUNTS = {
    "reduce_sum": lambda x: lax.reduce_sum(x, [0]),
    "cumsum": lambda x: x.cumsum()[-1],
    "add": lambda x: xnp.zeros(2, x.dtype).at[ZEROS].add(x)[0],
    "add to a large array": lambda x: xnp.zeros(50_000, x.dtype).at[ZEROS].add(x)[0],
    "segment_sum": lambda x: xf.ops.segment_sum(x, ZEROS, 1)[0],
    "bincount": lambda x: xnp.bincount(ZEROS, x, length=1)[0],
    "pool": lambda x: pool(x, 0.0, lax.add)[0],
    "reduceat": lambda x: xnp.add.reduceat(x, np.int32([0]))[0],
    "polyval": lambda x: xnp.polyval(x, x[0]),
    "scan's slope": slope_at(lambda w: lax.map(lambda one: one * w[0], xnp.ones(COUNT, BF16)), 1),
    "gather's slope": slope_at(lambda w: w[ZEROS], 2),
    "broadcast's slope": slope_at(lambda w: w + xnp.zeros(COUNT, w.dtype), 1),
    "max pool's slope": slope_at(lambda w: pool(w, -np.inf, lax.max, [(COUNT - 1,) * 2]), 1),
}


def test_every_term_counts(maybe_jit):
    count = lambda x: {name: f(x) for name, f in COUNTS.items()}
    for name, total in maybe_jit(count)(xnp.ones(COUNT, BF16)).items():
        assert (total.dtype, float(total)) == (BF16, COUNT), name


def test_a_weight_counts_every_step_and_every_use():
    def repeated(w):
        step = lambda state: (state[0] + 1, state[1] + w.astype("float32"))
        return lax.while_loop(lambda state: state[0] < 300, step, (0, 0.0))[1]

    unrolled = lambda w: sum(w.astype("float32") for _ in range(300))
    for f in repeated, unrolled:
        slope = xf.grad(f)(xnp.ones((), BF16))
        assert (slope.dtype, float(slope)) == (BF16, 300)


def test_a_recurrent_weight_counts_every_step():
    run = lambda w, xs: lax.scan(lambda h, x: (x, h @ w), xs[0], xs)[1].astype("float32").sum()
    slope = xf.jit(xf.grad(run))(xnp.ones((128, 128), BF16), xnp.ones((COUNT, 128), BF16))
    assert slope.dtype == BF16 and (slope == COUNT).all()


def test_layers_that_a_loop_indexes_need_no_wide_gradient():
    run = lambda ws, x: lax.fori_loop(0, 32, lambda i, x: x * ws[i], x).sum()
    assert "f32[32,8]" not in str(
        xf.make_jaxpr(xf.grad(run))(*(xnp.ones(s, BF16) for s in [(32, 8), 8]))
    )


@pytest.mark.parametrize("mode", ["drop", "clip"])
def test_few_updates_are_merged_before_they_meet_a_large_operand(mode):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(-1, 3, (2, 2, 3000)) * 40
    updates = rng.integers(0, 6, (2, 3000, 2)).astype(np.float32)

    def add(table, rows, columns, updates):
        return table.at[rows, :, columns].add(updates, mode=mode)

    table = np.zeros((2, 70, 2, 100), np.float32)
    want = xf.vmap(add)(table, rows, columns, updates)
    got = xf.jit(xf.vmap(add))(table.astype(BF16), rows, columns, updates.astype(BF16))
    assert want.max() > 256
    assert_array_equal(got, want.astype(BF16))


def test_an_embeddings_gradient_needs_no_wide_copy_of_the_table():
    table, tokens = xf.ShapeDtypeStruct((128_000, 4096), BF16), xf.ShapeDtypeStruct((512,), "int32")
    slope = lambda table, tokens, ct: xf.vjp(lambda table: table[tokens], table)[1](ct)
    rows = xf.ShapeDtypeStruct((512, 4096), BF16)
    plan = xf.jit(slope).lower(table, tokens, rows).compile().memory_analysis()
    wide_rows, wide_table = 4 * rows.size, 4 * table.size
    narrow = lambda ct, tokens: xnp.zeros(table.shape, BF16).at[tokens].add(ct, unique_indices=True)
    least = xf.jit(narrow).lower(rows, tokens).compile().memory_analysis().temp_size_in_bytes
    assert plan.temp_size_in_bytes <= least + 3 * wide_rows < least + wide_table


def test_products_round_once(maybe_jit):
    factors = np.full(COUNT, 1 + 2**-10, F16)
    both = lambda x: [lax.reduce_prod(x, [0]), xf.ops.segment_prod(x, ZEROS, 20_000)[0]]
    assert_allclose(np.float64(maybe_jit(both)(factors)), (1 + 2**-10) ** COUNT, 1e-3)


ALONG_A_ROW = {
    "softmax": lambda x: nn.softmax(x)[0],
    "log_softmax": lambda x: nn.log_softmax(x)[0],
    "log_softmax's slope": lambda x: xf.vjp(nn.log_softmax, x)[1](xnp.ones_like(x))[0][0],
    "scipy's log_softmax": lambda x: xf.scipy.special.log_softmax(x)[0],
    "logsumexp": nn.logsumexp,
    "logmeanexp": lambda x: nn.logmeanexp(x - 999),
    "norm": lambda x: xnp.linalg.norm(x / 16),
    "3-norm": lambda x: xnp.linalg.norm(x, 3),
    "standardize": lambda x: nn.standardize(x)[0],
    "std": xnp.std,
    "slope of a tie": lambda x: xf.grad(lambda x: 1000 * x.min())(x)[1],
    "logaddexp.accumulate": lambda x: xnp.logaddexp.accumulate(x - 1000)[-1],
}


def test_rows_as_long_as_a_vocabulary():
    x = xnp.asarray(np.r_[1004, np.full(127_999, 1000)], F16)
    each = lambda x: {name: f(x) for name, f in ALONG_A_ROW.items()}
    want = each(x.astype("float32"))
    want["standardize"] = nn.standardize(x.astype("float32"), algorithm="stable")[0]
    for name, got in xf.jit(each)(x).items():
        assert got.dtype == F16
        assert_allclose(float(got), want[name], 2 * float(xnp.finfo(F16).eps), err_msg=name)
