"""Traced masks and slices under `jit`, against the same expression on NumPy."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp

X = np.float32([3, -1, 4, -1, 5, -9, 2])
A = np.float32(np.arange(49).reshape(7, 7) % 11 - 4)

READS = [
    "x[x > n].sum()", "x[x < n].prod()", "np.mean(x[x < n])", "x[x < n].var(ddof=1)",
    "np.std(a[a > n])", "x[x < n].min()", "np.max(x[x < n])", "x[x < n].argmax()",
    "np.argmin(x[x > n - 9])", "(x[x > n] > 4).any()", "np.all(x[x > n] > 3)", "x[x > n].size",
    "np.count_nonzero(x[:n] > 0)", "(np.log(x[x > 0]) * a[0][x > 0] + n).sum()",
    "np.where(x[:n] > 0, x[:n], 7).sum()", "(2 - np.exp(-abs(x[n:]))).sum()",
    "x[:n].sum()", "x[n:-1].sum()", "x[-n:].sum()", "x[n::2].sum()", "x[n::-1].sum()",
    "x[: n - 9 : -2].sum()", "x[:: abs(n) + 1].sum()", "x[n : n + 3].sum()",
    "x[n:] @ a[n:]", "np.dot(a[:, : n + 1], x[: 1 + n])", "a[x > n].sum(0)", "a[:, x > n].sum(1)",
    "a[x > n, 2].sum()", "a[n % 7, :n].sum()", "a[n:, :n].T.sum()", "(a[x > n] * x).sum(0)",
    "(a[:n] - x[:n, None]).sum(0)", "np.outer(x[n:], x[:n]).sum()", "x[x < n][-1]",
    "x[x < n][::-1][0]", "x[x < n].astype(int).clip(0, 3).sum()", "a[x < n].argmax(0)",
]  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("text", READS)
def test_reads(text):
    on = lambda library: eval(f"lambda x, a, n: {text}", {"np": library})
    ns = np.int32([0, 2, 6, 9, -2])
    got = xf.jit(xf.vmap(on(xnp), (None, None, 0)))(X, A, ns)
    assert_close(got, np.stack([on(np)(X, A, int(n)) for n in ns]).astype(got.dtype))


@pytest.mark.parametrize(
    "index", ["a > n", "a[0] > n", ":, a[0] > n", ":n", "n:, n::-1", "1, n : n + 2", "n::3"]
)
def test_writes(index):
    key = eval(f"lambda a, n: np.s_[{index}]")

    def f(a, n):
        at = a.at[key(a, n)]
        return at.set(0), at.add(a[key(a, n)] ** 2), at.divide(2), at.max(1)

    for n in 0, 3, 6:
        want = [A.copy() for _ in range(4)]
        part = A[key(A, n)]
        for x, new in zip(want, [0, part + part**2, part / 2, np.maximum(part, 1)]):
            x[key(A, n)] = new
        assert_close(xf.jit(f)(A, n), tuple(want))


def test_a_window_is_an_array():
    f = lambda x, i: xnp.cumsum(x[2 * i : 2 * (i + 1) + 1]) * x[i - 1 : i + 2] + x[:3]
    want = np.cumsum(X[2:5]) * X[:3] + X[:3]
    assert_close([xf.jit(f)(X, 1), xf.vmap(f)(X[None], np.int32([1]))[0]], [want, want])
    assert_close(xf.jit(lambda x, i: x.at[i : i + 2].set(x[:2]))(X, 5), np.r_[X[:5], X[:2]])
    with pytest.raises(ValueError, match="has 1 elements, but is used where 2 are needed"):
        xf.jit(lambda x, i: x[i : i + 2])(X, 6)


def test_what_is_not_selected_has_no_slope():
    f = lambda w, x: (w * xnp.log(x)[x > 0]).mean()
    for gradient in xf.grad(f, (0, 1)), xf.jit(xf.grad(f, (0, 1))), xf.jit(xf.jacfwd(f, (0, 1))):
        assert_close(gradient(2.0, np.float32([1, 0, -1])), (0.0, np.float32([2, 0, 0])))
    padded = np.float32([[1, 2], [np.nan, 0]])
    loss = lambda w: (padded @ w)[np.array([True, False])].sum()
    assert_close(xf.grad(loss)(X[:2]), padded[0])


@pytest.mark.parametrize(
    "text",
    [
        "x[x > 0]", "x[x > 0] + x[x < 0]", "x[x > 0] + x", "np.cumsum(x[x > 0]).sum()",
        "np.flip(x[x > 0]).sum()", "len(x[x > 0])", "np.sort(x[x > 0])[0]", "x[x > 0].reshape(-1)",
        "x.at[x > 0].set(x[:3])", "x.at[:3].set(x[x > 0])", "np.stack([x, x])[x[:2] > 0, [0]]",
    ],
)  # fmt: skip
def test_other_uses_need_a_size(text):
    with pytest.raises(xf.errors.NonConcreteBooleanIndexError, match="size="):
        xf.jit(eval(f"lambda x: {text}", {"np": xnp}))(X)


def test_an_empty_selection_has_no_maximum():
    with pytest.raises(ValueError, match="max of an empty selection"):
        xf.jit(lambda x: x[x > 9].max())(X)
