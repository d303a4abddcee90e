"""Choosing and starting a platform, with files that stand in for hardware and plugins."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xlafront as xf
from xlafront._src.backend import placement
from xlafront._src.base.config import override
from xlafront._src.runtime import devices, xla_plugins
from xlafront.experimental import io_callback, topologies


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with nothing plugged in or installed, on which nothing has run."""
    monkeypatch.setattr(devices, "state", devices._Runtime())
    monkeypatch.setattr(devices, "_detected_platform", devices._detected_platform.__wrapped__)
    monkeypatch.setattr(xla_plugins, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(xla_plugins, "_NVIDIA_NODES", [tmp_path / "nvidiactl"])
    monkeypatch.setattr(xla_plugins, "_AMD_NODES", tmp_path)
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


def test_an_amd_gpu_is_not_passed_over_in_silence(machine):
    (machine / "0").mkdir()
    (machine / "0" / "properties").write_text("cpu_cores_count 8\nsimd_count 0\n")
    assert xf.default_backend() == "cpu"
    (machine / "0" / "properties").write_text("cpu_cores_count 0\nsimd_count 1216\n")
    with pytest.warns(UserWarning, match="AMD GPU.*XLAFRONT_PLATFORMS=rocm"):
        assert xf.default_backend() == "cpu"
    with override(platforms="rocm"), pytest.raises(RuntimeError, match="rocm plugin is not inst"):
        xf.devices()


def test_a_platform_that_was_left_out_does_not_start(machine, monkeypatch):
    monkeypatch.setattr(xla_plugins, "_load_cuda", lambda: pytest.fail("CUDA was loaded"))
    with override(platforms="cpu"), pytest.raises(RuntimeError, match="`platforms` is 'cpu'"):
        xf.devices("gpu")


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


def lowered_as_for(platform, monkeypatch, f, *args):
    """The result on the CPU of another platform's lowering, and its text."""
    monkeypatch.setattr(placement, "platform_named", lambda name: platform)
    lowered = xf.jit(f).lower(*args)
    return lowered.compile()(*args), lowered.as_text()


def test_integer_convolutions_for_a_gpu_need_no_cudnn(monkeypatch):
    x, kernel = np.arange(2 * 8 * 36).reshape(2, 8, 6, 6) % 7, np.arange(216).reshape(6, 4, 3, 3)
    geometry = (2, 1), [(1, 2), (0, 1)], (1, 2), (2, 1)
    f = lambda *xs: xf.lax.conv_general_dilated(*xs, *geometry, feature_group_count=2)
    expected = f(x, kernel)
    got, text = lowered_as_for("gpu", monkeypatch, f, x, kernel)
    assert got.tolist() == expected.tolist() and "stablehlo.convolution" not in text


def test_pooling_gradients_for_a_tpu_get_two_idle_axes(monkeypatch):
    f = xf.grad(lambda x: xf.lax.reduce_window(x, -np.inf, xf.lax.max, [2], [1], "VALID").sum())
    got, text = lowered_as_for("tpu", monkeypatch, f, np.float32([1, 3, 2, 0]))
    assert got.tolist() == [0, 2, 1, 0] and "window_dimensions = array<i64: 1, 1, 2>" in text


def test_the_default_device_runs_callbacks_donates_and_talks_to_the_cpu():
    seen = []

    def step(x, _):
        xf.debug.callback(lambda x: seen.append(x.tolist()), x, ordered=True)
        return io_callback(np.square, x, x, ordered=True), None

    x = xf.device_put(np.float32([2]), xf.devices()[0])
    y = xf.jit(lambda x: xf.lax.scan(step, x, None, length=2)[0], donate_argnums=0)(x)
    assert seen == [[2], [4]] and x.is_deleted() and y.device is xf.devices()[0]
    assert xf.device_put(y, xf.devices("cpu")[1]).tolist() == [16]


def test_callbacks_fix_the_layout_of_their_arrays(monkeypatch):
    monkeypatch.setattr(placement, "platform_named", lambda name: "gpu")
    text = xf.jit(lambda x: xf.pure_callback(np.sin, x, x)).lower(np.eye(2)).as_text()
    assert text.count("dense<[1, 0]> : tensor<2xindex>") == 2


def test_only_the_branch_of_the_platform_is_lowered():
    f = lambda x: xf.lax.platform_dependent(x, cpu=xf.numpy.exp, default=xf.numpy.tanh)
    for g in (f, xf.grad(f)):
        assert "tanh" not in xf.jit(g).lower(0.0).as_text()
        assert xf.jit(g)(0.0) == 1


@pytest.mark.parametrize("node", ["/dev/nvidiactl", "/dev/dxg"])
def test_the_tests_pass_beside_a_gpu_without_its_plugin(node, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"os.path.exists = lambda path, real=os.path.exists: path == {node!r} or real(path)\n"
        "sys.modules['jax_plugins'] = None\n"
    )
    choices = ("JAX_PLATFORMS", "XLAFRONT_PLATFORMS", "CUDA_VISIBLE_DEVICES", "PYTEST_ADDOPTS")
    env = {name: value for name, value in os.environ.items() if name not in choices}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), env["PYTHONPATH"]])

    def python(*args):
        command, root = [sys.executable, *args], Path(__file__).parents[2]
        done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=root)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    assert "its plugin is missing" in python("-c", "import xlafront; xlafront.devices()").stderr
    doc_blocks = "tests/test_docs.py::test_code_blocks[architecture.md]"
    python("-m", "pytest", "-p", "no:cacheprovider", doc_blocks, "tests/debug/test_breakpoint.py")
