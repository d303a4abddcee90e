"""From what users pass to arrays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import ever_used, local
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import is_absent, refuse_waiting
from xlafront._src.runtime.transfer_guards import TO_DEVICE, guard_transfer
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, Array, ConcreteArray, Literal, from_host
from xlafront._src.values.dtypes import DType
from xlafront._src.values.forms import placed_type
from xlafront._src.values.sharding import Sharding, SingleDeviceSharding
from xlafront._src.values.sizes.dims import Dim
from xlafront._src.values.tilings import tiling_of
from xlafront._src.values.types import ShapedArray, ShapeDtypeStruct, with_tiling

PYTHON_SCALARS = frozenset([bool, int, float, complex])
_SCALAR_DTYPES: dict[type, tuple[DType, DType]] = {
    bool: (dtypes.bool_, dtypes.bool_),
    int: (dtypes.int32, dtypes.int64),
    float: (dtypes.float32, dtypes.float64),
    complex: (dtypes.complex64, dtypes.complex128),
}
_ALIGNMENT = 64  # XLA's CPU client adopts an aligned buffer instead of copying it.
_literals: Cache[Any, Literal] = Cache(2048)


def _overflow(value: Any, dtype: DType) -> OverflowError:
    hint = ""
    if dtype.itemsize == 4 and not local.settings.enable_x64:
        hint = " Turn on 64-bit types with config.update('jax_enable_x64', True)."
    return OverflowError(f"The integer {value} does not fit in {dtype}.{hint}")


def literal(value: Any, dtype: DType, weak_type: bool = False) -> Literal:
    """A Python number as a scalar of the given dtype. A symbolic size gives a traced one."""
    # 0.0 and -0.0 are equal as keys; complex numbers hide two such signs.
    key = (value if value and type(value) is not complex else repr(value), dtype, weak_type)
    found = _literals.get(key)
    if found is not None:
        return found
    aval = ShapedArray((), dtype, weak_type)
    if type(value) is Dim:
        return local.trace.size_as_array(value, aval)
    if aval.kind in "iu":
        limits = dtypes.iinfo(aval.dtype)
        if not limits.min <= value <= limits.max:
            raise _overflow(value, aval.dtype)
    elif type(value) is int and aval.kind in "fc":
        value = float(value)
    elif dtype in dtypes.WIDE_KEYS:  # Each half takes the value.
        value = np.array([value, value], np.uint64).view(aval.storage)[0]
    with np.errstate(all="ignore"):
        return _literals.put(key, Literal(aval, aval, None, np.array(value, aval.storage)))


def scalar_like(x: Any, value: Any) -> Literal:
    """A weak scalar of the dtype of an array or of a type."""
    return literal(value, x.dtype, True)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`numpy.empty`, at an address at which XLA's CPU client needs no copy."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def _private_copy(value: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if value.size <= SMALL:
        return np.array(value, dtype, order="C", subok=False)
    copy = aligned_empty(value.shape, dtype)
    np.copyto(copy, value, casting="unsafe")
    return copy


def from_numpy(
    value: np.ndarray, dtype: DType | None = None, weak_type: bool = False
) -> ConcreteArray:
    """Copy a NumPy array. Without a dtype it is canonicalized, and integers must fit."""
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
        raise ValueError("Masked arrays are not supported. Fill them first, with .filled(value).")
    if dtype is None:
        dtype = dtypes.canonicalize_dtype(value.dtype)
        if dtype.kind in "iu" and dtype.itemsize < value.dtype.itemsize and value.size:
            limits = np.iinfo(dtype)
            for extreme in (value.min(), value.max()):
                if not limits.min <= extreme <= limits.max:
                    raise _overflow(extreme, dtype)
    aval = ShapedArray(value.shape, dtype, weak_type)
    if aval.kind == "0":
        return from_host(np.zeros(aval.shape, bool), aval)
    if value.dtype == dtype:
        return from_host(_private_copy(value, aval.storage), aval)
    with np.errstate(all="ignore"):
        return from_host(_private_copy(value, aval.storage), aval)


def sent_directly(value: object, sharding: Sharding) -> xla.Buffer | None:
    """A large NumPy array on one accelerator, without the private copy that `from_numpy` makes.

    jaxlib has finished reading the array when it returns. None for any other value or place.
    """
    if type(value) is not np.ndarray or value.size <= SMALL or sharding.num_devices != 1:
        return None
    is_here = sharding.is_fully_addressable and not is_absent(sharding._devices[0])
    if not (is_here and type(sharding) is SingleDeviceSharding and _is_accelerator(sharding)):
        return None
    if value.dtype != dtypes.canonicalize_dtype(value.dtype) or value.dtype == dtypes.float0:
        return None
    refuse_waiting(sharding._devices[0])
    if ever_used.transfer_guard:
        guard_transfer(TO_DEVICE, typeof(value))
    return sharding._upload(np.asarray(value, order="C"), True)


def _is_accelerator(sharding: Sharding) -> bool:
    return sharding._devices[0].platform != "cpu"


def _once_per_trace(value: np.ndarray) -> ConcreteArray:
    """A table that a traced function uses many times is one constant, unless it has changed."""
    array, trace = from_numpy(value), local.trace
    if trace.parent is None:
        if ever_used.transfer_guard:
            guard_transfer(TO_DEVICE, array.aval)
        return array
    earlier = trace.converted.get(id(value))
    bits = lambda x: x._known().reshape(-1).view(np.uint8)
    if (
        earlier is None
        or earlier.is_deleted()
        or earlier.aval is not array.aval
        or (bits(earlier) != bits(array)).any()
    ):
        earlier = trace.converted[id(value)] = array
    return earlier


def as_array(x: Any) -> Array:
    """An array, a NumPy value or a Python number as an `Array`. Lists are refused."""
    if isinstance(x, Array):
        return x
    kind = type(x)
    if kind in PYTHON_SCALARS:
        return literal(x, _SCALAR_DTYPES[kind][local.settings.enable_x64], True)
    if isinstance(x, np.ndarray):
        return _once_per_trace(x)
    if isinstance(x, np.generic):
        array = from_numpy(np.asarray(x))
        return Literal(array.aval, array.aval, None, array._host)
    if isinstance(x, (int, float, complex)):  # A subclass, such as an IntEnum.
        return as_array(np.asarray(x)[()])
    if hasattr(kind, "__jax_array__"):
        return as_array(x.__jax_array__())
    raise not_an_array(x)


def guard_numbers(values: Iterable[object]) -> None:
    """Scalars are transfers where a program is called with them. Elsewhere they are constants."""
    for x in values:
        if isinstance(x, (int, float, complex, np.number, np.bool_)):
            guard_transfer(TO_DEVICE, as_array(x).aval)


def not_an_array(x: Any) -> TypeError:
    if isinstance(getattr(x, "aval", None), ShapedArray):
        return TypeError("Expected an array, got a Ref. Read it first: ref[...].")
    hint = " Convert it with xlafront.numpy.array(...)." if isinstance(x, (list, tuple)) else ""
    return TypeError(f"Expected an array or a scalar, got {type(x).__name__}: {x!r:.60}.{hint}")


def is_array_like(x: Any) -> bool:
    return isinstance(x, (Array, np.ndarray, np.generic, int, float, complex)) or hasattr(
        type(x), "__jax_array__"
    )


def as_operand(x: Any) -> Any:
    """`as_array`, but a ref passes as well."""
    if isinstance(x, Array) or isinstance(getattr(x, "aval", None), ShapedArray):
        return x
    return as_array(x)


def typeof(x: Any) -> ShapedArray:
    """The type of a value, as transformations see it.

    Args:
        x: an array, a scalar, a ref, or anything with a shape and a dtype.

    Returns:
        An object with `shape`, `dtype`, `weak_type`, and the `sharding` along explicit mesh axes.
    """
    if isinstance(x, ShapedArray):
        return x
    if isinstance(aval := getattr(x, "aval", None), ShapedArray):
        return aval
    if isinstance(x, (np.ndarray, ShapeDtypeStruct)) or (
        hasattr(x, "shape") and hasattr(x, "dtype") and not isinstance(x, type)
    ):
        dtype = dtypes.canonicalize_dtype(x.dtype)
        aval = ShapedArray(tuple(x.shape), dtype, bool(getattr(x, "weak_type", False)))
        sharding = getattr(x, "sharding", None)
        if isinstance(sharding, Sharding):
            return placed_type(aval, sharding)
        return with_tiling(aval, tiling_of(sharding, aval.shape))
    return as_array(x).aval
