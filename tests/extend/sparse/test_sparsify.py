"""A function of sparse arrays gives what it gives for the dense ones, whatever their layout."""

import itertools
import os

import numpy as np
import pytest
from support.checks import assert_close
from support.sparse_arrays import dense, layouts, untidy

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.experimental import sparse

SHAPE = (2, 3, 4)
W = np.arange(24, dtype=np.float32).reshape(SHAPE) - 7.5
ROWS = np.array([1, 0, 1])
WINDOWS = lax.GatherDimensionNumbers((0, 2), (1,), (2, 1))
IS_WIDE = int(os.environ.get("STRESS_SCALE", "1")) > 1

SPARSE_RESULTS = {
    "transposes": lambda x, y: [x.transpose(p) for p in itertools.permutations(range(3))],
    "reshapes": lambda x, y: [x.reshape(s) for s in [(24,), (6, 4), (4, 6), (1, 2, 1, 3, 2, 2)]],
    "broadcasts": lambda x, y: [
        xnp.broadcast_to(x[:, :1], (2, 2, 3, 4)),
        lax.broadcast_in_dim(x, (2, 2, 3, 2, 4, 2), (0, 2, 4)),
    ],
    "slices": lambda x, y: [x[1], x[:, 1:, ::3], x[::-1, 2, ::-2], x[1, 2, 3], x[:0], x[..., 4:]],
    "windows": lambda x, y: lax.dynamic_slice(x, (xnp.array(5), 1, xnp.array(1)), (1, 2, 2)),
    "gathers": lambda x, y: [x[ROWS], x[:, ROWS], x[ROWS, :, ROWS], x[ROWS[:, None], ROWS]],
    "other gathers": lambda x, y: [
        lax.gather(x, np.array([[1, 2], [7, 0], [0, 1]]), WINDOWS, (1, 1, 3)),
        x.at[:, np.array([0, 3])].get(mode="fill", fill_value=0),
        xnp.take_along_axis(x, np.int32(abs(W) % 4), 2, mode="clip"),
    ],
    "sums": lambda x, y: [x.sum(axis) for axis in (0, 1, 2, (0, 2))] + [x.mean(1, keepdims=True)],
    "joins": lambda x, y: [xnp.concatenate([x, y, x], d) for d in range(3)] + [xnp.stack([x, y])],
    "splits": lambda x, y: xnp.split(x, [1], 2),
    "unary": lambda x, y: [-x, abs(x), xnp.sin(x), x**2, x > 1, xf.nn.relu(x), (x / 4).astype(int)],
    "with dense": lambda x, y: [
        2 * x,
        x * W,
        x * W[0, :, :1],
        x / W,
        x[0] * W,
        xnp.where(W > 0, x, 0),
    ],
    "with sparse": lambda x, y: [x + y, x - y, x + x, x * x, x * y, x[:, :1] * y[0], x - y[0]],
    "on the union": lambda x, y: [xnp.maximum(x, y), x != y, xnp.where(x > y, x, y)],
    "sparse products": lambda x, y: [
        xnp.einsum(spec, x, y) for spec in ("abc,adc->abd", "abc,dbe->acde", "abc,abc->c")
    ],
    "convolutions": lambda x, y: [
        lax.conv_general_dilated(x, y[..., :2], (2,), [(1, 2)], (2,), (3,)),
        lax.conv_general_dilated(W, y, (1,), "SAME", dimension_numbers=("NCH", "OIH", "HNC")),
    ],
    "branches": lambda x, y: [lax.cond(p, lambda: x + y, lambda: 2 * x) for p in W[0, 0, :2] < -7],
    "loops": lambda x, y: [
        lax.fori_loop(0, 2, lambda i, c: xnp.tanh(c) * i, x),
        *lax.while_loop(lambda c: abs(c[0]).sum() > 1, lambda c: (c[0] / 4, c[0]), (x, y)),
        lax.scan(lambda c, w: (c, x * w), 0, W[0, 0])[1],
    ],
    "calls": lambda x, y: [xf.jit(xnp.sin)(x), xf.checkpoint(xnp.tanh)(y)],
}
DENSE_RESULTS = {
    "products": lambda x, y: [
        xnp.einsum(spec, x, W)
        for spec in ("abc,dec->abde", "abc,abd->acd", "abc,ade->bcde", "abc,dbc->bad", "abc,abc->")
    ],
    "other products": lambda x, y: [W[0].T @ x, x @ W[0, 0], xnp.tensordot(x, W[0, 0], 0)],
    "beside dense": lambda x, y: [x + W, xnp.maximum(W, x), x.sum(), xnp.cos(sparse.todense(x))],
    "dense carry": lambda x, y: lax.fori_loop(0, 2, lambda i, c: c + W, x),
}
CASES = SPARSE_RESULTS | DENSE_RESULTS
LAYOUTS = layouts(3)


def cases():
    """Each function in the plain layout and in one other; with `STRESS_SCALE`, in all."""
    for i, name in enumerate(CASES):
        chosen = LAYOUTS if IS_WIDE else [LAYOUTS[0], LAYOUTS[1 + 4 * i % 9]]
        yield from (pytest.param(name, x, id=f"{name}-{x[0]}-{x[1]}") for x in chosen)


def operands(layout):
    position = LAYOUTS.index(layout)
    other = layout if position % 2 else LAYOUTS[3 * position % 10]
    return zip(untidy(SHAPE, *layout, seed=position // 2), untidy(SHAPE, *other, seed=20))


@pytest.mark.parametrize("name, layout", list(cases()))
def test_values(name, layout):
    mats, values = operands(layout)
    results = sparse.sparsify(CASES[name])(*mats)
    for result in xf.tree.leaves(results, lambda x: isinstance(x, sparse.BCOO)):
        assert isinstance(result, sparse.BCOO if name in SPARSE_RESULTS else xf.Array)
    assert_close(dense(results), CASES[name](*map(xnp.asarray, values)))


@pytest.mark.parametrize("name", CASES if IS_WIDE else ["sparse products", "products", "gathers"])
def test_gradients_with_traced_indices(name):
    (x, y), (x_value, y_value) = operands((1, 0) if len(name) % 2 else (0, 0))
    total = lambda results: sum(xnp.sin(1.0 * r).sum() for r in xf.tree.leaves(results))
    loss = lambda x, y: total(dense(sparse.sparsify(CASES[name])(x, y)))
    value, slope = xf.jit(sparse.value_and_grad(loss))(x, y)
    want, want_slope = xf.value_and_grad(lambda x: total(CASES[name](x, y_value)))(x_value)
    assert_close(value, want, scale=10)
    want_data = sparse.bcoo_extract(x, want_slope, assume_unique=True).data
    assert_close(slope.data, want_data, scale=10)


def test_scan_over_a_batch_axis():
    x, value = untidy(SHAPE, 1)
    f = lambda x: lax.scan(lambda c, row: (c + row @ W[0, 0], 2 * row), xnp.zeros(3), x)
    assert_close(dense(sparse.sparsify(f)(x)), f(value))


def test_a_custom_rule_is_kept():
    f = xf.custom_jvp(lambda x: abs(x))
    f.defjvps(lambda t, out, x: 5 * t)
    x, _ = untidy((3, 4))
    slope = sparse.grad(lambda x: sparse.sparsify(lambda x: (f(x) * W[0]).sum())(x))(x)
    assert_close(slope.data, sparse.bcoo_extract(x, 5 * W[0], assume_unique=True).data)


def test_use_tracer_lets_python_branch_on_dense_values():
    x, value = untidy((3, 4))
    f = lambda x, v: x @ v if v.sum() < 0 else v
    assert_close(sparse.sparsify(f, use_tracer=True)(x, xnp.asarray(W[0, 0])), value @ W[0, 0])


@pytest.mark.parametrize(
    "f, message",
    [
        (xnp.cos, "cos of a sparse array.*would have a dense result"),
        (lambda x: x + 1, "would have a dense result"),
        (lambda x: x + W[0, 0], "would have a dense result"),
        (xnp.sort, "no rule for sort"),
        (lambda x: x.at[ROWS].get(mode="fill"), "fill only with zeros"),
        (lambda x: lax.fori_loop(0, 3, lambda i, c: c + x, x), "gains entries at every step"),
    ],
)
def test_what_cannot_stay_sparse_is_refused(f, message):
    with pytest.raises(NotImplementedError, match=message):
        sparse.sparsify(f)(untidy((3, 4))[0])


def test_strict_options_judge_only_the_users_code():
    x, value = untidy(SHAPE, 1, 1)
    with xf.numpy_rank_promotion("raise"), xf.numpy_dtype_promotion("strict"):
        got = [(x * W).sum(1), x.sum_duplicates(), x @ W[0, 0], sparse.BCOO.fromdense(W)]
        assert_close(dense(got), [(value * W).sum(1), value, value @ W[0, 0], W])
        with pytest.raises(ValueError, match="rank"):
            x * W[0]
