"""Transfer guards, and the lists of what is in memory."""

import gzip

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.values.array import ConcreteArray
from xlafront.errors import JaxRuntimeError

HOST = np.ones(3, "f")


def disallowed(direction):
    return pytest.raises(JaxRuntimeError, match=f"Disallowed {direction} transfer.*{__file__}")


@pytest.mark.parametrize("argument", [HOST, 2.0, np.float32(2)])
def test_even_a_hot_function_reports_its_host_arguments(argument):
    traces = []
    f, x = xf.jit(lambda x, y: traces.append(1) or x * y + HOST), xnp.ones(3)
    for _ in range(60):
        f(x, argument)
    with xf.transfer_guard("disallow"):
        with disallowed("host-to-device"):
            f(x, argument)
        assert f(x, xf.device_put(argument)).tolist() == (argument + HOST).tolist()
    assert f(x, argument).shape == (3,) and traces == [1]


def test_levels(caplog):
    x = xnp.ones(3)
    with xf.transfer_guard("log"):
        assert (xf.device_put(HOST) + xnp.asarray(HOST) * 2).shape == (3,) and not caplog.messages
        assert (x + HOST).tolist() == [2, 2, 2]
        assert len(caplog.messages) == 1 and "host-to-device transfer: f" in caplog.text
    with xf.transfer_guard("disallow_explicit"):
        with disallowed("host-to-device"):
            xf.device_put(HOST)
        with xf.transfer_guard_host_to_device("allow"):
            assert xf.device_put(HOST).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="takes one of"):
        xf.transfer_guard("never")


def test_between_devices():
    x, there = xf.jit(xnp.negative)(HOST), xf.sharding.SingleDeviceSharding(xf.devices()[1])
    with xf.transfer_guard_device_to_device("disallow"):
        assert xf.device_put(x, there).sharding == there
        with disallowed("device-to-device"):
            xf.jit(xnp.negative, in_shardings=there)(x)


def test_only_an_accelerator_is_far_from_the_host(monkeypatch):
    near, far = (xf.jit(xnp.sum)(HOST) for _ in range(2))
    with xf.transfer_guard("disallow"):
        assert float(near) == 3
        monkeypatch.setattr(ConcreteArray, "_is_remote", lambda x: x._host is None)
        with disallowed("device-to-host"):
            float(far)
        assert xf.device_get(far) == 3


def test_live_arrays():
    count = lambda: sum(x.shape == (7, 13) for x in xf.live_arrays())
    arrays = [xnp.ones((7, 13)), xf.jit(lambda: xnp.ones((7, 13)))(), xnp.zeros((7, 13))]
    assert count() == 3
    arrays.pop()
    arrays[1].delete()
    assert count() == 1


def test_a_memory_profile_has_the_size_of_a_buffer(tmp_path):
    size = bytes([0x80 | 0x34, 0x80 | 0x12, 0x05])  # A protocol buffer's spelling of 84,276.
    assert size not in gzip.decompress(xf.profiler.device_memory_profile())
    x = xf.device_put(np.zeros(84_276, "int8"), xf.devices()[7]).block_until_ready()
    xf.profiler.save_device_memory_profile(tmp_path / "memory.prof")
    profile = gzip.decompress((tmp_path / "memory.prof").read_bytes())
    assert size in profile and b"buffer" in profile and x.nbytes == 84_276
