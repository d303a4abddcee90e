"""Exchanging arrays and files with PyTorch."""

import numpy as np
import pytest
import safetensors.torch
import torch

import xlafront as xf
import xlafront.numpy as xnp

DTYPES = ["float32", "bfloat16", "float16", "int32", "uint8", "bool", "complex64"]
LAYOUTS = {
    "plain": lambda t: t,
    "transposed": lambda t: t.T,
    "scalar": lambda t: t[1, 1],
    "empty": lambda t: t[:0],
}


def tensor(dtype):
    return torch.arange(12).reshape(3, 4).to(getattr(torch, dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_both_ways(dtype, layout):
    source = LAYOUTS[layout](tensor(dtype))
    x = xnp.from_dlpack(source)
    assert (x.dtype.name, x.shape, x.tolist()) == (dtype, source.shape, source.tolist())
    for y in x, xf.jit(xnp.copy)(x):
        assert torch.equal(torch.from_dlpack(y), source)


def test_dlpack_with_gaps_in_the_strides():
    source = tensor("float32")[:, ::2]
    np.testing.assert_array_equal(xnp.from_dlpack(source), source.numpy())


def test_a_file_that_pytorch_wrote(tmp_path):
    tensors = {dtype: tensor(dtype) for dtype in DTYPES}
    safetensors.torch.save_file(tensors, tmp_path / "weights")
    loaded = xf.load(tmp_path / "weights")
    assert {name: (x.dtype.name, x.tolist()) for name, x in loaded.items()} == {
        name: (name, t.tolist()) for name, t in tensors.items()
    }
