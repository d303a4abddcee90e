"""Named plugins, CUDA's versions, and what accelerators are told. Stand-ins play the hardware."""

import json
import types

import numpy as np
import pytest

import xlafront as xf
from xlafront._src.backend import compile, disk_cache, placement
from xlafront._src.base.config import override
from xlafront._src.runtime import cuda_versions, devices, xla, xla_plugins
from xlafront._src.values import convert
from xlafront.experimental import io_callback


@pytest.fixture
def abacus(tmp_path, monkeypatch):
    """A plugin that the environment names, whose client is really a second CPU client."""
    described = {"library_path": "/opt/abacus.so", "create_options": {"beads": 7}}
    (tmp_path / "abacus.json").write_text(json.dumps(described))
    monkeypatch.setenv(xla_plugins.NAMING_VARIABLE, f"abacus:{tmp_path / 'abacus.json'}")
    monkeypatch.setattr(devices.state, "clients", dict(devices.state.clients))
    monkeypatch.setattr(xla_plugins, "_load_other", xla_plugins._load_other.__wrapped__)
    calls = []

    def make_client(name, options, peer):
        calls.append((name, options))
        return xla.xla_client.make_cpu_client(num_devices=8)

    monkeypatch.setattr(xla.xla_client, "load_pjrt_plugin_dynamically", lambda *a: calls.append(a))
    monkeypatch.setattr(xla.xla_client, "initialize_pjrt_plugin", lambda name: None)
    monkeypatch.setattr(xla.xla_client, "make_c_api_client", make_client)
    with override(platforms="cpu,abacus"):
        yield calls


def test_a_named_plugin_runs_programs_and_refuses_what_it_may_lack(abacus):
    device = xf.devices("abacus")[0]
    assert abacus == [("abacus", "/opt/abacus.so"), ("abacus", {"beads": 7})]
    x = xf.device_put(np.float32([1, 2]), device)
    y = xf.jit(xf.grad(lambda x: (x * x).sum()))(x)
    assert y.tolist() == [2, 4] and y.device is device
    with pytest.raises(NotImplementedError, match="not supported on abacus"):
        xf.jit(lambda x: xf.debug.print("{}", x))(x)


def test_a_plugin_that_cannot_be_loaded_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(xla_plugins.NAMING_VARIABLE, f"slate:{tmp_path / 'slate.so'}")
    with override(platforms="cpu,slate"), pytest.raises(RuntimeError, match="'slate'.*slate.so"):
        xf.devices("slate")
    monkeypatch.setenv(xla_plugins.NAMING_VARIABLE, "slate")
    with pytest.raises(RuntimeError, match="takes name:path"):
        xf.devices("slate")


def cuda(gpus=(90,), **changes):
    """The plugin's `_versions` module. A version of None cannot be loaded."""
    found = {"cuda_runtime": 13_000, "cuda_driver": 13_000, "cudnn": 91_200, "cublas": 130_200}
    found |= {"cufft": 12_000, "cusparse": 12_600} | changes

    def reader(version):
        def read():
            if version is None:
                raise SystemError("exception could not be translated")
            return version

        return read

    return types.SimpleNamespace(
        **{f"{name}_get_version": reader(version) for name, version in found.items()},
        cuda_runtime_build_version=lambda: 13_000,
        cudnn_build_version=lambda: changes.get("built_for", 91_200),
        cuda_device_count=lambda: len(gpus),
        cuda_compute_capability=gpus.__getitem__,
    )


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        (cuda(cuda_driver=None), "No CUDA driver.*580"),
        (cuda(cuda_driver=0), "No CUDA driver.*580"),
        (cuda(cuda_driver=12_040), r"driver is for CUDA 12.*xlafront\[cuda12\]"),
        (cuda(gpus=(90, 70)), "GPU 1 has compute capability 7.0.*CUDA_VISIBLE_DEVICES"),
        (cuda(cufft=None), "Cannot load cuFFT.*pip install"),
        (cuda(cudnn=90_801), "cuDNN 9.8.1, but the plugin needs 9.12.0"),
        (cuda(cudnn=91_000, built_for=90_800), "cuDNN 9.10.0.*9.10.1 or later"),
        (cuda(gpus=(90, 90), cudnn=90_800, built_for=90_800), "wrong on several GPUs"),
    ],
)
def test_an_unfit_cuda_is_named_with_its_remedy(versions, message):
    with pytest.raises(RuntimeError, match=message):
        cuda_versions.check(versions)


def test_a_cublas_that_is_unsafe_only_on_some_gpus():
    cuda_versions.check(cuda(cublas=130_000))
    with pytest.warns(UserWarning, match="cuBLAS 13.0.0 can corrupt"):
        cuda_versions.check(cuda(gpus=(100,), cublas=130_000))


def test_the_disk_cache_tells_software_and_topologies_apart(monkeypatch):
    monkeypatch.setattr(disk_cache, "platform_named", lambda name: "gpu")
    keys = set()
    for cudnn, topology in [(91_200, 1), (91_300, 1), (91_200, 2), (91_200, 1)]:
        monkeypatch.setattr(xla_plugins, "software_versions", lambda _, found=cudnn: (found,))
        monkeypatch.setattr(xla, "topology_fingerprint", lambda _, found=topology: found)
        keys.add(disk_cache.key_for(b"program", xf.devices()[:1], ()))
    assert len(keys) == 3


def test_levels_of_effort_reach_the_compiler():
    options = {"optimization_level": xf.CompilerEffortLevel.O1, "memory_fitting_level": "O3"}
    f = xf.jit(lambda x: x + 1, compiler_options=options)
    program = f.lower(1)._program
    build = compile.compile_options(program, program.request.options).executable_build_options
    assert (build.optimization_level, build.memory_fitting_level) == (19, 39) and f(1) == 2
    with pytest.raises(ValueError, match="optimization_level takes one of UNKNOWN, O0"):
        xf.jit(lambda x: x, compiler_options={"optimization_level": "fast"})(1)


def test_a_tpu_takes_many_arguments_as_a_tuple_and_receives_nothing_empty(monkeypatch):
    monkeypatch.setattr(placement, "platform_named", lambda name: "tpu")
    for count, is_tupled in [(2000, False), (2001, True)]:
        program = xf.jit(lambda xs: xs[0]).lower([1.0] * count)._program
        assert compile.compile_options(program, ()).parameter_is_tupled_arguments == is_tupled
    results = np.zeros(0, "f"), np.zeros(3, "f")
    text = xf.jit(lambda: io_callback(lambda: results, results)).lower().as_text()
    (received,) = [line for line in text.splitlines() if "stablehlo.recv" in line]
    assert "tensor<3xf32>" in received


def test_any_stride_suits_an_axis_of_size_one():
    x = np.lib.stride_tricks.as_strided(np.arange(6, dtype="f"), (2, 1, 3), (12, 4, 4))
    y = xf.dlpack.from_dlpack(x)
    assert xf.jit(lambda y: y + 1)(y).tolist() == (x + 1).tolist()


def test_a_large_array_is_not_copied_on_its_way_to_an_accelerator(monkeypatch):
    x, f = np.ones(1 << 15, "f"), xf.jit(lambda x: x + 1)
    for _ in range(60):
        f(x)
    monkeypatch.setattr(convert, "_is_accelerator", lambda sharding: True)
    monkeypatch.setattr(convert, "_private_copy", lambda *_: pytest.fail("it was copied"))
    results = [f(x), xf.device_put(x), xf.device_put(x, xf.devices()[1])]
    x[:] = 7
    assert [np.unique(y).tolist() for y in results] == [[2], [1], [1]]
    assert [y.committed for y in results] == [False, False, True]
