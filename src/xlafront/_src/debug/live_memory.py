"""What is holding the memory of devices."""

import gc
import gzip
import os
from pathlib import Path

from xlafront._src.runtime.devices import client
from xlafront._src.values.array import Array, ConcreteArray


def live_arrays(platform: str | None = None) -> list[Array]:
    """The arrays on `platform`, by default the default one, that have not been deleted or freed.

    Nothing keeps a list of them, so this searches Python's heap. Two of them may share memory.
    """
    runtime = client(platform)
    arrays = [x for x in gc.get_objects() if type(x) is ConcreteArray]
    return [x for x in arrays if not x.is_deleted() and x.sharding._devices[0].client is runtime]


def device_memory_profile(backend: str | None = None) -> bytes:
    """The buffers and executables of `backend`, as a compressed profile for the tool pprof.

    An array that NumPy computed has no buffer until a compiled program reads it.
    """
    return gzip.compress(client(backend).heap_profile())


def save_device_memory_profile(
    filename: str | os.PathLike[str], backend: str | None = None
) -> None:
    """Write `device_memory_profile(backend)` to the file `filename`."""
    Path(filename).write_bytes(device_memory_profile(backend))
