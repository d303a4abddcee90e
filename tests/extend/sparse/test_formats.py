"""Making and converting sparse arrays, and taking them through transformations."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from support.checks import assert_close, check_derivatives
from support.sparse_arrays import dense, layouts, untidy

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.experimental import sparse

FORMATS = [sparse.BCOO, sparse.BCSR, sparse.COO, sparse.CSR, sparse.CSC]
M = np.float32([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 4, 0]])
V = np.float32([1, -2, 3, 5])
MATMUL = (((1,), (0,)), ((), ()))


@pytest.mark.parametrize("n_batch, n_dense", layouts(3))
def test_conversions_keep_the_value(n_batch, n_dense):
    x, value = untidy((2, 3, 4), n_batch, n_dense, seed=n_dense)
    layout = {"n_batch": n_batch, "n_dense": n_dense}
    turned = x.update_layout(n_batch=n_dense, n_dense=n_batch, on_inefficient=None)
    assert (turned.n_batch, turned.n_dense) == (n_dense, n_batch)
    same = [x, x.sort_indices(), x.sum_duplicates(), x.sum_duplicates(9), turned]
    same += [sparse.BCOO.fromdense(value, **layout), sparse.BCOO.fromdense(value, nse=30, **layout)]
    same.append(sparse.bcoo_extract(x, value))
    if x.n_sparse == 2:
        rows = sparse.BCSR.from_bcoo(x)
        same += [
            rows,
            rows.to_bcoo(),
            rows.sum_duplicates(),
            sparse.BCSR.fromdense(value, **layout),
        ]
    assert_close(dense(same), [value] * len(same))


def test_entries_are_in_row_major_order_with_padding_last():
    x = sparse.BCOO(
        ([4.0, 9, 1, 0, 1, 3], [[2, 2], [0, 7], [0, 3], [1, 1], [-3, 3], [2, 0]]), shape=(3, 4)
    )
    tidy = x.sum_duplicates(4)
    assert tidy.indices.tolist() == [[0, 3], [2, 0], [2, 2], [3, 4]]
    assert tidy.data.tolist() == [2, 3, 4, 0]
    assert (x.sum_duplicates().nse, sparse.bcoo_sum_duplicates(x).nse) == (3, 4)
    assert sparse.BCSR.from_bcoo(tidy).indptr.tolist() == [0, 1, 1, 3]
    assert repr(tidy[None]) == "BCOO(float32[1, 3, 4], nse=4, n_batch=1)"


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format(kind):
    x = kind.fromdense(M, nse=6)
    through_scipy = kind.from_scipy_sparse(scipy.sparse.lil_array(M))
    assert_close(dense([x, x.T, through_scipy, pickle.loads(pickle.dumps(x))]), [M, M.T, M, M])
    assert_close(x.to_scipy_sparse().toarray(), M)
    assert type(2 * x) is kind
    got = [x @ V, V[:3] @ x, x @ M.T, x @ x.T, x - 3 * x, x[2]]
    assert_close(dense(got), [M @ V, V[:3] @ M, M @ M.T, M @ M.T, -2 * M, M[2]])
    slope = sparse.grad(lambda x: (x @ V).sum())(through_scipy)
    assert type(slope) is kind
    assert_close(slope.todense(), np.where(M != 0, V, 0))


def test_the_functions_of_plain_matrices():
    coo, csr = sparse.coo_fromdense(M), sparse.csr_fromdense(M)
    got = [
        sparse.coo_todense(coo),
        sparse.coo_matvec(coo, V),
        sparse.coo_matmat(coo, M, transpose=True),
    ]
    got += [
        sparse.csr_todense(csr),
        sparse.csr_matvec(csr, V),
        sparse.csr_matmat(csr, M, transpose=True),
    ]
    assert_close(got, [M, M @ V, M.T @ M] * 2)
    assert_close(sparse.bcsr_extract(csr.indices, csr.indptr, 2 * M), 2 * csr.data)


def test_the_functions_of_bcoo():
    x, value = untidy((3, 1, 4), 1)
    rows = sparse.bcsr_fromdense(M)
    pairs = [
        (sparse.bcoo_squeeze(x, dimensions=[1]), value[:, 0]),
        (sparse.bcoo_reduce_sum(x, axes=(0, 1, 2)), value.sum()),
        (sparse.bcoo_transpose(x, permutation=(2, 0, 1)), value.transpose(2, 0, 1)),
        (sparse.bcoo_reshape(x, new_sizes=(12,), dimensions=(2, 1, 0)), value.T.ravel()),
        (sparse.bcoo_rev(x, [2]), value[..., ::-1]),
        (sparse.bcoo_slice(x, start_indices=(1, 0, 1), limit_indices=(3, 1, 3)), value[1:, :, 1:3]),
        (sparse.bcoo_dynamic_slice(x, (1, 0, 1), (2, 1, 2)), value[1:, :, 1:3]),
        (sparse.bcoo_concatenate([x, x], dimension=1), value.repeat(2, 1)),
        (sparse.bcoo_multiply_sparse(x, x), value**2),
        (sparse.BCOO((sparse.bcoo_multiply_dense(x, V), x.indices), shape=x.shape), value * V),
        (sparse.bcsr_dot_general(rows, V, dimension_numbers=MATMUL), M @ V),
        (sparse.bcsr_concatenate([rows, rows], dimension=1), np.hstack([M, M])),
        (sparse.bcsr_broadcast_in_dim(rows, shape=(2, 3, 4), broadcast_dimensions=(1, 2)), [M, M]),
        (sparse.BCOO.from_scipy_sparse(scipy.sparse.csr_array(M), n_batch=1), M),
    ]
    for got, want in pairs:
        assert_close(dense(got), np.asarray(want))


@pytest.mark.parametrize("layout", [(0, 0), (1, 0), (1, 1), (0, 2)])
def test_a_sampled_product(layout):
    pattern, _ = untidy((2, 3, 4), *layout)
    a, b = np.float32(np.arange(30).reshape(2, 3, 5)), np.float32(np.arange(40).reshape(5, 2, 4))
    numbers = (((2,), (0,)), ((0,), (1,)))
    got = sparse.bcoo_dot_general_sampled(a, b, pattern.indices, dimension_numbers=numbers)
    whole = np.einsum("bik,kbj->bij", a, b)
    assert_close(got, sparse.bcoo_extract(pattern, whole, assume_unique=True).data)


@pytest.mark.parametrize("name", ["bcoo", "bcsr", "coo", "csr", "csc"])
def test_creation(name):
    got = [sparse.eye(3, 4, k, sparse_format=name) for k in (-1, 2, 5)]
    assert_close(dense(got), [np.eye(3, 4, k) for k in (-1, 2, 5)])
    assert_close(sparse.empty((2, 3), sparse_format=name) @ V[:3], np.zeros(2))


def test_creation_with_layouts():
    for n_batch, n_dense in layouts(2):
        assert_close(
            sparse.eye(4, 3, -2, n_batch=n_batch, n_dense=n_dense).todense(), np.eye(4, 3, -2)
        )
    x = sparse.random_bcoo(xf.random.key(0), (2, 5, 6), nse=0.5, n_batch=1, sorted_indices=True)
    assert (x.todense() != 0).sum((1, 2)).tolist() == [15, 15]
    assert (np.diff(x.indices @ np.array([6, 1])) > 0).all()


@pytest.mark.parametrize("kind", [sparse.BCOO, sparse.BCSR])
def test_vmap_maps_batch_axes(kind):
    stack = np.stack([M, 2 * M[::-1]])
    x = xf.vmap(lambda m: kind.fromdense(m, nse=4))(stack)
    assert (x.shape, x.n_batch) == (stack.shape, 1)
    assert_close(xf.vmap(lambda m: m @ V)(x), stack @ V)
    scaled = xf.vmap(lambda s, m: s * m, (0, None), 1)(V, x)
    assert_close(scaled.todense(), np.einsum("s,bij->bsij", V, stack))
    with pytest.raises(ValueError, match="Only the batch axes"):
        xf.vmap(lambda m: m, 1)(x)
    with pytest.raises(ValueError, match="becomes a batch axis"):
        xf.vmap(lambda m: m, 0, 1)(x)


@pytest.mark.parametrize("transformation", [sparse.jacfwd, sparse.jacrev])
def test_jacobians_have_the_pattern_of_their_argument(transformation):
    f = lambda args, v: ({"y": args["m"] @ v}, "aux")
    found, aux = transformation(f, (0, 1), has_aux=True)({"m": sparse.BCOO.fromdense(M)}, V)
    assert aux == "aux"
    assert_close(dense(found), [np.einsum("oi,ij->oij", np.eye(3), (M != 0) * V), M])


def test_the_csr_kernel_has_derivatives_and_ignores_bad_indices():
    indices, indptr = np.int32([1, -1, 2**30, 0, -9, 2]), np.int32([0, 3, 3, 5])
    f = lambda data, x: sparse.BCSR((data, indices, indptr), shape=(3, 4)) @ x
    data, expected = np.float32([1, 2, 7, 3, 7, 7]), np.float32([8, 0, 3])
    for scales, has_kernel in (np.float32([1, 2]), True), (np.float32(1), False):
        x = np.multiply.outer(V, scales)
        assert ("cpu_csr_sparse_dense" in xf.jit(f).lower(data, x).as_text()) == has_kernel
        assert_close(f(data, x), np.multiply.outer(expected, scales))
    with xf.enable_x64():
        check_derivatives(f, [np.arange(6.0), np.float64(M.T)], order=1)


def test_the_gradient_of_a_large_product_keeps_no_slice_for_each_entry():
    rng, nse, width = np.random.default_rng(0), 20_001, 64
    indices, x = rng.integers(0, 50, (nse, 2)), np.float32(rng.integers(0, 3, (50, width)))
    matrix = sparse.BCOO((np.ones(nse, np.float32), indices), shape=(50, 50))
    slopes = xf.jit(sparse.grad(lambda m, y: (m @ y * x).sum(), (0, 1))).lower(matrix, x).compile()
    assert slopes.memory_analysis().temp_size_in_bytes < nse * width * 4 / 4
    for_matrix, for_x = slopes(matrix, x)
    assert_close([for_matrix.data, for_x], [(x @ x.T)[*indices.T], matrix.todense().T @ x])


def test_memory_follows_the_entries():
    """Both the array and its number of positions are far too large to hold."""
    n, nse = 3_000_000, 1000
    indices = np.random.default_rng(0).integers(0, n, (nse, 2))
    indices[1:, 0] = indices[:-1, 1]  # A path, so each entry but the last meets one other.
    x = sparse.BCOO((np.ones(nse, np.float32), indices), shape=(n, n))
    assert (x @ x).nse == nse - 1
    assert (x * x.T).nse == 0
    assert x[None].T[..., 0].sum() == nse
    wide = xf.ShapeDtypeStruct((n, 8), "float32")
    slope = xf.jit(sparse.grad(lambda x, v: (x @ v).sum())).lower(x, wide).compile()
    assert slope.memory_analysis().temp_size_in_bytes < 2 * n * 8 * 4


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: sparse.BCOO((V, [[0]]), shape=(4,)), ValueError, "one index for each entry"),
        (lambda: sparse.BCOO((V, V[:, None]), shape=(4,)), ValueError, "must be integers"),
        (lambda: sparse.BCSR((V, [0] * 4, [0, 4]), shape=(2, 2)), ValueError, "one more element"),
        (lambda: xf.jit(sparse.BCOO.fromdense)(M), TypeError, "Pass nse"),
        (lambda: sparse.eye(300, index_dtype="uint8"), ValueError, "cannot address"),
        (lambda: sparse.eye(3).update_layout(n_batch=1), sparse.SparseEfficiencyError, "3 times"),
        (lambda: np.asarray(sparse.eye(3)), TypeError, "todense"),
        (lambda: sparse.eye(3) @ xnp.ones(4), TypeError, "shape|size"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
