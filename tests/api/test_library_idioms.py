"""Corners of JAX's API on which its libraries rely."""

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront.sharding import AbstractMesh, NamedSharding, PartitionSpec


def test_cond_with_an_operand_per_branch():
    choose = xf.jit(lambda pred: xf.lax.cond(pred, (1, 2), sum, 5, xnp.negative))
    assert [choose(True), choose(False)] == [3, -5]


def test_a_captured_struct_stands_for_an_array_where_nothing_runs():
    struct = xf.ShapeDtypeStruct((2,), np.float32)
    assert xf.eval_shape(lambda: [struct, xf.jit(xnp.sin)(struct)]) == [struct, struct]
    with pytest.raises(TypeError, match="has no value"):
        xf.jit(lambda: struct)()


def test_a_sharding_over_no_devices_places_nothing():
    nowhere = NamedSharding(AbstractMesh((), ()), PartitionSpec(None))
    ones = lambda: xnp.ones(2, out_sharding=nowhere)
    np.testing.assert_array_equal([ones(), xf.jit(ones)()], np.ones((2, 2)))


def test_lowering_to_hlo():
    text = xf.jit(xnp.sin).lower(1.0).as_text("hlo")
    assert "ENTRY" in text and "sine(" in text
