"""Exchanging arrays with other libraries, with buffers and with files."""

from typing import Any

import numpy as np

from xlafront._src.backend.execute import placed
from xlafront._src.core.trace import Tracer
from xlafront._src.library.numpy.conversion import array, asarray
from xlafront._src.ops.parallel.placement import place
from xlafront._src.runtime import xla_dlpack
from xlafront._src.runtime.devices import default_backend, local_devices
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ConcreteArray, Literal, from_buffer, from_host
from xlafront._src.values.convert import typeof
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sharding import SingleDeviceSharding

_CPU, _CUDA, _ROCM = 1, 2, 10  # DLPack's device types.


def _exportable(x: Array) -> ConcreteArray:
    if isinstance(x, Tracer):
        x.__array__()  # Raises, with the history of the traced value.
    if not isinstance(x, ConcreteArray) or x.aval.kind in "k0":
        raise TypeError(f"DLPack carries numbers, not {x.aval}.")
    if x.sharding.num_devices > 1:
        raise BufferError("DLPack cannot describe an array on several devices.")
    return x


def dlpack_device(self: Array) -> tuple[int, int]:
    """The DLPack device type and number of the array's memory."""
    device = _exportable(self).device
    if device.platform == "cpu":
        return _CPU, 0
    if device.platform != "gpu":
        raise BufferError(f"DLPack does not cover {device.platform} devices.")
    return _ROCM if "rocm" in device.client.platform_version else _CUDA, device.local_hardware_id


def to_dlpack(
    self: Array,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule. Unless `copy`, it may share the array's memory: do not write to it."""
    x = _exportable(self)
    if dl_device is not None and tuple(dl_device) != dlpack_device(x):
        if tuple(dl_device) != (_CPU, 0) or copy is False:
            raise BufferError(f"Cannot export an array on {x.device} to the device {dl_device}.")
        x = placed(x, SingleDeviceSharding(local_devices(backend="cpu")[0]), True)
        return xla_dlpack.export(x._on_device(), None, max_version, True)
    # A value that is only on the host may be a view that other arrays share.
    copied = type(x) is Literal or (x._buffer is None if copy is None else copy)
    buffer = x.__copy__()._on_device() if copied else x._on_device()
    return xla_dlpack.export(buffer, stream, max_version, copied)


def _host_view(source: Any) -> np.ndarray:
    on_gpu = source.__dlpack_device__()[0] in (_CUDA, _ROCM)
    try:
        return np.from_dlpack(source, device="cpu") if on_gpu else np.from_dlpack(source)
    except (RuntimeError, BufferError) as error:
        if "dtype" not in str(error):
            raise
    capsule = source.__dlpack__(dl_device=(_CPU, 0)) if on_gpu else source.__dlpack__()
    return xla_dlpack.read(capsule, local_devices(backend="cpu")[0])


def _gpu_view(source: Any) -> ConcreteArray | None:
    """The object's own memory, if that is on one of our GPUs and can be used as it is."""
    kind, number = source.__dlpack_device__()
    ours = local_devices() if kind in (_CUDA, _ROCM) and default_backend() == "gpu" else ()
    device = next((x for x in ours if x.local_hardware_id == number), None)
    if device is None or (adopted := xla_dlpack.adopt(source, device)) is None:
        return None
    if (aval := typeof(adopted[0])).dtype != adopted[0].dtype:
        return None
    return from_buffer(adopted[1], aval, SingleDeviceSharding(device), False)


def from_dlpack(x: Any, /, device: Any = None, copy: bool | None = None) -> Array:
    """An array from any object that speaks DLPack.

    The data is copied, so that later writes to `x` do not change the array. `copy=False` shares
    its memory instead, and `x` must then stay as it is.
    """
    if isinstance(x, Array):
        return asarray(x, copy=copy, device=device)
    if not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise TypeError(
            f"from_dlpack needs __dlpack__ and __dlpack_device__; {type(x)} lacks them."
        )
    if (view := _gpu_view(x)) is not None:
        return place(view if copy is False else view.__copy__().block_until_ready(), device)
    host = x if isinstance(x, np.ndarray) else _host_view(x)
    if copy is not False:
        return array(host, device=device)
    aval = typeof(host)
    if aval.dtype != host.dtype or x.__dlpack_device__()[0] in (_CUDA, _ROCM):
        raise ValueError(f"from_dlpack cannot make this {aval} without a copy, but copy=False.")
    return place(from_host(host.view(), aval), device)


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Array:
    """A vector from a copy of raw bytes."""
    return array(np.frombuffer(buffer, dtype, count, offset))


def fromstring(string: str, dtype: DTypeLike = float, count: int = -1, *, sep: str) -> Array:
    """A vector from numbers written as text."""
    return array(np.fromstring(string, dtype, count, sep=sep))


def fromfile(*args: Any, **kwargs: Any) -> Array:
    """NumPy's `fromfile`. Under `jit`, the file is read once, while tracing."""
    return array(np.fromfile(*args, **kwargs))


def fromiter(*args: Any, **kwargs: Any) -> Array:
    """NumPy's `fromiter`. Under `jit`, the iterator is consumed once, while tracing."""
    return array(np.fromiter(*args, **kwargs))


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy's `load`. A `.npy` file of numbers gives an `Array`; all else stays as NumPy has it."""
    loaded = np.load(file, *args, **kwargs)
    if not isinstance(loaded, np.ndarray):
        return loaded
    if loaded.dtype == "V2":  # The format has no name for bfloat16.
        return array(loaded.view(dtypes.bfloat16))
    return array(loaded) if loaded.dtype.kind in "biufc" else loaded
