"""What differs when the default device has memory and a queue of its own."""

import copy
import ctypes
import gzip
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.checks import assert_close, compilations, run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import extend, lax
from xlafront.experimental import io_callback

X = np.arange(12, dtype=np.float32).reshape(3, 4)
computed = xf.jit(lambda x: x + 0)


def test_the_default_device_is_an_accelerator():
    assert computed(X).device.platform != "cpu"


def test_small_operations_stay_where_their_operands_were_made():
    x = computed(X)
    with compilations() as count:
        noise = xf.random.normal(xf.random.split(xf.random.key(0))[1], (4, 4))
        y = xnp.linalg.solve(noise, xnp.tanh(X).T)[1:]
        assert count() == 0 and not y._is_remote()
    assert x.tolist() == X.tolist()
    for result in x * 2, x[1], xnp.median(x), xnp.array([x, x]), copy.copy(x), xf.new_ref(x)[...]:
        assert result._is_remote()
    assert_close(computed(y), np.linalg.solve(noise, np.tanh(X).T)[1:], scale=10)
    assert lax.platform_dependent(cpu=lambda: 0, default=lambda: 1) == 1


def test_callbacks_see_and_return_row_major_arrays():
    seen = []

    def f(x):
        xf.debug.callback(lambda x: seen.append(x.tolist()), x.T)
        return io_callback(np.cumsum, x.ravel(), x.T), xf.pure_callback(np.copy, x, x).T

    assert_close(xf.jit(f)(X), (np.cumsum(X.T), X.T))
    assert seen == [X.T.tolist()]


def test_callbacks_compute_on_the_cpu():
    big = computed(np.ones((300, 300), np.float32))
    nest = lambda f: xf.jit(lambda x: xf.pure_callback(lambda x: f(x @ big / 300), x, x))
    twice = nest(nest(lambda x: xnp.array(big) @ x))
    with ThreadPoolExecutor(4) as pool:
        assert {float(y[0, 0]) for y in pool.map(twice, [big] * 8)} == {300}


def test_a_callback_cannot_use_the_device_that_waits_for_it():
    device = xf.devices()[0]
    pinned, compiled = xf.device_put(X, device), computed.lower(X).compile()
    for use in lambda x: pinned + x, lambda x: xf.device_put(x, device), compiled:
        with pytest.raises(RuntimeError, match="waiting for it to return"):
            xf.jit(lambda x: xf.pure_callback(use, x, x))(X)
    assert_close(computed(pinned), X)


@pytest.mark.parametrize("mode", ["drop", "clip"])
def test_the_last_write_to_an_element_stays(mode):
    rows, columns = np.random.default_rng(0).integers(0, 9, (2, 4, 5000))
    values = np.arange(20_000, dtype=np.float32).reshape(4, 5000)
    write = lambda i, j, new: xnp.zeros((8, 8)).at[i, j].set(new, mode=mode)
    want, last = np.zeros((4, 9, 9), np.float32), 7 if mode == "clip" else 8
    want[np.arange(4)[:, None], np.minimum(rows, last), np.minimum(columns, last)] = values
    assert_close(xf.jit(xf.vmap(write))(rows, columns, values), want[:, :8, :8])


def test_executables_come_back_from_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("XLAFRONT_CACHE_DIR", str(tmp_path / "cache"))
    script = """
        import numpy as np, xlafront as xf

        @xf.jit
        def f(x):
            xf.debug.print("{}", x[0, 0])
            return xf.numpy.linalg.eigvals(x @ x).real.sum().round()

        print(f(np.diag(np.float32([2, 3]))), f.compile_stats().disk_loads)
    """
    assert [run_script(script), run_script(script)] == ["2.0\n13.0 0\n", "2.0\n13.0 1\n"]


def test_a_forked_child_cannot_read_the_device():
    run_script("""
        import os, warnings
        import pytest, xlafront as xf

        warnings.simplefilter("ignore", DeprecationWarning)
        x = xf.jit(lambda x: x + 1)(1.0).block_until_ready()
        if (child := os.fork()) == 0:
            with pytest.raises(RuntimeError, match="forked"):
                x.tolist()
            os._exit(int(xf.numpy.arange(4).sum()))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6
    """)


def test_a_profile_names_the_line_of_each_kernel(tmp_path):
    ranked = xf.jit(xf.named_call(lambda x: xnp.sort(x, axis=0), name="head"))
    ranked(X)
    with xf.profiler.trace(tmp_path):
        ranked(X).block_until_ready()
    (file,) = tmp_path.glob("plugins/profile/*/*.trace.json.gz")
    events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
    sources = [event["args"]["source"] for event in events if event.get("name") == "head/sort"]
    assert sources and all(source.startswith(__file__) for source in sources)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool", "complex64"])
def test_dlpack_with_pytorch(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, device="cuda").to(getattr(torch, dtype))
    for view in tensor, tensor.T, tensor[::2, 1::2], tensor[1, 1], tensor[:0]:
        assert xnp.from_dlpack(view).tolist() == view.tolist()
    x, before = xnp.from_dlpack(tensor), tensor.tolist()
    if dtype != "int64":  # That one is narrowed, on the host.
        assert x._is_remote()
        assert xnp.from_dlpack(tensor, copy=False).unsafe_buffer_pointer() == tensor.data_ptr()
    tensor.zero_()
    assert torch.from_dlpack(xf.jit(xnp.flip)(xnp.flip(x))).tolist() == before


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs CUDA's compiler")
def test_a_cuda_kernel(tmp_path):
    source, path = Path(__file__).with_name("kernel.cu"), tmp_path / "kernel.so"
    flags = ["-std=c++17", "-shared", "-Xcompiler", "-fPIC", "-arch=native", "-w"]
    subprocess.run(["nvcc", *flags, "-I", extend.ffi_include_dir(), source, "-o", path], check=True)
    extend.register_ffi_target("add_positions", ctypes.CDLL(path).AddPositions, "cuda")
    call = lambda x: extend.ffi_call("add_positions", x.T)(x.T)
    assert_close([call(X), xf.jit(call)(X)], [X.T + X.reshape(4, 3)] * 2)
