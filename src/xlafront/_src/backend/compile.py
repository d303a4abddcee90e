"""From a StableHLO module to a loaded executable, cached in memory and on disk."""

import contextlib
import hashlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xlafront._src.backend import disk_cache, metadata
from xlafront._src.backend.lower import Program
from xlafront._src.backend.request import Overrides
from xlafront._src.backend.runs import runtime_callbacks
from xlafront._src.base.caches import SizedCache
from xlafront._src.base.stats import record
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.devices import is_absent
from xlafront._src.runtime.xla_flags import xla_flags
from xlafront._src.values.sharding import is_open

# In lines of StableHLO. Each kernel takes memory mappings, of which Linux allows a process 65,530.
_loaded: SizedCache[Any, Any] = SizedCache(20_000)
_MAX_CPU_ELEMENTS = 1 << 35


def compile_options(program: Program, overrides: Overrides) -> Any:
    placement = program.placement
    options = xla.compile_options(placement.devices)
    options.env_option_overrides = list(overrides)
    build = options.executable_build_options
    if len(placement.devices) > 1:
        options.num_partitions = len(placement.devices)
        build.use_spmd_partitioning = build.use_shardy_partitioner = True
        inputs = list(map(is_open, placement.in_shardings))
        if program.code.callbacks is not None:
            inputs.append(False)  # The id of the run.
        outputs = list(map(is_open, placement.out_shardings))
        build.allow_spmd_sharding_propagation_to_parameters = inputs or [False]
        build.allow_spmd_sharding_propagation_to_output = outputs or [False]
    if placement.platform == "gpu":
        debug = build.debug_options
        debug.xla_gpu_cuda_data_dir = xla_plugins.cuda_toolkit() or debug.xla_gpu_cuda_data_dir
    return options


def load(program: Program) -> Any:
    """Compile a program, unless one with the same text has been compiled."""
    xla.refuse_fork()
    contents = program.code.text.encode() + metadata.cache_key(program)
    digest = hashlib.blake2b(contents, digest_size=20).digest()
    overrides = tuple(dict(program.tuning + program.request.options).items())
    key = (digest, program.placement.devices, overrides)
    if (found := _loaded.get(key)) is None:
        size = 16 + program.code.text.count("\n")
        found = _loaded.put(key, (_load(program, digest, overrides), size))
    return found[0]


def forget(executables: Iterable[Any]) -> None:
    """Drop loaded executables from the cache in memory, so that they end with their last user."""
    unwanted = set(map(id, executables))
    _loaded.discard(lambda entry: id(entry[0]) in unwanted)


def _cache_folder(program: Program, overrides: Overrides) -> Path | None:
    """The disk cache, unless the compilation itself is wanted, or other processes take part."""
    placement = program.placement
    flags = xla_flags(placement.platform) + " ".join(name for name, _ in overrides)
    here = placement.devices[0].client.process_index()
    if "xla_dump" in flags or any(device.process_index != here for device in placement.devices):
        return None
    return disk_cache.folder()


def _refuse_absurd_sizes(program: Program) -> None:
    """XLA's CPU compiler ends the process on these, where it ought to report a lack of memory."""
    largest = program.code.largest
    if largest.size >= _MAX_CPU_ELEMENTS * len(program.placement.devices):
        raise xla.XlaRuntimeError(
            f"RESOURCE_EXHAUSTED: {program.request.name} has a value of shape {largest.shape}, "
            f"which is too large for a CPU. The limit is {_MAX_CPU_ELEMENTS:,} elements per device."
        )


def _load(program: Program, digest: bytes, overrides: Overrides) -> Any:
    placement = program.placement
    if placement.platform == "cpu":
        _refuse_absurd_sizes(program)
    libraries = {kernel.partition("_")[0] for kernel in program.code.kernels}
    if "lapack" in libraries:
        xla.load_lapack()
    if "cuhybrid" in libraries:
        xla_plugins.load_hybrid_kernels()
    client, devices = placement.devices[0].client, xla.device_list(placement.devices)
    options = compile_options(program, overrides)
    start = time.perf_counter()

    def run(step: str, method: Any, code: Any, *rest: Any) -> Any:
        executable = method(code, devices, options, *rest)
        record(step, program.request.name, start, program.jaxpr.in_avals)
        return executable

    if is_absent(placement.devices[0]):
        return run("compile", client.compile, metadata.located_module(program))
    callbacks = runtime_callbacks(program.code.callbacks or (), client)
    folder = _cache_folder(program, overrides)
    build = lambda: run(
        "compile", client.compile_and_load, metadata.located_module(program), callbacks
    )
    if folder is None:
        return build()
    left_open = [is_open(sharding) for sharding in placement.in_shardings + placement.out_shardings]
    key = disk_cache.key_for(digest, placement.devices, (overrides, left_open))
    if (payload := disk_cache.read(folder, key)) is not None:
        with contextlib.suppress(xla.XlaRuntimeError):
            return run("load", client.deserialize_executable, payload, callbacks)
    executable = build()
    with contextlib.suppress(xla.XlaRuntimeError):  # Not every back end can serialize.
        disk_cache.write(folder, key, client.serialize_executable(executable))
    return executable
