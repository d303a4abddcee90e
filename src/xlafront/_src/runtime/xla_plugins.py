"""Finding and loading the CUDA plugin and libtpu, neither of which needs JAX."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import os
import tempfile
from pathlib import Path
from typing import Any

from xlafront._src.runtime.xla import native, profiler, xla_client
from xlafront._src.runtime.xla_flags import libtpu_flags

# To load a stored executable, jaxlib looks for a plugin named "gpu" or "cuda". A name can be loaded
# only once per process, and JAX takes the second.
_CUDA_NAME = "gpu"
# In dependency order.
_CUDA_LIBRARIES = (
    *("cudart", "nvJitLink", "nvrtc", "cublasLt", "cublas", "nccl", "cupti"),
    *("cusparse", "cusolver", "cufft", "nvshmem_host", "cudnn"),
)
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_NODES = ("/dev/nvidiactl", "/dev/dxg")  # The second is WSL's.
_GOOGLE = "0x1ae0"  # Also the vendor of virtual disks and network cards.
_TPU_CHIPS = frozenset(["0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"])
EXTRAS = {"gpu": "cuda", "tpu": "tpu"}


def _find(package: str, pattern: str) -> Path | None:
    """A file of a top-level package, found without importing it: that would import JAX."""
    spec = importlib.util.find_spec(package)
    folders = (spec.submodule_search_locations or ()) if spec else ()
    return max((path for folder in folders for path in Path(folder).glob(pattern)), default=None)


def plugin_path(platform: str) -> Path | None:
    if platform == "gpu":
        return _find("jax_plugins", "xla_cuda*/xla_cuda_plugin.so")
    chosen = os.environ.get("TPU_LIBRARY_PATH")
    return Path(chosen) if chosen else _find("libtpu", "libtpu.so")


def _required_plugin(platform: str) -> Path:
    path = plugin_path(platform)
    if path is None:
        raise RuntimeError(
            f"The {platform} plugin is not installed: pip install 'xlafront[{EXTRAS[platform]}]'"
        )
    return path


def has_hardware(platform: str) -> bool:
    """Whether this machine has such an accelerator. It only reads local files."""
    if platform == "gpu":
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        return not hidden and any(map(os.path.exists, _NVIDIA_NODES))
    for slot in _PCI_DEVICES.glob("*"):
        with contextlib.suppress(OSError):
            vendor, chip = ((slot / name).read_text().strip() for name in ("vendor", "device"))
            if vendor == _GOOGLE and chip in _TPU_CHIPS:
                return True
    return False


def cuda_toolkit() -> str | None:
    """The folder with ptxas and libdevice, if they came from wheels."""
    ptxas = _find("nvidia", "cu*/bin/ptxas")
    return str(ptxas.parent.parent) if ptxas else None


def _cuda_extension() -> Any:
    release = _required_plugin("gpu").parent.name.removeprefix("xla_")
    return importlib.import_module(f"jax_{release}_plugin.cuda_plugin_extension")


@functools.cache
def _load_cuda() -> Any:
    from jaxlib import gpu_linalg, gpu_solver, gpu_sparse

    path = _required_plugin("gpu")
    for name in _CUDA_LIBRARIES:
        # The wheels' folders are not on the loader's path. XLA reports what it cannot find.
        if library := _find("nvidia", f"*/lib/lib{name}.so.*"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(library))
    api = xla_client.load_pjrt_plugin_dynamically(_CUDA_NAME, str(path))
    extension = _cuda_extension()
    for name, type_id in extension.ffi_types().items():
        extension.register_custom_type(api, name, type_id)
    targets = [(name, handler, 1) for name, handler in extension.ffi_handlers().items()]
    for kernels in (gpu_solver, gpu_linalg, gpu_sparse):
        targets += kernels.registrations()["CUDA"]
    for name, handler, api_version in targets:
        extension.register_custom_call_target(api, name, handler, "CUDA", api_version, 0)
    for kernels in (gpu_solver, gpu_linalg, gpu_sparse):
        for name in kernels.batch_partitionable_targets():
            xla_client.register_custom_call_as_batch_partitionable(name, api)
    xla_client.initialize_pjrt_plugin(_CUDA_NAME)
    return api


def register_cuda_kernel(name: str, handler: Any) -> None:
    api = _load_cuda()
    _cuda_extension().register_custom_call_target(api, name, handler, "CUDA", 1, 0)


@functools.cache
def load_hybrid_kernels() -> None:
    """Give LAPACK to the GPU's kernels that call it."""
    from jaxlib import gpu_solver

    gpu_solver.initialize_hybrid_kernels()


@functools.cache
def _load_tpu() -> Any:
    path = _required_plugin("tpu")
    if not has_hardware("tpu"):
        # Without these, libtpu asks a cloud metadata server which TPU it is running on.
        os.environ.update(TPU_SKIP_MDS_QUERY="1", ENABLE_RUNTIME_UPTIME_TELEMETRY="0")
        os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
        os.environ.setdefault("TPU_WORKER_ID", "0")
        os.environ.setdefault("TPU_WORKER_HOSTNAMES", "localhost")
        if "TPU_LOG_DIR" not in os.environ:
            os.environ["TPU_LOG_DIR"] = tempfile.mkdtemp(prefix="tpu-logs-")
    libtpu_flags()  # Records what libtpu is about to read.
    api = xla_client.load_pjrt_plugin_dynamically("tpu", str(path))
    xla_client.initialize_pjrt_plugin("tpu")
    return api


def start_client(platform: str, options: dict[str, Any], peer: Any) -> Any:
    """A client for this machine's accelerators. `peer` links it to other processes."""
    if platform == "gpu":
        _load_cuda()
        options = xla_client.generate_pjrt_gpu_plugin_options() | options
        return xla_client.make_c_api_client(_CUDA_NAME, options, peer)
    if not has_hardware("tpu"):
        raise RuntimeError("This machine has no TPU.")
    _load_tpu()
    return xla_client.make_c_api_client("tpu", {}, peer)


@functools.cache
def register_profiler(platform: str) -> None:
    """Let profiles see the work on an accelerator that is in use."""
    profiler().register_plugin_profiler(_load_cuda() if platform == "gpu" else _load_tpu())


def absent_devices(platform: str, topology: str, options: dict[str, Any]) -> list[Any]:
    """Devices that can be compiled for, but run nothing."""
    api = _load_cuda() if platform == "gpu" else _load_tpu()
    return native.get_c_api_topology(api, topology, options)._make_compile_only_devices()
