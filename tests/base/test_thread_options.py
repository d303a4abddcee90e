"""What one thread overrides, and what `config.update` sets for all."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp


def in_thread(f):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(f).result()


def mesh():
    return xf.make_mesh((1,), ("i",))


@pytest.mark.parametrize("block", [lambda: xf.set_mesh(mesh()), lambda: xf.debug_nans(False)])
def test_an_update_reaches_a_thread_during_and_after_its_override(block):
    def work():
        with block():
            in_thread(lambda: xf.config.update("jax_enable_x64", True))
            during = xnp.zeros(1).dtype
        in_thread(lambda: xf.config.update("jax_enable_x64", False))
        return during, xnp.zeros(1).dtype

    try:
        assert in_thread(work) == (np.float64, np.float32)
    finally:
        xf.config.update("jax_enable_x64", False)


def test_the_end_of_a_block_restores_only_its_own_option():
    def work():
        with xf.default_matmul_precision("highest"):
            xf.set_mesh(mesh())
        return xf.sharding.get_abstract_mesh().axis_names, xf.config.default_matmul_precision

    assert in_thread(work) == (("i",), None)
