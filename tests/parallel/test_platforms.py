"""Choosing and starting a platform, with files that stand in for hardware and plugins."""

import numpy as np
import pytest

import xlafront as xf
from xlafront._src.base import xla_plugins
from xlafront._src.base.config import override
from xlafront._src.values import devices
from xlafront.experimental import io_callback, topologies


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with nothing plugged in or installed, on which nothing has run."""
    monkeypatch.setattr(devices, "state", devices._Runtime())
    monkeypatch.setattr(devices, "_detected_platform", devices._detected_platform.__wrapped__)
    monkeypatch.setattr(xla_plugins, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(xla_plugins, "_NVIDIA_NODES", [tmp_path / "nvidiactl"])
    monkeypatch.setattr(xla_plugins, "plugin_path", lambda platform: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with override(platforms=None):
        yield tmp_path


def test_a_network_card_is_not_a_tpu(machine):
    for slot, chip, is_tpu in [("0", "0x0042", False), ("1", "0x0063", True)]:
        (machine / slot).mkdir()
        (machine / slot / "vendor").write_text("0x1ae0\n")
        (machine / slot / "device").write_text(chip + "\n")
        assert xla_plugins.has_hardware("tpu") == is_tpu


def test_libtpu_is_not_loaded_without_a_tpu(machine, monkeypatch):
    monkeypatch.setattr(xla_plugins, "plugin_path", lambda platform: machine / "libtpu.so")
    monkeypatch.setattr(xla_plugins, "_load_tpu", lambda: pytest.fail("libtpu was loaded"))
    assert xf.default_backend() == "cpu"
    with pytest.raises(RuntimeError, match="no TPU"):
        xf.devices("tpu")


def test_a_gpu_without_its_plugin_is_reported(machine):
    (machine / "nvidiactl").touch()
    with pytest.warns(UserWarning, match=r"xlafront\[cuda\]"):
        assert xf.default_backend() == "cpu"


def test_a_gpu_that_fails_to_start_is_not_replaced(machine, monkeypatch):
    def fail():
        raise RuntimeError("the driver is too old")

    (machine / "nvidiactl").touch()
    monkeypatch.setattr(xla_plugins, "plugin_path", lambda platform: machine / "plugin.so")
    monkeypatch.setattr(xla_plugins, "_load_cuda", fail)
    with pytest.raises(RuntimeError, match="(?s)driver is too old.*XLAFRONT_PLATFORMS=cpu"):
        xf.devices()
    with override(platforms="cpu"):
        assert xf.devices()[0].platform == "cpu"


def test_options_that_come_too_late_are_refused():
    xf.numpy.zeros(1).sharding.device_set.union(xf.devices("cpu"))
    with override(platforms="tpu"), pytest.raises(RuntimeError, match="before the first"):
        xf.default_backend()
    with override(num_cpu_devices=3), pytest.raises(RuntimeError, match="before the first"):
        xf.devices("cpu")


def test_unknown_names():
    with pytest.raises(RuntimeError, match="Unknown backend 'abacus'"):
        xf.devices("abacus")
    for name, platform in [("", None), ("a100", "gpu"), ("h100", "tpu")]:
        with pytest.raises(ValueError, match="Unknown topology"):
            topologies.get_topology_desc(name, platform)


def test_the_default_device_runs_callbacks_donates_and_talks_to_the_cpu():
    seen = []

    def step(x, _):
        xf.debug.callback(lambda x: seen.append(x.tolist()), x, ordered=True)
        return io_callback(np.square, x, x, ordered=True), None

    x = xf.device_put(np.float32([2]), xf.devices()[0])
    y = xf.jit(lambda x: xf.lax.scan(step, x, None, length=2)[0], donate_argnums=0)(x)
    assert seen == [[2], [4]] and x.is_deleted() and y.device is xf.devices()[0]
    assert xf.device_put(y, xf.devices("cpu")[1]).tolist() == [16]
