"""One leaf as a tensor and a JSON record, and back. docs/saving.md defines the records."""

from typing import Any

import numpy as np

from xlafront._src.api.effects.refs import new_ref
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.storage.functions import held_numbers, is_function, refuse_state
from xlafront._src.values import dtypes
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.convert import from_numpy

Record = dict[str, Any]

_JSON_TYPES = (bool, int, float, str)
_name = lambda dtype: "float0" if dtype == dtypes.float0 else dtype.name
_DTYPES = {_name(dtype): dtype for dtype in dtypes.KINDS}
_AS_BYTES = {*dtypes.NARROW_INTS, *dtypes.NARROW_FLOATS}


def _as_tensor(value: np.ndarray) -> np.ndarray:
    """The same bits, in a dtype that every release of safetensors has."""
    if value.dtype == dtypes.float0:
        return np.zeros(value.shape, bool)
    value = np.asarray(value, dtypes.as_dtype(value.dtype), order="C")
    if value.dtype.kind == "c":
        return value.reshape(-1).view(dtypes.to_real(value.dtype)).reshape(*value.shape, 2)
    return value.view(np.uint8) if value.dtype in _AS_BYTES else value


def _from_tensor(tensor: np.ndarray, dtype: Any) -> np.ndarray:
    if tensor.dtype != _as_tensor(np.zeros((), dtypes.storage_dtype(dtype))).dtype:
        raise ValueError(f"a tensor of {tensor.dtype} cannot hold {dtype}")
    if dtype == dtypes.float0:
        return np.zeros(tensor.shape, dtype)
    shape = tensor.shape[:-1] if dtype.kind == "c" else tensor.shape
    return tensor.reshape(-1).view(dtypes.storage_dtype(dtype)).reshape(shape)


def encode(leaf: Any) -> tuple[Record, np.ndarray | None]:
    if isinstance(leaf, Tracer):
        raise TypeError("it is traced. Save outside of jit, or from an io_callback.")
    if isinstance(leaf, Ref):
        record, tensor = encode(leaf[...])
        return record | {"type": "ref"}, tensor
    if isinstance(leaf, ConcreteArray):
        record = {"type": "array", "dtype": _name(leaf.dtype), "weak": leaf.aval.weak_type}
        return record, _as_tensor(leaf._peek())
    if isinstance(leaf, (np.ndarray, np.generic)) and not isinstance(leaf, np.ma.MaskedArray):
        kind = "numpy" if isinstance(leaf, np.ndarray) else "numpy scalar"
        dtype = dtypes.as_dtype(leaf.dtype)
        return {"type": kind, "dtype": _name(dtype)}, _as_tensor(np.asarray(leaf))
    if type(leaf) in _JSON_TYPES:
        return {"type": "json", "value": leaf}, None
    if type(leaf) is complex:
        return {"type": "complex", "value": [leaf.real, leaf.imag]}, None
    if type(leaf) is bytes:
        return {"type": "bytes", "value": leaf.hex()}, None
    if is_function(leaf):
        refuse_state(leaf)
        return {"type": "function", "value": str(leaf.__name__), "holds": held_numbers(leaf)}, None
    raise TypeError(
        f"it is of type {type(leaf).__name__}, and nothing is pickled. Register the type as a "
        "pytree node, or leave it out."
    )


def decode(record: Record, tensor: Any) -> Any:
    """The leaf that was saved. Of a function, only the name is left."""
    match record:
        case {"type": "json", "value": int() | float() | str() as value}:
            return value
        case {"type": "function", "value": str(name)}:
            return name
        case {"type": "complex", "value": [int() | float() as real, int() | float() as imag]}:
            return complex(real, imag)
        case {"type": "bytes", "value": str(digits)}:
            return bytes.fromhex(digits)
        case {"type": "numpy", "dtype": str(name)}:
            return _from_tensor(tensor, _DTYPES[name])
        case {"type": "numpy scalar", "dtype": str(name)}:
            return _from_tensor(tensor, _DTYPES[name]).reshape(())[()]
        case {"type": "array", "dtype": str(name), "weak": bool(weak)}:
            return to_array(_from_tensor(tensor, _DTYPES[name]), _DTYPES[name], weak)
        case {"type": "ref"}:
            return new_ref(decode(record | {"type": "array"}, tensor))
    raise ValueError(f"its record, of type {record['type']!r:.40}, is not one that save writes")


def to_array(value: np.ndarray, dtype: Any, weak_type: bool = False) -> Any:
    """An `Array`, unless it has 64 bits while those are off: narrowing would lose data."""
    if dtypes.canonicalize_dtype(dtype) != dtype:
        return value
    return from_numpy(value, dtype, weak_type)
