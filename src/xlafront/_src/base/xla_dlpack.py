"""The adapter for jaxlib's DLPack calls."""

from typing import Any

import numpy as np

from xlafront._src.base import xla


def export(buffer: xla.Buffer, stream: Any, max_version: Any, copied: bool) -> Any:
    """A capsule that shares the memory of a buffer on one device."""
    versioned = {"max_version": max_version, "copied": copied} if xla.VERSION >= (0, 12) else {}
    return xla.native.buffer_to_dlpack_managed_tensor(buffer, stream, **versioned)


def read(capsule: Any, cpu_device: Any) -> np.ndarray:
    """The contents of a capsule of host memory, in a dtype that NumPy cannot import itself."""
    return xla.fetch(xla.native.dlpack_managed_tensor_to_buffer(capsule, cpu_device, None))
