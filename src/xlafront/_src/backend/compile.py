"""From a StableHLO module to a loaded executable, cached in memory and on disk."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xlafront._src.backend import disk_cache, metadata
from xlafront._src.backend.lower import Program
from xlafront._src.backend.request import CompilerEffortLevel, Overrides
from xlafront._src.backend.runs import runtime_callbacks
from xlafront._src.base.caches import SizedCache
from xlafront._src.base.config import local, reporting
from xlafront._src.base.stats import record
from xlafront._src.runtime import votes, xla, xla_plugins
from xlafront._src.runtime.devices import backend_of, is_absent, is_local, platform_named
from xlafront._src.runtime.xla_flags import xla_flags
from xlafront._src.values.sharding import is_open
from xlafront._src.values.types import ShapedArray

# In lines of StableHLO. Each kernel takes memory mappings, of which Linux allows a process 65,530.
_loaded: SizedCache[Any, Any] = SizedCache(20_000)
_MAX_CPU_ELEMENTS = 1 << 35
# Here the processes of a program share the work of tuning its kernels, and wait for each other's.
_COMPILES_JOINTLY = ("gpu", "rocm")
_EFFORTS = ("optimization_level", "memory_fitting_level")  # Options that are not among XLA's flags.
_UNOPTIMIZED = ("xla_backend_optimization_level", 0), ("xla_llvm_disable_expensive_passes", True)
_MOST_TPU_ARGUMENTS = 2000  # More must be passed as one tuple.


def _options_for(devices: Sequence[Any]) -> Any:
    options = xla.compile_options(devices)
    build = options.executable_build_options
    if len(devices) > 1:
        options.num_partitions = len(devices)
        build.use_spmd_partitioning = build.use_shardy_partitioner = True
    if platform_named(backend_of(devices[0])) == "gpu":
        debug = build.debug_options
        debug.xla_gpu_cuda_data_dir = xla_plugins.cuda_toolkit() or debug.xla_gpu_cuda_data_dir
    return options


def _effort(name: str, level: Any) -> int:
    levels = CompilerEffortLevel.__members__
    try:
        return CompilerEffortLevel(levels.get(level, level)).value
    except ValueError:
        raise ValueError(f"{name} takes one of {', '.join(levels)}, not {level!r}.") from None


def compile_options(program: Program, overrides: Overrides) -> Any:
    placement = program.placement
    options = _options_for(placement.devices)
    options.env_option_overrides = [item for item in overrides if item[0] not in _EFFORTS]
    for name, level in overrides:
        if name == "optimization_level":
            options.executable_build_options.optimization_level = _effort(name, level)
        elif name == "memory_fitting_level":
            options.executable_build_options.memory_fitting_level = _effort(name, level)
    count = len(placement.in_shardings) + (program.code.callbacks is not None)
    if placement.platform == "tpu" and count > _MOST_TPU_ARGUMENTS:
        options.parameter_is_tupled_arguments = True
    if len(placement.devices) > 1:
        inputs = list(map(is_open, placement.in_shardings))
        if program.code.callbacks is not None:
            inputs.append(False)  # The id of the run.
        outputs = list(map(is_open, placement.out_shardings))
        build = options.executable_build_options
        build.allow_spmd_sharding_propagation_to_parameters = inputs or [False]
        build.allow_spmd_sharding_propagation_to_output = outputs or [False]
    return options


def _digest(contents: bytes) -> bytes:
    return hashlib.blake2b(contents, digest_size=20).digest()


def _configured() -> Overrides:
    """The compiler options that `config` stands for."""
    levels = [(name, getattr(local.settings, name)) for name in _EFFORTS]
    chosen = tuple(item for item in levels if item[1] != "UNKNOWN")
    return chosen + _UNOPTIMIZED if local.settings.disable_most_optimizations else chosen


def _dump(program: Program, folder: Path, digest: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    name = "".join(c if c.isalnum() else "_" for c in program.request.name)
    (folder / f"{name}-{digest.hex()[:12]}.mlir").write_text(program.code.text, encoding="utf-8")


def load(program: Program) -> Any:
    """Compile a program, unless one with the same text has been compiled."""
    xla.refuse_fork()
    digest = _digest(program.code.text.encode() + metadata.cache_key(program))
    overrides = tuple(dict(program.tuning + _configured() + program.request.options).items())
    key = (digest, program.placement.devices, overrides)
    if (found := _loaded.get(key)) is None:
        if folder := reporting("dump_ir_to"):
            _dump(program, Path(folder), digest)
        size = 16 + program.code.text.count("\n")
        found = _loaded.put(key, (_load(program, digest, overrides), size))
    return found[0]


def load_text(name: str, text: str, devices: tuple[Any, ...], aval: ShapedArray) -> Any:
    """`load`, for a module that no jaxpr stands behind. `name` and `aval` are for the log."""
    xla.refuse_fork()
    key = (digest := _digest(text.encode()), devices, ())
    if (found := _loaded.get(key)) is None:
        job = _Job(name, [aval], devices, _options_for(devices), digest)
        executable = _stored_or_compiled(job, lambda: xla.parse_module(text))
        found = _loaded.put(key, (executable, 16 + text.count("\n")))
    return found[0]


def forget(executables: Iterable[Any]) -> None:
    """Drop loaded executables from the cache in memory, so that they end with their last user."""
    unwanted = set(map(id, executables))
    _loaded.discard(lambda entry: id(entry[0]) in unwanted)


def _refuse_absurd_sizes(program: Program) -> None:
    """XLA's CPU compiler ends the process on these, where it ought to report a lack of memory."""
    largest = program.code.largest
    if largest.size >= _MAX_CPU_ELEMENTS * len(program.placement.devices):
        raise xla.XlaRuntimeError(
            f"RESOURCE_EXHAUSTED: {program.request.name} has a value of shape {largest.shape}, "
            f"which is too large for a CPU. The limit is {_MAX_CPU_ELEMENTS:,} elements per device."
        )


def load_kernels(targets: Iterable[str]) -> None:
    libraries = {kernel.partition("_")[0] for kernel in targets}
    if "lapack" in libraries:
        xla.load_lapack()
    if "cuhybrid" in libraries:
        xla_plugins.load_hybrid_kernels()


def _load(program: Program, digest: bytes, overrides: Overrides) -> Any:
    placement = program.placement
    if placement.platform == "cpu":
        _refuse_absurd_sizes(program)
    load_kernels(program.code.kernels)
    first, options = placement.devices[0], compile_options(program, overrides)
    job = _Job(program.request.name, program.jaxpr.in_avals, placement.devices, options, digest)
    if is_absent(first):
        return job.run("compile", first.client.compile, lambda: metadata.located_module(program))
    job = job._replace(
        overrides=overrides,
        left_open=list(map(is_open, placement.in_shardings + placement.out_shardings)),
        callbacks=runtime_callbacks(program.code.callbacks or (), first.client),
    )
    return _stored_or_compiled(job, lambda: metadata.located_module(program))


class _Job(NamedTuple):
    """One compilation, apart from its module.

    Attributes:
        left_open: for each input and output, whether the compiler chooses its sharding.
    """

    name: str
    in_avals: Sequence[object]
    devices: tuple[Any, ...]
    options: Any
    digest: bytes
    overrides: Overrides = ()
    left_open: Sequence[bool] = ()
    callbacks: Sequence[Any] = ()

    def run(self, step: str, method: Any, code: Callable[[], Any], *rest: Any) -> Any:
        start = time.perf_counter()
        executable = method(code(), xla.device_list(self.devices), self.options, *rest)
        record(step, self.name, start, self.in_avals)
        return executable


def _peers_can_load_too(job: _Job, has_loaded: bool) -> bool:
    """Where processes compile jointly, one that skipped its share would leave the rest waiting."""
    processes = {device.process_index for device in job.devices}
    if len(processes) == 1 or platform_named(backend_of(job.devices[0])) not in _COMPILES_JOINTLY:
        return True
    question = repr((job.digest, [d.id for d in job.devices], job.overrides, job.left_open))
    return votes.is_unanimous(_digest(question.encode()).hex(), has_loaded, len(processes))


def _stored_or_compiled(job: _Job, module: Callable[[], Any]) -> Any:
    client, executable, key = job.devices[0].client, None, ""
    if not any(map(is_local, job.devices)):  # It is a program of other processes.
        return job.run("compile", client.compile_and_load, module, job.callbacks)
    flags = xla_flags(platform_named(backend_of(job.devices[0]))) + repr(job.overrides)
    folder = None if "xla_dump" in flags else disk_cache.folder()  # A dump needs the compilation.
    if folder is not None:
        key = disk_cache.key_for(job.digest, job.devices, (job.overrides, job.left_open))
        if (payload := disk_cache.read(folder, key)) is not None:
            with contextlib.suppress(xla.XlaRuntimeError):
                read = client.deserialize_executable
                executable = job.run("load", read, lambda: payload, job.callbacks)
    if _peers_can_load_too(job, executable is not None) and executable is not None:
        return executable
    start = time.perf_counter()
    executable = job.run("compile", client.compile_and_load, module, job.callbacks)
    seconds = time.perf_counter() - start
    if folder is not None and seconds >= reporting("persistent_cache_min_compile_time_secs"):
        with contextlib.suppress(xla.XlaRuntimeError):  # Not every back end can serialize.
            disk_cache.write(folder, key, client.serialize_executable(executable))
    return executable
