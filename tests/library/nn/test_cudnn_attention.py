"""`implementation="cudnn"` without a GPU: what is emitted, and what surrounds the kernels."""

import functools
import json
import re

import numpy as np
import pytest
from support.attention import reference, sequences, uncompiled, with_gradient
from support.checks import assert_close
from support.meshes import collectives_in, quick_jit, sample, sharded

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.backend import placement
from xlafront._src.library.nn.attention import cudnn_calls
from xlafront.sharding import AxisType

attend = functools.partial(xf.nn.dot_product_attention, implementation="cudnn")
by_cudnn = functools.partial(with_gradient, implementation="cudnn")
ARRAYS = sequences(2, 6, 10, 4, 2, 8, np.float16)
BIAS, MASK = np.float16(sample(1, 4, 1, 10)), sample(2, 1, 6, 10, seed=1) < 1
MASK[..., 0] = True


def stand_in(*args, target, config):
    """The kernels, from their operands and their configuration alone."""
    fields = json.loads(config)["cudnn_fmha_backend_config"]
    query, key, value, *rest = args
    is_backward = target.endswith("Backward")
    statistics, ct = (rest.pop(0), rest.pop(0)) if is_backward else (None, None)
    bias = rest.pop(0) if "Bias" in target else None
    out = rest.pop(0) if is_backward else None
    query_lengths, key_lengths = rest if "PADDING" in fields["mask_type"] else (None, None)
    batch, heads, targets, sources = fields["intermediate_tensor_shape"]["dimensions"]
    assert query.shape[:3] == (batch, targets, heads) and key.shape[:2] == (batch, sources)
    assert bias is None or bias.shape[2:] == (targets, sources)
    options = {
        "scale": fields["fmha_scale"],
        "is_causal": "CAUSAL" in fields["mask_type"],
        "local_window_size": ((fields["sliding_window_length"] or targets) - 1, sources),
        "query_seq_lengths": query_lengths,
        "key_value_seq_lengths": key_lengths,
    }
    own_out, residual, cts = with_gradient(
        query, key, value, query if ct is None else ct, bias, **options
    )
    residual = xnp.float32(residual).swapaxes(1, 2)
    if not is_backward:
        return [own_out.swapaxes(1, 2), residual]
    is_saved = xnp.allclose(out, own_out, atol=0.01) & xnp.allclose(statistics, residual, atol=0.01)
    cts = [x.swapaxes(1, 2) for x in cts[:3]] + xf.tree.leaves(cts[3])
    return [xnp.where(is_saved, x, np.nan) for x in cts]


@pytest.fixture
def emulated(monkeypatch):
    def lower(ctx, outs, *args, target, config, **_):
        results = ctx.call(stand_in, *args, target=target, config=config)[: len(outs)]
        assert [x.aval.mlir for x in results] == [x.mlir for x in outs]
        return results

    def run(*args, **params):
        outs = cudnn_calls.kernel_p.result_type([x.aval for x in args], params)
        return stand_in(*args, target=params["target"], config=params["config"])[: len(outs)]

    monkeypatch.setattr(cudnn_calls.kernel_p, "lower", lower)
    monkeypatch.setattr(cudnn_calls.kernel_p, "impl", run)


@pytest.mark.parametrize(
    "options",
    [
        {"local_window_size": (2, 0), "scale": 0.5},
        {"bias": np.float32(BIAS), "mask": MASK},
        {"is_causal": True, "key_value_seq_lengths": np.int32([4, 99])},
    ],
    ids=["window", "bias", "padding"],
)
@uncompiled()
def test_each_option(emulated, options):
    got = by_cudnn(*ARRAYS, **options)
    assert_close(got, reference(*ARRAYS, **options), 1e-2)


@uncompiled()
def test_vmap(emulated):
    query, key, value, ct = ARRAYS
    options = {"bias": BIAS, "key_value_seq_lengths": np.int32([4, 9])}
    f = xf.vmap(lambda query: by_cudnn(query, key, value, ct, **options))
    got = xf.tree.leaves(f(np.stack([query, -query, 2 * query])))
    assert_close([x[1] for x in got], reference(-query, key, value, ct, **options), 1e-2)


@uncompiled()
def test_forward_mode_uses_the_kernels_statistics(emulated):
    query, key, value, ct = ARRAYS
    push = lambda f: xf.jvp(lambda q: f(q, key, value), [query], [ct])[1]
    assert_close(push(attend), push(xf.nn.dot_product_attention), 1e-2)


@pytest.mark.parametrize(
    ("kind", "parts"), [(AxisType.Explicit, 2), (AxisType.Auto, 2), (AxisType.Explicit, 4)]
)
def test_each_device_calls_the_kernels_for_its_share(emulated, kind, parts):
    mesh = xf.make_mesh((2, parts), ("x", "y"), (kind,) * 2, devices=xf.devices("cpu")[: 2 * parts])
    heads = lambda x: None if x.shape[2] % parts else "y"
    arrays = [sharded(x, mesh, "x", None, heads(x)) for x in ARRAYS]
    lowered = quick_jit(lambda *xs: by_cudnn(*xs, bias=BIAS[:, :1])).lower(*arrays)
    assert f"tensor<1x6x{4 // parts}x8xf16>" in lowered.as_text()
    compiled = lowered.compile()
    assert_close(compiled(*arrays), reference(*ARRAYS, bias=BIAS[:, :1]), 1e-2)
    if parts == 2:  # Only the bias's cotangent is summed.
        assert set(collectives_in(compiled.as_text())) == {"all_reduce"}


def test_the_custom_calls(monkeypatch):
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    options = {"is_causal": True, "mask": MASK, "query_seq_lengths": np.int32([3, 6])}
    text = xf.jit(functools.partial(by_cudnn, **options)).lower(*ARRAYS).as_text()
    forward, backward = (line for line in text.splitlines() if "__cudnn" in line)
    types = lambda line: re.findall(r"tensor<(\w+)>", line.rpartition("} : ")[2])
    query, key, bias, statistics = "2x6x4x8xf16", "2x10x2x8xf16", "2x1x6x10xf16", "2x4x6xf32"
    lengths, like_query, like_key = ["2xi32"] * 2, "2x4x6x8xf16", "2x2x10x8xf16"
    assert "@__cudnn$fmhaScaleBiasSoftmax(" in forward
    assert types(forward) == [query, key, key, bias, *lengths, like_query, statistics, "0xui8"]
    assert "__cudnn$fmhaScaleBiasSoftmaxBackward" in backward
    operands = [query, key, key, statistics, query, bias, query, *lengths]
    assert types(backward) == [*operands, like_query, like_key, like_key, "0xui8"]
    for line, count in (forward, 1), (backward, 3):
        assert "api_version = 2" in line and "PADDING_CAUSAL" in line
        assert line.count("dense<[3, 1, 2, 0]>") == count


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ([np.float32(x) for x in ARRAYS], {}, "float16 or bfloat16"),
        ([x[..., :4] for x in ARRAYS], {}, "multiple of 8"),
        ([x[:0] for x in ARRAYS], {}, "not empty"),
        (ARRAYS, {"local_window_size": 2}, "ends at the target"),
        (ARRAYS, {"scale": np.ones(10)}, "one number"),
        ([x[:, :5] for x in ARRAYS], {"bias": np.ones(5)}, "even lengths"),
    ],
)
def test_what_the_kernels_cannot_do(emulated, arrays, options, message):
    with pytest.raises(ValueError, match=message):
        xf.jit(functools.partial(by_cudnn, **options)).lower(*arrays)


def test_a_cpu_refuses():
    with pytest.raises(NotImplementedError, match="needs an NVIDIA GPU"):
        attend(*ARRAYS[:3])
