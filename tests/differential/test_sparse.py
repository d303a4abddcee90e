"""Sparse arrays have JAX's layouts, entries and values, and `odeint` its results."""

import jax
import numpy as np
import pytest
from differential.twins import lookup
from support.checks import assert_close

import xlafront

T = np.float32(np.arange(24).reshape(2, 3, 4) % 5 * (np.arange(24).reshape(2, 3, 4) % 3 == 0))
M, V = T[1], np.float32([1, -2, 3, 5])

# Every array of the result is the same.
SAME_ARRAYS = [
    "[s.BCOO.fromdense(T, n_batch=b, n_dense=d) for b, d in [(0, 0), (1, 0), (1, 1), (0, 2)]]",
    "s.BCOO.fromdense(M, nse=7), s.BCOO.fromdense(M, nse=1, index_dtype='int8'), x.T, abs(x), -x",
    "s.BCSR.fromdense(T, n_batch=1), s.BCSR.from_bcoo(x.T), s.BCSR.fromdense(M, nse=6).to_bcoo()",
    "[kind.fromdense(M, nse=6) for kind in (s.COO, s.CSR, s.CSC)]",
    "(x + x.T.T).sum_duplicates(), s.bcoo_sum_duplicates(x.sum(0), 6), x.T.sort_indices()",
    "s.bcoo_extract(x, M + 1), s.bcoo_multiply_dense(x, M), x.sum(1), x.sum(), x.astype(int)",
    "s.random_bcoo(jax.random.key(0), (2, 4, 5, 2), dtype='float32', n_batch=1, n_dense=1)",
    "s.eye(3, 4, 1), s.eye(3, sparse_format='csr'), s.empty((2, 3), nse=2), s.eye(3, n_batch=1)",
    "s.grad(lambda x: (x @ V).sum())(x), s.value_and_grad(lambda v, x: (x @ v)[0], (0, 1))(V, x)",
    "jax.vmap(lambda m: s.BCOO.fromdense(m, nse=4))(T), jax.vmap(lambda m: m @ V)(y)",
]
# The kinds of axes and the values are the same. We may store fewer entries, or in another order.
SAME_LAYOUT = [
    "x @ x.T, x * x.T.T, x - x, y @ x.T, V @ x.T",
    "x[1], x[:, 1:], x[::-1], y[1], y[:, 1], y[np.array([1, 1, 0])], x[None], x.reshape(2, 6)",
    "s.bcoo_concatenate([y, y], dimension=0), s.bcoo_concatenate([y, y], dimension=2), y.sum(0)",
    "s.bcoo_broadcast_in_dim(x, shape=(2, 3, 4), broadcast_dimensions=(1, 2))",
    "y.update_layout(n_batch=0), s.jacrev(lambda x: x @ V)(x), s.jacfwd(lambda x: x @ V)(x)",
    "s.linalg.spsolve(V, np.int32([0, 1, 1, 2]), np.int32([0, 2, 3, 4]), V[:3])",
    "ode.odeint(lambda y, t, a: a * jax.numpy.sin(y + t), V, np.float32([0, 0.3, 2]), 0.5)",
]


def evaluate(library, call):
    s, ode = lookup(library, "experimental.sparse"), lookup(library, "experimental.ode")
    scope = {"jax": library, "s": s, "ode": ode, "np": np}
    scope |= {name: library.numpy.asarray(a) for name, a in {"T": T, "M": M, "V": V}.items()}
    scope |= {"x": s.BCOO.fromdense(M), "y": s.BCOO.fromdense(T, n_batch=1)}
    results = library.tree.leaves(eval(call, scope), lambda x: isinstance(x, s.JAXSparse))
    return results, [np.asarray(s.todense(x)) for x in results]


def kinds(results):
    layout = lambda x: [getattr(x, name, None) for name in ("n_batch", "n_dense", "shape", "dtype")]
    return [(hasattr(x, "nse") and type(x).__name__, *layout(x)) for x in results]


@pytest.mark.parametrize("call", SAME_ARRAYS + SAME_LAYOUT)
def test_call(call):
    (ours, our_values), (theirs, their_values) = evaluate(xlafront, call), evaluate(jax, call)
    assert kinds(ours) == kinds(theirs)
    assert_close(our_values, their_values)
    if call in SAME_ARRAYS:
        arrays = lambda library, results: list(map(np.asarray, library.tree.leaves(results)))
        got, want = arrays(xlafront, ours), arrays(jax, theirs)
        assert [x.dtype for x in got] == [x.dtype for x in want]
        assert_close(got, want)
