"""Functions whose result's shape depends on values, and functions that make indices."""

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp

rng = np.random.default_rng(0)
A, B = rng.integers(0, 12, (3, 4)), rng.integers(5, 16, 9)
WITH_NAN = np.float32([2, np.nan, -0.0, 0, np.nan, np.inf, 2])
ROWS = rng.integers(0, 2, (9, 2, 1))
EMPTY = np.zeros(0, np.int32)
ALL_RESULTS = {"return_index": True, "return_inverse": True, "return_counts": True}

CALLS = [
    *[("unique", [x], ALL_RESULTS) for x in (A, WITH_NAN, EMPTY, A > 5, np.array(3), A * 1j)],
    *[("unique", [ROWS], ALL_RESULTS | {"axis": axis}) for axis in (0, 1, -1)],
    ("unique", [np.zeros((3, 0))], {"axis": 0}),
    ("unique", [WITH_NAN], {"equal_nan": False}),
    ("unique_all", [WITH_NAN], {}),
    ("unique_counts", [A], {}),
    ("unique_inverse", [A], {}),
    *[
        (name, pair, {})
        for name in ("union1d", "intersect1d", "setdiff1d", "setxor1d", "isin")
        for pair in ([A, B], [A, EMPTY], [EMPTY, B], [WITH_NAN, WITH_NAN[:3]])
    ],
    ("intersect1d", [A, B], {"return_indices": True}),
    ("intersect1d", [A, EMPTY], {"return_indices": True}),
    ("setdiff1d", [np.array([5, 1, 7]), B], {"assume_unique": True}),
    ("isin", [A, B], {"invert": True}),
    *[(name, [x], {}) for name in ("nonzero", "flatnonzero", "argwhere") for x in (A > 5, EMPTY)],
    ("argwhere", [np.array(1)], {}),
    ("compress", [np.array([0, 2, 1]), A], {"axis": 1}),
    ("extract", [A % 2, A], {}),
    ("bincount", [B], {"minlength": 20}),
    ("bincount", [B, B / 2], {}),
    ("bincount", [EMPTY], {}),
    *[
        ("delete", [A, obj, 1], {})
        for obj in (0, -2, np.s_[::2], np.s_[:], [3, 0, 3], A[0] > 5, [])
    ],
    *[("insert", [A, obj, 7, 1], {}) for obj in (0, -1, 4, np.s_[::2], [3, 0, 3], [])],
    ("insert", [A, 1, np.array([1, 2, 3]), 1], {}),
    ("insert", [A, 5, B], {}),
    *[("trim_zeros", [np.array([0, 1, 0, 2, 0, 0]), trim], {}) for trim in ("f", "b", "fb")],
    *[("trim_zeros", [np.zeros(3), trim], {}) for trim in ("f", "b")],
    *[
        ("digitize", [A, np.array(bins), right], {})
        for bins in ([2, 5, 5, 9], [9, 5, 2], [5, 5], [5])
        for right in (False, True)
    ],
    ("searchsorted", [B, A], {"sorter": np.argsort(B)}),
    ("sort_complex", [np.complex64([1 + 2j, 1 - 1j, 0])], {}),
    ("nanargmax", [np.float32([[np.nan, 1, 3], [2, np.nan, 0]]), 1], {}),
    ("nanargmin", [WITH_NAN], {}),
    ("unravel_index", [A, (2, 3, 2)], {}),
    ("unravel_index", [np.uint8([200]), (2, 300)], {}),
    *[
        ("ravel_multi_index", [(A - 3, A[0]), (5, 7)], {"mode": mode, "order": order})
        for mode in ("wrap", "clip")
        for order in "CF"
    ],
    ("ravel_multi_index", [(np.uint32([2**31 + 2, 2**32 - 1]),), (7,)], {"mode": "wrap"}),
    ("ravel_multi_index", [A, (12, 12, 12)], {}),
    ("choose", [A % 3, A], {}),
    ("diag_indices", [3, 3], {}),
    ("diag_indices_from", [np.eye(2)], {}),
    ("tril_indices", [3, -1, 4], {}),
    ("triu_indices_from", [A, 1], {}),
]


@pytest.mark.parametrize(("name", "args", "options"), CALLS, ids=[call[0] for call in CALLS])
def test_as_numpy(name, args, options):
    as_tuple = lambda result: tuple(result) if isinstance(result, tuple) else result
    got, want = (as_tuple(getattr(module, name)(*args, **options)) for module in (xnp, np))
    assert_close(got, want)


def test_a_size_cuts_or_pads_under_jit():
    def results(x, y):
        return [
            xnp.unique(x, True, True, True, size=5),
            xnp.unique(x, return_counts=True, size=2),
            xnp.unique(x.reshape(2, 2) % 2, axis=0, size=3, fill_value=xnp.array([8, 9])),
            xnp.intersect1d(x, y, return_indices=True, size=3),
            xnp.intersect1d(x, y + 10, size=2),
            xnp.setdiff1d(x, y, size=2),
            xnp.setxor1d(x, y, size=3),
            xnp.union1d(x, y, size=5, fill_value=-1),
            xnp.argwhere(x.reshape(2, 2) > 2, size=3),
            xnp.mask_indices(2, xnp.triu, size=3),
            xnp.delete(x, y[:2] - 1, assume_unique_indices=True),
        ]

    want = [
        ([1, 2, 3, 1, 1], [1, 3, 0, 1, 1], [2, 0, 2, 1], [1, 1, 2, 0, 0]),
        ([1, 2], [1, 1]),
        ([[1, 0], [1, 1], [8, 9]],),
        ([2, 3, 2], [3, 0, 4], [1, 0, 3]),
        ([0, 0],),
        ([1, 0],),
        ([1, 7, 1],),
        ([1, 2, 3, 7, -1],),
        ([[0, 0], [1, 0], [0, 0]],),
        ([0, 0, 1], [0, 1, 1]),
        ([3, 2],),
    ]
    for run in (results, xf.jit(results)):
        got = run(xnp.array([3, 1, 3, 2]), xnp.array([3, 2, 7]))
        assert_close(got, [list(map(np.array, group)) for group in want])


@pytest.mark.parametrize("name", ["unique", "nonzero", "argwhere", "union1d", "setdiff1d"])
def test_without_a_size_tracing_names_the_remedy(name):
    call = lambda x: getattr(xnp, name)(*[x] * (1 + name.endswith("1d")))
    with pytest.raises(xf.errors.ConcretizationTypeError, match="size="):
        xf.jit(call)(B)


def test_unique_passes_gradients_to_first_occurrences():
    assert_close(xf.grad(lambda x: xnp.unique(x).sum())(np.float32([2, 1, 2])), np.array([1, 1, 0]))


def test_nanargmax_tells_nan_from_infinity():
    x = np.float32([[np.nan, -np.inf], [np.nan, np.nan]])
    assert xnp.nanargmax(x, 1).tolist() == [1, -1]


def test_segments_default_to_the_largest_id():
    got = xf.ops.segment_max(np.float32([1, 2, 3]), np.array([0, -1, 2]))
    assert got.tolist() == [1, -np.inf, 3]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xnp.put(A, 0, 1), ValueError, "inplace=False"),
        (lambda: xnp.take(A, 12, mode="raise"), IndexError, "out of bounds"),
        (lambda: xnp.choose(A, [1, 2]), ValueError, "invalid entry"),
        (lambda: xnp.insert(B, 10, 1), IndexError, "out of bounds"),
        (lambda: xnp.delete(B, 9), IndexError, "out of bounds"),
        (lambda: xnp.compress(np.ones(10), B), ValueError, "out of bounds"),
        (lambda: xnp.nonzero(1), ValueError, "0d"),
        (lambda: xnp.unique(B, size=-1), ValueError, "negative"),
        (lambda: xnp.argmax(EMPTY), ValueError, "empty"),
        (lambda: xnp.searchsorted(A, 1), ValueError, "1-dimensional"),
        (lambda: xnp.bincount(WITH_NAN), TypeError, "integers"),
        (lambda: xnp.ravel_multi_index((0, 0), (2**20, 2**20)), ValueError, "cannot hold"),
        (lambda: xf.jit(xf.ops.segment_sum)(B, B), TypeError, "num_segments"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
