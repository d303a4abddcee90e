"""Finding and loading the CUDA plugin, libtpu and other PJRT plugins, none of which needs JAX."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from xlafront._src.runtime import cuda_versions
from xlafront._src.runtime.xla import jaxlib_version, native, profiler, xla_client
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
_TPU_CHIPS = frozenset(
    ["0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076", "0x007c", "0x0083"]
)
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")  # CPUs are among them, without SIMD units.
_LAUNCH_BARRIER = "--xla_tpu_use_enhanced_launch_barrier"
NAMING_VARIABLE = "PJRT_NAMES_AND_LIBRARY_PATHS"
EXTRAS = {"gpu": "cuda", "tpu": "tpu"}


def _find(package: str, pattern: str) -> Path | None:
    """A file of a top-level package, found without importing it: that would import JAX."""
    spec = importlib.util.find_spec(package)
    folders = (spec.submodule_search_locations or ()) if spec else ()
    return max((path for folder in folders for path in Path(folder).glob(pattern)), default=None)


def named_plugins() -> dict[str, Path]:
    """The plugins that the environment names, each with its library or a JSON file about it."""
    found = {}
    for entry in filter(None, os.environ.get(NAMING_VARIABLE, "").split(",")):
        name, _, path = entry.strip().partition(os.pathsep)
        if not name or not path:
            raise RuntimeError(f"{NAMING_VARIABLE} takes name{os.pathsep}path, not {entry!r}.")
        found[name] = Path(path)
    return found


def plugin_path(platform: str) -> Path | None:
    named = named_plugins()
    if path := named.get(platform) or (named.get("cuda") if platform == "gpu" else None):
        return path
    if platform not in EXTRAS:
        is_word = platform.isidentifier()
        return (
            _find("jax_plugins", f"xla_{platform}*/xla_{platform}_plugin.so") if is_word else None
        )
    if platform == "gpu":
        return _find("jax_plugins", "xla_cuda*/xla_cuda_plugin.so")
    chosen = os.environ.get("TPU_LIBRARY_PATH")
    return Path(chosen) if chosen else _find("libtpu", "libtpu.so")


def _required_plugin(platform: str) -> Path:
    path = plugin_path(platform)
    if path is None and platform in EXTRAS:
        raise RuntimeError(
            f"The {platform} plugin is not installed: pip install 'xlafront[{EXTRAS[platform]}]'"
        )
    if path is None:
        raise RuntimeError(
            f"The {platform} plugin is not installed. Install its maker's package, or set "
            f"{NAMING_VARIABLE}={platform}{os.pathsep}/path/to/plugin.so"
        )
    return path


def has_hardware(platform: str) -> bool:
    """Whether this machine has such an accelerator. It only reads local files."""
    if platform == "gpu":
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        return not hidden and any(map(os.path.exists, _NVIDIA_NODES))
    if platform == "rocm":
        for node in _AMD_NODES.glob("*/properties"):
            with contextlib.suppress(OSError):
                if re.search(r"^simd_count [1-9]", node.read_text(), re.MULTILINE):
                    return True
        return False
    for slot in _PCI_DEVICES.glob("*"):
        with contextlib.suppress(OSError):
            vendor, chip = ((slot / name).read_text().strip() for name in ("vendor", "device"))
            if vendor == _GOOGLE and chip in _TPU_CHIPS:
                return True
    return False


def _cuda_release() -> str:
    """Such as "cuda13". A plugin that the environment names may be anywhere."""
    path = _find("jax_plugins", "xla_cuda*/xla_cuda_plugin.so")
    return path.parent.name.removeprefix("xla_") if path else "cuda13"


def _cuda_file(pattern: str) -> Path | None:
    """A file from NVIDIA's wheels. CUDA 13 has one folder, and CUDA 12 one for each library."""
    own = _cuda_release().replace("cuda", "cu")
    return _find("nvidia", f"{own}/{pattern}") or _find("nvidia", f"*/{pattern}")


def cuda_toolkit() -> str | None:
    """The folder with ptxas and libdevice, if they came from wheels."""
    ptxas = _cuda_file("bin/ptxas")
    return str(ptxas.parent.parent) if ptxas else None


def _cuda_module(name: str) -> Any:
    return importlib.import_module(f"jax_{_cuda_release()}_plugin.{name}")


def _cuda_extension() -> Any:
    return _cuda_module("cuda_plugin_extension")


def _check_cuda_plugin() -> None:
    """jaxlib leaves out the kernels of a plugin of another release, and they fail much later."""
    release = _cuda_module("version").__version__
    if release.split(".")[:3] != jaxlib_version.split(".")[:3]:
        extra = "cuda12" if _cuda_release() == "cuda12" else "cuda"
        raise RuntimeError(
            f"The CUDA plugin is release {release}, but jaxlib is {jaxlib_version}. Install a "
            f"matching pair: pip install 'xlafront[{extra}]'"
        )


@functools.cache
def _load_cuda() -> Any:
    from jaxlib import gpu_linalg, gpu_solver, gpu_sparse

    path = _required_plugin("gpu")
    _check_cuda_plugin()
    for name in _CUDA_LIBRARIES:
        # The wheels' folders are not on the loader's path. XLA reports what it cannot find.
        if library := _cuda_file(f"lib/lib{name}.so.*"):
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


def register_cuda_kernel_type(name: str, capsules: dict[str, Any]) -> None:
    api = _load_cuda()
    _cuda_extension().register_custom_type(api, name, capsules)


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
    elif _LAUNCH_BARRIER not in (flags := os.environ.get("LIBTPU_INIT_ARGS", "")):
        os.environ["LIBTPU_INIT_ARGS"] = f"{flags} {_LAUNCH_BARRIER}=true".strip()
    libtpu_flags()  # Records what libtpu is about to read.
    api = xla_client.load_pjrt_plugin_dynamically("tpu", str(path))
    xla_client.initialize_pjrt_plugin("tpu")
    return api


@functools.cache
def _load_other(platform: str) -> tuple[Any, dict[str, Any]]:
    """A plugin of which we know only PJRT's interface, and the options for its client."""
    path = _required_plugin(platform)
    options: dict[str, Any] = {}
    if path.suffix == ".json":
        try:
            described = json.loads(path.read_bytes())
            path, options = described["library_path"], described.get("create_options") or {}
        except (ValueError, KeyError, TypeError) as error:
            raise RuntimeError(f"{path} must hold a JSON object with a library_path.") from error
    api = xla_client.load_pjrt_plugin_dynamically(platform, str(path))
    xla_client.initialize_pjrt_plugin(platform)
    return api, options


def start_client(platform: str, options: dict[str, Any], peer: Any) -> Any:
    """A client for this machine's accelerators. `peer` links it to other processes."""
    if platform == "gpu":
        _load_cuda()
        if not os.environ.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK"):
            cuda_versions.check(_cuda_module("_versions"))
        options = xla_client.generate_pjrt_gpu_plugin_options() | options
        return xla_client.make_c_api_client(_CUDA_NAME, options, peer)
    if platform != "tpu":
        own = _load_other(platform)[1]
        return xla_client.make_c_api_client(platform, own | (options if peer else {}), peer)
    if not has_hardware("tpu"):
        raise RuntimeError("This machine has no TPU.")
    _load_tpu()
    return xla_client.make_c_api_client("tpu", {}, peer)


@functools.cache
def register_profiler(platform: str) -> None:
    """Let profiles see the work on an accelerator that is in use."""
    load = {"gpu": _load_cuda, "tpu": _load_tpu}.get(platform)
    profiler().register_plugin_profiler(load() if load else _load_other(platform)[0])


@functools.cache
def software_versions(platform: str) -> tuple[object, ...]:
    """What besides jaxlib compiles for an accelerator that is in use, or is called by the code."""
    path = plugin_path(platform)
    size = path.stat().st_size if path else None
    if platform not in EXTRAS:  # Nothing else tells two builds apart.
        return size, path and path.stat().st_mtime_ns
    if platform == "tpu":  # The client's `platform_version` names the build.
        return (size,)
    versions, ptxas = _cuda_module("_versions"), _cuda_file("bin/ptxas") or shutil.which("ptxas")
    return (
        *(size, _cuda_release(), _cuda_module("version").__version__),
        *(cuda_versions.version_of(versions, "cuda_driver"), cuda_versions.installed(versions)),
        ptxas and subprocess.run([ptxas, "--version"], capture_output=True).stdout,
    )


def absent_devices(platform: str, topology: str, options: dict[str, Any]) -> list[Any]:
    """Devices that can be compiled for, but run nothing."""
    api = _load_cuda() if platform == "gpu" else _load_tpu()
    return native.get_c_api_topology(api, topology, options)._make_compile_only_devices()
