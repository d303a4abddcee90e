"""From a StableHLO module to a loaded executable, cached on the module's content."""

import hashlib
from typing import Any

import numpy as np

from xlafront._src.backend.host import trampoline
from xlafront._src.backend.lower import Program
from xlafront._src.base import xla
from xlafront._src.base.caches import Cache

_loaded: Cache[Any, Any] = Cache(1024)


def compile_options(program: Program) -> Any:
    options = xla.xla_client.CompileOptions()
    ids = np.array([[device.id for device in program.devices]])
    options.device_assignment = xla.xla_client.DeviceAssignment.create(ids)
    options.env_option_overrides = list(program.request.options)
    return options


def load(program: Program) -> Any:
    """Compile a program, unless one with the same text has been compiled."""
    digest = hashlib.blake2b(program.text.encode(), digest_size=20).digest()
    key = (digest, program.devices, program.request.options)
    return _loaded.get(key) or _loaded.put(key, _compile(program))


def _compile(program: Program) -> Any:
    if "lapack_" in program.text:
        xla.load_lapack()
    callbacks = [trampoline(i, call) for i, call in enumerate(program.callbacks or ())]
    return program.devices[0].client.compile_and_load(
        program.module,
        xla.xla_client.DeviceList(program.devices),
        compile_options(program),
        callbacks,
    )
