"""Indexing at its edges: bounds, dtypes, repeated indices and errors."""

import numpy as np
import pytest
from support.checks import assert_close, check_derivatives

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.run import eager

FOUR = np.float32([0, 1, 2, 3])
OUTSIDE = np.array([-5, -1, 4])


def on_both_routes(f, want, *args):
    for run in (f, xf.jit(f)):
        assert_close(run(*map(xnp.asarray, args)), list(map(np.array, want)))


def test_reads_out_of_bounds():
    def reads(x, i):
        return [
            x[i],
            x[i[2]],
            x.at[i].get(mode="fill"),
            x.at[i].get(mode="fill", fill_value=-1, wrap_negative_indices=False),
            x.at[9].get(mode="clip"),
            x.at[2**70].get(mode="fill", fill_value=7),
            xnp.take(x.astype(np.int8), i),
            xnp.take(x, i, mode="clip"),
            xnp.take(x, i, mode="wrap"),
            x[:0].at[i].get(mode="fill", fill_value=5),
            lax.dynamic_slice(x, [i[2]], [2]),
        ]

    nan = np.nan
    want = [[0, 3, 3], 3, [nan, 3, nan], [-1] * 3, 3, 7, [-128, 3, -128], [0, 0, 3], [3, 3, 0]]
    on_both_routes(reads, [*want, [5] * 3, [2, 3]], FOUR, OUTSIDE)


def test_updates_out_of_bounds():
    def updates(x, i):
        return [
            x.at[i].set(9),
            x.at[i].add(10, mode="clip"),
            x.at[i].set(9, wrap_negative_indices=False),
            x.at[i[2]].set(9),
            x.at[i[2]].set(9, mode="clip"),
            x.at[4].add(9),
            x.at[-1].set(9, wrap_negative_indices=False),
        ]

    want = [[0, 1, 2, 9], [10, 1, 2, 23], FOUR, FOUR, [0, 1, 2, 9], FOUR, FOUR]
    on_both_routes(updates, want, FOUR, OUTSIDE)


def test_gradients_of_reads_out_of_bounds():
    assert xf.grad(lambda x: x[xnp.array(7)])(xnp.array(FOUR)).tolist() == [0, 0, 0, 1]
    assert xf.grad(lambda x: x[xnp.array([7])].sum())(xnp.array(FOUR)).tolist() == [0] * 4


def test_narrow_and_unsigned_indices():
    f = lambda x, *indices: [x[i] for i in indices] + [x[i[None]][0] for i in indices]
    indices = np.uint8(200), np.int8(-1), np.uint32(2**32 - 1)
    on_both_routes(f, [200, 299, 299] * 2, np.arange(300), *indices)


def test_unravel_index_keeps_a_dtype_that_holds_its_results():
    with xf.enable_x64():
        for dtype in ("int8", "uint16", "uint64"):
            got = xnp.unravel_index(np.array([7, 99], dtype), (3, 5))
            assert [(x.dtype, x.tolist()) for x in got] == [(dtype, [1, 2]), (dtype, [2, 4])]
    assert xnp.unravel_index(np.int8(-1), (2, 400)) == (1, 399)


def test_a_list_may_hold_traced_indices():
    on_both_routes(lambda x, i: [x[[[i, 0], [1, -i]]]], [[[3, 0], [1, 1]]], FOUR, 3)


def test_values_may_be_a_list():
    on_both_routes(lambda x: [x.at[:2].set([x[3], 7])], [[3, 7, 2, 3]], FOUR)


def test_an_empty_ellipsis_separates_arrays():
    x, index = np.arange(24).reshape(4, 3, 2), np.s_[:, [2, 0], ..., [1, 1]]
    assert_close(xnp.asarray(x)[index], x[index])


def test_only_the_last_write_gets_a_gradient():
    f = lambda v: xnp.zeros(2).at[np.array([0, 0])].set(v).sum()
    assert xf.grad(f)(xnp.ones(2)).tolist() == [0, 1]
    assert xf.linear_transpose(f, xnp.ones(2))(1.0)[0].tolist() == [0, 1]


@pytest.mark.parametrize("factors", [[2, 5, 7, 3], [0, 5, 7, 0], [0, 0, 7, 3], [0, 0, 0, 3]])
def test_derivatives_of_repeated_and_zero_factors(factors):
    f = lambda x, v: xnp.asarray(x).at[np.array([0, 0, 0, 1])].multiply(v)
    with xf.enable_x64():
        check_derivatives(f, [np.array([2.0, 0, 3]), np.array(factors, float)])


def test_tied_maxima_share_the_gradient():
    f = lambda x, v: x.at[np.array([0, 0, 1])].max(v).sum()
    got = xf.grad(f, (0, 1))(xnp.array([1.0, 5]), xnp.array([1.0, 1, 2]))
    assert_close(got, [np.array([1 / 3, 1]), np.array([1 / 3, 1 / 3, 0])])


def test_power_applies_once_per_index():
    assert xnp.array([2.0, 3]).at[np.array([0, 0])].power(2).tolist() == [16, 3]


def test_apply_runs_once_per_index():
    def applied(x, i):
        step = lambda v: 2 * v + 1
        return [x.at[index].apply(step) for index in (i[:3], i, i[0], np.s_[::2], i[:0])]

    want = [[0, 7, 2, 3], [1, 15, 2, 3], [0, 3, 2, 3], [1, 1, 5, 3], FOUR]
    on_both_routes(applied, want, FOUR, [1, 1, 9, 0, -3])
    slopes = xf.grad(lambda x: x.at[1:3].apply(xnp.square).sum())(xnp.asarray(FOUR))
    assert slopes.tolist() == [1, 2, 4, 1]


def test_updates_keep_the_type_of_the_array():
    for x in (xnp.zeros(2, xnp.bfloat16), xnp.full(2, 1.0), xnp.zeros(2, xnp.uint8)):
        for index in (0, slice(None), np.array([1]), xnp.array(1)):
            assert xf.typeof(x.at[index].add(1)) is xf.typeof(x)
    with pytest.warns(FutureWarning, match="safely cast"):
        assert xnp.array([2**24 + 1, 0]).at[1].set(2.5).tolist() == [2**24 + 1, 2]
    with pytest.warns(FutureWarning, match="safely cast"):
        assert xnp.array([2**24 + 1, 4]).at[1].multiply(0.5).tolist() == [2**24 + 1, 2]


def test_keys_can_be_indexed():
    def moved(keys, i):
        picked = [keys[1], keys[i[0]], xnp.take(keys, i), keys.at[i].set(keys[0])]
        return list(map(xf.random.key_data, picked))

    keys = xf.random.split(xf.random.key(0), 3)
    data = np.asarray(xf.random.key_data(keys))
    for run in (moved, xf.jit(moved)):
        assert_close(run(keys, xnp.array([2, 0])), [data[i] for i in (1, 2, [2, 0], [0, 1, 0])])


def test_an_array_that_was_read_can_be_donated():
    step = xf.jit(lambda x: x + 1, donate_argnums=0)
    x = step(xnp.zeros(100_000))
    first = x[:3]
    assert (step(x)[0], first.tolist()) == (2, [1, 1, 1])


def test_iteration_and_membership():
    x = xnp.arange(6).reshape(3, 2)
    assert [row.tolist() for row in reversed(x)] == [[4, 5], [2, 3], [0, 1]]
    on_both_routes(list, x.tolist(), x)
    assert (5 in x, 6 in x, None in x) == (True, False, False)


def test_reading_a_large_array_in_a_loop_compiles_nothing(monkeypatch):
    host = np.arange(200_000, dtype=np.float32).reshape(10_000, 20)
    big = xnp.asarray(host)
    monkeypatch.setattr(eager, "_compiled_route", None)
    for i in range(3):
        for index in (i, np.s_[i : i + 5000], np.array([i, 7]), np.int64(i), np.array(i)):
            assert_close(big[index], host[index])


def test_an_update_at_a_traced_position_lowers_to_slices():
    text = xf.jit(lambda x, i: x.at[i].add(x[i])).lower(FOUR, 1).as_text()
    assert "dynamic_update_slice" in text
    assert "stablehlo.scatter" not in text


NUMBERS = lax.GatherDimensionNumbers((), (0,), (0,))
PAIRED = lax.GatherDimensionNumbers((), (1,), (1,), (0,), (0,))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x[4], IndexError, "out of bounds"),
        (lambda x: x[np.int8(-5)], IndexError, "out of bounds"),
        (lambda x: x.at[4].get(), IndexError, "out of bounds"),
        (lambda x: x[0, 0], IndexError, "[Tt]oo many indices"),
        (lambda x: x[..., ...], IndexError, "single ellipsis"),
        (lambda x: x[1.0], TypeError, "integer or boolean"),
        (lambda x: x["a"], IndexError, "valid indices"),
        (lambda x: x[np.ones(3, bool)], IndexError, "did not match"),
        (lambda x: x[:0][np.array([0])], IndexError, "size 0"),
        (lambda x: x[None][[0, 0], [0, 1, 2]], IndexError, "broadcasting"),
        (lambda x: xf.jit(lambda y: y[y > 0])(x), xf.errors.NonConcreteBooleanIndexError, "where"),
        (lambda x: xf.jit(lambda i: x[i:])(1), IndexError, "dynamic_slice"),
        (lambda x: x.__setitem__(0, 1), TypeError, "immutable"),
        (lambda x: iter(x[0]), TypeError, "0-d"),
        (lambda x: x.at[:2].set(x), ValueError, "Incompatible shapes"),
        (lambda x: x.at[0].set(1, mode="wrap"), ValueError, "mode"),
        (lambda x: x.at[[0]].get(strategy="static_slice"), ValueError, "strategy"),
        (lambda x: lax.dynamic_slice(x, [0], [5]), TypeError, "does not fit"),
        (lambda x: lax.dynamic_slice(x, [0.0], [1]), TypeError, "integer"),
        (lambda x: lax.gather(x, np.zeros((1, 2), int), NUMBERS, [1]), TypeError, "last axis"),
        (lambda x: lax.gather(x, np.zeros((1, 1), int), NUMBERS, [2]), TypeError, "size one"),
        (lambda x: lax.gather(x[None], np.int32([[0]]), PAIRED, [0, 1]), TypeError, "size one"),
        (lambda x: lax.scatter(x, np.zeros((1, 1), int), x, NUMBERS), TypeError, "updates"),
    ],
)
def test_bad_input(call, error, message):
    for run in (call, xf.make_jaxpr(call)):
        with pytest.raises(error, match=message):
            run(xnp.asarray(FOUR))
