"""Attention over sequences that are long enough to go in blocks."""

import functools

import numpy as np
import pytest
from support.attention import reference, sequences, uncompiled, with_gradient
from support.checks import assert_close
from support.meshes import collectives_in, quick_jit, sample, sharded

import xlafront as xf
from xlafront._src.backend import placement
from xlafront._src.library.nn.attention import planning, whole
from xlafront.nn import dot_product_attention as attend
from xlafront.sharding import AxisType

T, S = 67, 75  # No block divides these.
ARRAYS = sequences(2, T, S, 4, 2, 4)
MASK = sample(2, 1, T, S) < 0.5
MASK[:, :, 7] = False
BIAS = sample(1, 4, 1, S)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Every length is an eighth of the real one, except in tests that ask for `real_blocks`."""
    with monkeypatch.context() as patch:
        for name in "_MIN_SIDE", "_CPU_SIDE", "_MIN_ROWS":
            patch.setattr(planning, name, getattr(planning, name) // 8)
        patch.setattr(planning, "_CPU_BLOCK_SCORES", planning._CPU_BLOCK_SCORES // 8**2)
        patch.setattr(whole, "_STRIP", whole._STRIP // 8)
        yield patch


@pytest.fixture
def real_blocks(small_blocks):
    small_blocks.undo()


def check(arrays, tolerance=1e-4, **options):
    assert planning.is_long(*map(xf.typeof, arrays[:2]))
    got = quick_jit(functools.partial(with_gradient, **options))(*arrays)
    assert_close(got, reference(*arrays, **options), tolerance)


def planned(f, *args):
    return quick_jit(f).lower(*args).compile().memory_analysis().temp_size_in_bytes


def loss(*xs, **options):
    return (attend(*xs, **{"is_causal": True} | options) ** 2).sum()


@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": True, "bias": sample(2, 1, T, S), "scale": 0.7},
        {"local_window_size": (37, -3)},  # The first targets have no source.
        {
            "mask": MASK,
            "bias": BIAS,
            "query_seq_lengths": np.int32([T, 12]),
            "key_value_seq_lengths": np.int32([3, 50]),
        },
    ],
    ids=["causal", "window", "masks"],
)
@uncompiled()
def test_each_option(options):
    check(ARRAYS, **options)


def test_a_bias_that_stands_for_a_mask():
    """Whole rows of it are as low as the score that a masked pair gets."""
    query, key, value, ct = sequences(1, 64, 64, 1, 1, 4)
    bias = np.float32(np.arange(64) < 5).reshape(1, 1, 64, 1) * -0.7 * np.finfo(np.float32).max
    check([query, key, value, ct], bias=bias)


def test_bfloat16_with_a_traced_scale():
    arrays = sequences(1, 64, 64, 2, 2, 8, xf.numpy.bfloat16)
    got = quick_jit(lambda *xs, scale: with_gradient(*xs, scale=scale))(*arrays, scale=0.25)
    assert {x.dtype for x in xf.tree.leaves(got)} == {arrays[0].dtype}
    assert_close(got, reference(*arrays, scale=0.25))


@uncompiled()
def test_it_is_linear_in_the_value():
    query, key, value, ct = sequences(1, 64, 64, 1, 1, 4)
    pull = xf.linear_transpose(lambda value: attend(query, key, value), value)
    assert_close(pull(ct), reference(query, key, value, ct)[2][2], 1e-4)
    with pytest.raises(NotImplementedError, match="linear only in its value"):
        xf.linear_transpose(lambda query: attend(query, key, value), query)(ct)


def test_more_heads_than_a_block_holds():
    check(sequences(2, 64, 64, 10, 10, 2), is_causal=True, bias=sample(2, 1, 1, 64))


def test_forward_mode():
    options = {"mask": MASK, "is_causal": True}
    primals, ct = (*ARRAYS[:3], BIAS), ARRAYS[3]
    tangents = tuple(sample(*x.shape, seed=i) for i, x in enumerate(primals))
    push = quick_jit(lambda *xs: xf.jvp(functools.partial(attend, **options), xs, tangents)[1])
    cts = reference(*ARRAYS, bias=BIAS, **options)[2]
    want = sum(np.vdot(x, y) for x, y in zip(cts, tangents))
    assert_close(np.vdot(np.float64(push(*primals)), ct), want, 1e-4)


@pytest.mark.parametrize("modes", ["fr", "rf", "frr"])
@uncompiled()
def test_higher_derivatives(modes):
    """Along a line through the operands, against differences of NumPy's first derivative."""
    *start, ct = sequences(1, T, 64, 2, 1, 2, np.float64)
    moved = lambda t: [x + t * x[:, ::-1] for x in start]

    def slope(t):
        cts = reference(*moved(t), ct, is_causal=True)[2]
        return sum(np.vdot(x[:, ::-1], y) for x, y in zip(start, cts))

    f, h = lambda t: (attend(*moved(t), is_causal=True) * ct).sum(), 1e-4
    for mode in reversed(modes):
        f = xf.jacfwd(f) if mode == "f" else xf.grad(f)
    weights = [-0.5 / h, 0, 0.5 / h] if len(modes) == 2 else [h**-2, -2 * h**-2, h**-2]
    with xf.enable_x64():
        assert_close(f(0.0), np.dot(weights, [slope(-h), slope(0), slope(h)]), 1e-5)


@uncompiled()
def test_vmap_with_shared_operands():
    query, key, value, ct = sequences(2, 64, 64, 2, 1, 4)
    bias, mask = sample(1, 1, 64, 64), sample(1, 2, 1, 64) < 1

    def lane(query, ct):
        return with_gradient(query[None], key[:1], value[:1], ct[None], bias, mask=mask)

    got = xf.vmap(lane, (2, 0))(np.moveaxis(query, 0, 2), ct)
    for i in range(2):
        want = reference(query[i, None], key[:1], value[:1], ct[i, None], bias, mask=mask)
        assert_close([x[i] for x in xf.tree.leaves(got)], want, 1e-4)


@uncompiled()
def test_lanes_that_differ_only_in_the_value_share_their_scores():
    query, key, value, ct = (x[:1] for x in ARRAYS)
    f = xf.vmap(functools.partial(attend, mask=MASK[:1]), (None, None, 0))
    values, cts = np.stack([value, value[:, ::-1]]), np.stack([ct, -2 * ct])
    assert f"[1,{T},4,8]" in str(xf.make_jaxpr(f)(query, key, values))

    def run(*xs):
        out, pull = xf.vjp(f, *xs)
        return out, pull(cts), xf.jvp(functools.partial(f, *xs[:2]), [xs[2]], [xs[2]])[1]

    want = [reference(query, key, *lane, mask=MASK[:1]) for lane in zip(values, cts)]
    outs, _, (queries, keys, each) = xf.tree.map(lambda *xs: np.stack(xs), *want)
    assert_close(run(query, key, values), (outs, (sum(queries), sum(keys), each), outs), 1e-4)


@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_split_batches_and_heads_need_no_communication(kind):
    mesh = xf.make_mesh((2, 2), ("data", "model"), (kind, kind), devices=xf.devices("cpu")[:4])
    arrays = [sharded(x, mesh, "data", None, "model") for x in ARRAYS]
    compiled = quick_jit(functools.partial(with_gradient, is_causal=True)).lower(*arrays).compile()
    out, residual, cts = compiled(*arrays)
    assert_close((out, residual, cts), reference(*ARRAYS, is_causal=True), 1e-4)
    assert not collectives_in(compiled.as_text())
    assert all(x.sharding.is_equivalent_to(arrays[0].sharding, 4) for x in (out, *cts[:3]))


def test_a_split_sequence_is_not_gathered_for_each_block():
    mesh = xf.make_mesh((2,), ("x",), (AxisType.Auto,), devices=xf.devices("cpu")[:2])
    arrays = [sharded(x, mesh, None, "x") for x in sequences(1, 128, 128, 1, 1, 4)[:3]]
    bodies, entry = quick_jit(attend).lower(*arrays).compile().as_text().split("ENTRY")
    assert collectives_in(entry) and not collectives_in(bodies)


def test_in_shard_map_with_a_key_that_devices_share():
    mesh = xf.make_mesh((2,), ("x",), (AxisType.Auto,), devices=xf.devices("cpu")[:2])
    query, key, value, ct = sequences(1, 64, 64, 2, 1, 4)
    heads = xf.P(None, None, "x")
    f = xf.shard_map(attend, mesh=mesh, in_specs=(heads, xf.P(), xf.P()), out_specs=heads)
    got = quick_jit(lambda *xs: xf.vjp(f, *xs)[1](ct))(query, key, value)
    assert_close(got, reference(query, key, value, ct)[2], 1e-4)


def test_emptied_blocks_are_skipped(real_blocks):
    query, key, value, _ = sequences(1, 2048, 2048, 1, 1, 4)
    value[:, :256] = value[:, -256:] = np.nan  # Even a weight of zero would spread these.
    out = quick_jit(lambda *xs: attend(*xs, local_window_size=(200, 0)))(query, key, value)
    assert np.isfinite(out[:, 512:-256]).all()


def test_a_gradient_of_32768_tokens_plans_under_a_gibibyte(real_blocks):
    x = xf.ShapeDtypeStruct((1, 32768, 8, 64), np.float32)
    assert planned(xf.grad(loss, (0, 1, 2)), x, x, x) < 2**28


def test_a_second_derivative_takes_linear_memory(real_blocks):
    x = xf.ShapeDtypeStruct((1, 32768, 1, 8), np.float32)
    twice = xf.grad(lambda x: (xf.grad(lambda x: loss(x, x, x))(x) ** 2).sum())
    assert planned(twice, x) < 32768**2 * 4 / 8


@pytest.mark.parametrize(("tokens", "has_blocks"), [(4096, False), (4224, True)])
def test_an_accelerator_uses_blocks_only_above_a_gibibyte(
    real_blocks, monkeypatch, tokens, has_blocks
):
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    x = xf.ShapeDtypeStruct((1, tokens, 16, 64), np.float32)
    text = xf.jit(xf.grad(lambda *xs: loss(*xs))).lower(x, x, x).as_text()
    assert ("stablehlo.while" in text) == has_blocks


@pytest.mark.parametrize("limit", [0, 2**30], ids=["blocks", "at once"])
def test_what_an_accelerator_is_given(monkeypatch, limit):
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    monkeypatch.setattr(planning, "_ACCELERATOR_MAX_BYTES", limit)
    monkeypatch.setattr(planning, "_ACCELERATOR_BLOCK_BYTES", 2**14)
    check([x[:1] for x in ARRAYS], is_causal=True, mask=MASK[:1], bias=BIAS)
