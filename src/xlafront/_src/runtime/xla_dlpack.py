"""The adapter for jaxlib's DLPack calls."""

import ctypes
import math
from typing import Any, ClassVar

import ml_dtypes
import numpy as np

from xlafront._src.runtime import xla
from xlafront._src.runtime.xla_imports import without_importing_jax

_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a `DLManagedTensor`. jaxlib does not tell the type of what it imports."""

    _fields_: ClassVar[Any] = (
        *[("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2), ("ndim", ctypes.c_int32)],
        *[("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)],
        *[("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64))],
    )


def _row_major_type(capsule: Any) -> xla.BufferType | None:
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape, name = tuple(tensor.shape[: tensor.ndim]), _TYPE_NAMES.get(tensor.code)
    due = [math.prod(shape[axis + 1 :]) for axis in range(tensor.ndim)]
    strides = tensor.strides[: tensor.ndim] if tensor.strides else due
    matter = [axis for axis, size in enumerate(shape) if size > 1 and 0 not in shape]
    if name is None or any(strides[axis] != due[axis] for axis in matter):
        return None
    if strides != due:  # XLA would take the others for a transposed layout. None means row-major.
        tensor.strides = None
    name += "" if name == "bool" else str(tensor.bits)
    return xla.BufferType(shape, np.dtype(getattr(ml_dtypes, name, name)))


def _as_buffer(capsule: object, device: xla.Device, stream: int | None) -> xla.Buffer:
    convert = xla.native.dlpack_managed_tensor_to_buffer
    return without_importing_jax(convert, capsule, device, stream)


def adopt(source: Any, device: Any) -> tuple[xla.BufferType, xla.Buffer] | None:
    """A buffer that shares the memory of an object on a GPU, if its layout is XLA's."""
    stream = device.get_stream_for_external_ready_events()
    capsule = source.__dlpack__(stream=stream)
    if (kind := _row_major_type(capsule)) is None:
        return None
    buffer = _as_buffer(capsule, device, stream)
    return kind, xla.result_handler(kind, xla.runtime_sharding([device]))(buffer)


def export(buffer: xla.Buffer, stream: Any, max_version: Any, copied: bool) -> Any:
    """A capsule that shares the memory of a buffer on one device."""
    versioned = {"max_version": max_version, "copied": copied} if xla.VERSION >= (0, 12) else {}
    return xla.native.buffer_to_dlpack_managed_tensor(buffer, stream, **versioned)


def read(capsule: Any, cpu_device: Any) -> np.ndarray:
    """The contents of a capsule of host memory, in a dtype that NumPy cannot import itself."""
    return xla.fetch(_as_buffer(capsule, cpu_device, None))
