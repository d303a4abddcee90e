"""Pallas kernels give what JAX's interpreter of them gives."""

import functools

import jax
import numpy as np
import pytest
from support.checks import assert_close
from support.kernels import KERNELS

import xlafront


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name):
    run, operands, _ = KERNELS[name]
    got, want = (each.jit(functools.partial(run, each))(*operands) for each in (xlafront, jax))
    assert_close(got, list(map(np.asarray, jax.tree.leaves(want))))
