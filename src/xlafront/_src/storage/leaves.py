"""One leaf as a tensor and a JSON record, and back. docs/saving.md defines the records."""

from typing import Any

import numpy as np

from xlafront._src.api.effects.refs import new_ref
from xlafront._src.base.config import local
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.storage.extents import everything
from xlafront._src.storage.files import Tensor
from xlafront._src.storage.functions import held_numbers, is_function, refuse_state
from xlafront._src.storage.shards import blocks_of, check_all_here
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ConcreteArray, from_host
from xlafront._src.values.types import ShapedArray

Record = dict[str, Any]

_JSON_TYPES = (bool, int, float, str)
_name = lambda dtype: "float0" if dtype == dtypes.float0 else dtype.name
_DTYPES = {_name(dtype): dtype for dtype in dtypes.KINDS}


def dtype_of(record: Record) -> dtypes.DType:
    return _DTYPES[record["dtype"]]


def contents_of(ref: Ref) -> Array:
    """`ref[...]`, without the copy that reading makes of an array on several devices."""
    if ref._contents is None or local.trace.parent is not None:
        return ref[...]
    return ref._contents._alias()


def encode(leaf: Any) -> tuple[Record, Tensor | None]:
    """Check that a leaf can be saved, and describe it. Its values are not fetched yet."""
    if isinstance(leaf, Tracer):
        raise TypeError("it is traced. Save outside of jit, or from an io_callback.")
    if isinstance(leaf, Ref):
        record, tensor = encode(contents_of(leaf))
        return record | {"type": "ref"}, tensor
    if isinstance(leaf, ConcreteArray):
        check_all_here(leaf)
        record = {"type": "array", "dtype": _name(leaf.dtype), "weak": leaf.aval.weak_type}
        # The alias keeps the value, should another thread donate the array meanwhile.
        return record, Tensor(leaf.shape, leaf.aval.storage, blocks_of(leaf._alias()))
    if isinstance(leaf, (np.ndarray, np.generic)) and not isinstance(leaf, np.ma.MaskedArray):
        kind = "numpy" if isinstance(leaf, np.ndarray) else "numpy scalar"
        dtype = dtypes.as_dtype(leaf.dtype)
        value = np.broadcast_to(False, leaf.shape) if dtype == dtypes.float0 else np.asarray(leaf)
        tensor = Tensor(leaf.shape, dtypes.storage_dtype(dtype), [(everything(leaf.shape), value)])
        return {"type": kind, "dtype": _name(dtype)}, tensor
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


def _as_numpy(tensor: np.ndarray, dtype: dtypes.DType) -> np.ndarray:
    return np.zeros(tensor.shape, dtype) if dtype == dtypes.float0 else tensor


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
            return _as_numpy(tensor, _DTYPES[name])
        case {"type": "numpy scalar", "dtype": str(name)}:
            return _as_numpy(tensor, _DTYPES[name]).reshape(())[()]
        case {"type": "array", "dtype": str(name), "weak": bool(weak)}:
            return to_array(tensor, _DTYPES[name], weak)
        case {"type": "ref"}:
            return new_ref(decode(record | {"type": "array"}, tensor))
    raise ValueError(f"its record, of type {record['type']!r:.40}, is not one that save writes")


def adopt(value: np.ndarray, dtype: dtypes.DType, weak_type: bool = False) -> Array:
    """What was just read as an array, without a copy."""
    stored = np.zeros(value.shape, bool) if dtype == dtypes.float0 else value
    return from_host(stored, ShapedArray(value.shape, dtype, weak_type))


def to_array(value: np.ndarray, dtype: Any, weak_type: bool = False) -> Any:
    """An `Array`, unless 64-bit types are off and that would narrow it."""
    if dtypes.canonicalize_dtype(dtype) != dtype:
        return value
    return adopt(value, dtype, weak_type)
