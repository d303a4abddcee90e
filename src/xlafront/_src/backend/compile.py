"""From a StableHLO module to a loaded executable, cached on the module's content."""

import hashlib
from typing import Any

import numpy as np

from xlafront._src.backend.host import runtime_callbacks
from xlafront._src.backend.lower import Program
from xlafront._src.base import xla, xla_plugins
from xlafront._src.base.caches import Cache
from xlafront._src.values.devices import is_absent, platform_named
from xlafront._src.values.sharding import is_open

_loaded: Cache[Any, Any] = Cache(1024)


def compile_options(program: Program) -> Any:
    options = xla.xla_client.CompileOptions()
    ids = np.array([[device.id for device in program.devices]])
    options.device_assignment = xla.xla_client.DeviceAssignment.create(ids)
    options.env_option_overrides = list(program.request.options)
    build = options.executable_build_options
    if len(program.devices) > 1:
        options.num_partitions = len(program.devices)
        build.use_spmd_partitioning = build.use_shardy_partitioner = True
        inputs = [*map(is_open, program.in_shardings), *[False] * (program.callbacks is not None)]
        outputs = list(map(is_open, program.out_shardings))
        build.allow_spmd_sharding_propagation_to_parameters = inputs or [False]
        build.allow_spmd_sharding_propagation_to_output = outputs or [False]
    if platform_named(program.devices[0].platform) == "gpu":
        debug = build.debug_options
        debug.xla_gpu_cuda_data_dir = xla_plugins.cuda_toolkit() or debug.xla_gpu_cuda_data_dir
    return options


def load(program: Program) -> Any:
    """Compile a program, unless one with the same text has been compiled."""
    digest = hashlib.blake2b(program.text.encode(), digest_size=20).digest()
    key = (digest, program.devices, program.request.options)
    return _loaded.get(key) or _loaded.put(key, _compile(program))


def _compile(program: Program) -> Any:
    if "lapack_" in program.text:
        xla.load_lapack()
    client, devices = program.devices[0].client, xla.xla_client.DeviceList(program.devices)
    if is_absent(program.devices[0]):
        return client.compile(program.module, devices, compile_options(program))
    callbacks = runtime_callbacks(program.callbacks or (), client)
    return client.compile_and_load(program.module, devices, compile_options(program), callbacks)
