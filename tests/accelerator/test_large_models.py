"""What large models call, on the device itself."""

import numpy as np
import pytest
from support.attention import reference, sequences, with_gradient
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.experimental.layout import Format, Layout

RNG = np.random.default_rng(0)
MASK = RNG.random((2, 1, 128, 256)) < 0.7
MASK[..., 0] = True


@pytest.mark.parametrize("dtype", [np.float16, xnp.bfloat16])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True},
        {"is_causal": True, "local_window_size": (20, 0), "scale": 0.1},
        {"bias": np.float32(RNG.integers(-2, 3, (1, 4, 128, 256)))},
        {"bias": np.float32(RNG.integers(-2, 3, (2, 4, 128, 256))), "mask": MASK},
        {"mask": MASK},
        {"query_seq_lengths": np.int32([128, 70]), "key_value_seq_lengths": np.int32([40, 256])},
    ],
    ids=lambda options: "-".join(options),
)
def test_cudnn_attention(dtype, options):
    arrays = sequences(2, 128, 256, 4, 2, 64, dtype)
    out, _, cts = xf.jit(lambda *xs: with_gradient(*xs, implementation="cudnn", **options))(*arrays)
    want, _, want_cts = reference(*arrays, **options)
    for got, expected in zip(xf.tree.leaves([out, cts]), [want, *want_cts], strict=True):
        error = np.abs(np.float64(got) - expected).max() / np.abs(expected).max()
        assert error < 4 * float(xnp.finfo(dtype).eps)


def test_attention_in_blocks_agrees_with_cudnn():
    arrays = sequences(1, 16384, 16384, 4, 4, 64, xnp.bfloat16)  # Its scores would take 2 GiB.
    ours, theirs = (
        xf.jit(lambda *xs: with_gradient(*xs, is_causal=True, implementation=way))(*arrays)
        for way in (None, "cudnn")
    )
    for a, b in zip(*map(xf.tree.leaves, (ours, theirs)), strict=True):
        assert np.abs(np.float32(a) - np.float32(b)).max() < 0.03 * np.abs(np.float32(b)).max()


def test_layouts_of_arguments_and_results():
    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    x = xf.device_put(values, xf.devices()[0])
    columns = Format(Layout((1, 0)), x.sharding)
    for y in xf.device_put(x, columns), xf.jit(lambda x: x + 0, out_shardings=columns)(x):
        assert y.format.layout.major_to_minor == (1, 0)
        assert_close([y, y + 0, xf.jit(xnp.ravel)(y)], [values, values, values.ravel()])


def test_an_upload_does_not_see_later_writes():
    values = np.ones(1 << 24, np.float32)
    x, y = xf.device_put(values), xf.jit(lambda x: x + 0)(values)
    values[:] = 2
    assert float(x.max()) == float(y.max()) == 1


def test_async_effects_keep_their_order(log):
    step = xf.jit(lambda x: (log(x), x + 1)[1])
    with xf.async_effects():
        x = 0
        for _ in range(100):
            x = step(x)
    xf.effects_barrier()
    assert log == list(range(100))


def test_the_guard_on_downloads():
    x = xf.jit(lambda: xnp.ones(3))()
    with xf.transfer_guard_device_to_host("disallow"):
        with pytest.raises(xf.errors.JaxRuntimeError):
            x.tolist()
        assert xf.device_get(x).tolist() == [1, 1, 1]
