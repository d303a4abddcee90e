"""Whether CUDA's libraries, the driver and the GPUs suit the plugin and each other.

`versions` is the plugin's `_versions` module. Each library packs its version into one integer.
"""

import warnings
from typing import Any, NamedTuple


class _Library(NamedTuple):
    """`prefix` starts the names of its functions in `versions`; `major` is that digit's weight."""

    name: str
    prefix: str
    major: int
    oldest: int

    def spelled(self, version: int) -> str:
        minor = 10 if self.prefix == "cuda_runtime" else 100
        return f"{version // self.major}.{version % self.major // minor}.{version % minor}"


_CUDNN = _Library("cuDNN", "cudnn", 10_000, 90_000)
_CUBLAS = _Library("cuBLAS", "cublas", 10_000, 120_100)
_LIBRARIES = (
    _Library("the CUDA runtime", "cuda_runtime", 1000, 12_010),
    _CUDNN,
    _CUBLAS,
    _Library("cuFFT", "cufft", 1000, 0),
    _Library("cuSPARSE", "cusparse", 1000, 12_100),
)
# By CUDA's major version: the oldest compute capability, times ten, and the oldest driver.
_OLDEST_GPU = {12: 52, 13: 75}
_OLDEST_DRIVER = {12: 525, 13: 580}
_USE_CUDA_12 = "uninstall the CUDA 13 plugin and install 'xlafront[cuda12]'"


def version_of(versions: Any, prefix: str) -> int | None:
    """None for what cannot be loaded."""
    try:
        return getattr(versions, f"{prefix}_get_version")()
    except (RuntimeError, SystemError):  # The second is a C++ exception that nothing translated.
        return None


def installed(versions: Any) -> dict[str, int | None]:
    return {library.name: version_of(versions, library.prefix) for library in _LIBRARIES}


def check(versions: Any) -> None:
    """Raise, with every problem and its remedy, unless programs can run and be trusted."""
    release = versions.cuda_runtime_build_version() // 1000
    found = installed(versions)
    problems = _driver_problems(versions, release)
    if not problems:  # Only then can the GPUs be asked about.
        gpus = _capabilities(versions)
        problems = _gpu_problems(gpus, release) + _library_problems(versions, found, release)
        problems = problems or _known_faults(versions, found, gpus)
    if problems:
        raise RuntimeError(
            "\n".join([*problems, "JAX_SKIP_CUDA_CONSTRAINTS_CHECK=1 skips these checks."])
        )


def _capabilities(versions: Any) -> list[int]:
    try:
        return [versions.cuda_compute_capability(i) for i in range(versions.cuda_device_count())]
    except SystemError:
        raise RuntimeError(
            "The CUDA driver found no GPU. See that nvidia-smi shows one, and that "
            "CUDA_VISIBLE_DEVICES does not hide it."
        ) from None


def _driver_problems(versions: Any, release: int) -> list[str]:
    needed = f"NVIDIA's driver {_OLDEST_DRIVER.get(release, 'for that release')} or later"
    driver = (version_of(versions, "cuda_driver") or 0) // 1000
    if not driver:
        return [f"No CUDA driver was found. Install {needed}."]
    if driver < release:
        other = f", or {_USE_CUDA_12}" if driver == 12 else ""
        return [
            f"The driver is for CUDA {driver}, and the plugin for CUDA {release}. "
            f"Install {needed}{other}."
        ]
    return []


def _gpu_problems(gpus: list[int], release: int) -> list[str]:
    oldest = _OLDEST_GPU.get(release, 0)
    return [
        f"GPU {i} has compute capability {capability / 10}, and CUDA {release} needs "
        f"{oldest / 10}. Hide it with CUDA_VISIBLE_DEVICES"
        + (f", or {_USE_CUDA_12}." if capability >= _OLDEST_GPU[12] else ".")
        for i, capability in enumerate(gpus)
        if capability < oldest
    ]


def _library_problems(versions: Any, found: dict[str, int | None], release: int) -> list[str]:
    remedy = (
        f"Run pip install --upgrade 'xlafront[{'cuda12' if release == 12 else 'cuda'}]', and see "
        "that LD_LIBRARY_PATH leads to no other copy."
    )
    problems = []
    for library in _LIBRARIES:
        version, oldest = found[library.name], library.oldest
        if library is _CUDNN:  # Only its patch releases are compatible in both directions.
            oldest = versions.cudnn_build_version() // 100 * 100
        if version is None:
            problems.append(f"Cannot load {library.name}. {remedy}")
        elif version < oldest:
            problems.append(
                f"Found {library.name} {library.spelled(version)}, but the plugin needs "
                f"{library.spelled(oldest)}. {remedy}"
            )
    return problems


def _known_faults(versions: Any, found: dict[str, int | None], gpus: list[int]) -> list[str]:
    """Releases that give wrong results."""
    cudnn, cublas = found[_CUDNN.name] or 0, found[_CUBLAS.name] or 0
    if 120_800 <= cublas < 130_200 and any(100 <= capability < 120 for capability in gpus):
        warnings.warn(
            f"On this GPU, cuBLAS {_CUBLAS.spelled(cublas)} can corrupt data when its kernels run "
            "beside others. Install cuBLAS 13.2 or later.",
            stacklevel=2,
        )
    remedy = "Install cuDNN 9.10.1 or later."
    if cudnn == 91_000 != versions.cudnn_build_version():
        return [f"cuDNN 9.10.0 mistakes the block-scaled dtypes of other releases. {remedy}"]
    if cudnn < 91_001 and cublas >= 120_900 and len(gpus) > 1:
        return [
            f"cuDNN {_CUDNN.spelled(cudnn)} with cuBLAS {_CUBLAS.spelled(cublas)} gets some "
            f"products wrong on several GPUs. {remedy}"
        ]
    return []
