"""Dtypes: the supported set, the 32-bit default, and the promotion lattice."""

import functools
from typing import Any, Literal, Protocol, cast, overload

import ml_dtypes
import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.errors import TypePromotionError
from xlafront._src.base.source import warn
from xlafront._src.base.strictness import judges
from xlafront._src.values.sizes.dims import Dim

DType = np.dtype[Any]  # `key_dtype` passes for one.


class HasDType(Protocol):
    """Such as `xlafront.numpy.float32`, from which NumPy takes the dtype."""

    @property
    def dtype(self) -> DType: ...
    def __hash__(self) -> int: ...


DTypeLike = str | type | DType | HasDType | None  # None asks for the default.


class extended(np.generic):
    """The abstract scalar type of the dtypes that NumPy cannot represent."""


class prng_key(extended):
    """The abstract scalar type of PRNG keys."""


class KeyDType:
    """The dtype of a generator's keys, which refuse arithmetic.

    A threefry key is stored as one uint64. A wide key has twice the bits, and is stored in the only
    element that holds them, a complex128: see `ops/wide_keys.py`.
    """

    kind = "k"
    type = prng_key

    def __init__(self, generator: str, tag: str, storage: str, variable: str) -> None:
        self.generator, self.name, self.storage = generator, f"key<{tag}>", np.dtype(storage)
        self.itemsize, self._variable = self.storage.itemsize, variable

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self._variable


key_dtype = cast(DType, KeyDType("threefry2x32", "fry", "uint64", "key_dtype"))
rbg_dtype = cast(DType, KeyDType("rbg", "rbg", "complex128", "rbg_dtype"))
unsafe_rbg_dtype = cast(DType, KeyDType("unsafe_rbg", "urbg", "complex128", "unsafe_rbg_dtype"))
WIDE_KEYS = frozenset([rbg_dtype, unsafe_rbg_dtype])
float0 = np.dtype([("float0", np.void, 0)])  # The tangent of an integer: it holds no bits.

bool_ = np.dtype("bool")
int8, int16, int32, int64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
complex64, complex128 = np.dtype("complex64"), np.dtype("complex128")
bfloat16 = np.dtype(ml_dtypes.bfloat16)

_NARROW_INTS = {"int2": "i2", "int4": "i4", "uint2": "ui2", "uint4": "ui4"}
_NARROW_FLOATS = {
    f"float{width}_{layout}": f"f{width}{layout.upper()}"
    for width, layouts in [
        (4, ["e2m1fn"]),
        (8, ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]),
    ]
    for layout in layouts
}
_narrow = lambda names: [np.dtype(getattr(ml_dtypes, name)) for name in names]
NARROW_INTS, NARROW_FLOATS = _narrow(_NARROW_INTS), _narrow(_NARROW_FLOATS)

MLIR_NAMES: dict[DType, str] = {
    bool_: "i1",
    **{dtype: f"i{8 * dtype.itemsize}" for dtype in (int8, int16, int32, int64)},
    **{dtype: f"ui{8 * dtype.itemsize}" for dtype in (uint8, uint16, uint32, uint64)},
    **{dtype: f"f{8 * dtype.itemsize}" for dtype in (float16, float32, float64)},
    bfloat16: "bf16",
    complex64: "complex<f32>",
    complex128: "complex<f64>",
    **dict(zip(NARROW_INTS, _NARROW_INTS.values(), strict=True)),
    **dict(zip(NARROW_FLOATS, _NARROW_FLOATS.values(), strict=True)),
    key_dtype: "ui64",
    rbg_dtype: "complex<f64>",
    unsafe_rbg_dtype: "complex<f64>",
    float0: "i1",
}

# NumPy's kind letters, corrected for ml_dtypes; "k" is a key and "0" is float0.
KINDS: dict[DType, str] = {
    **{dtype: dtype.kind for dtype in MLIR_NAMES},
    **{dtype: dtype.name[0] for dtype in (*NARROW_INTS, *NARROW_FLOATS)},
    bfloat16: "f",
    float0: "0",
}

_TO_32_BITS = {int64: int32, uint64: uint32, float64: float32, complex128: complex64}
_PYTHON_TYPES: dict[Any, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}
_WEAK_NODES = {"i": int, "u": int, "f": float, "c": complex}


def storage_dtype(dtype: DType) -> np.dtype:
    """The NumPy dtype in which values are held, on the host and on devices."""
    if isinstance(dtype, KeyDType):
        return dtype.storage
    return bool_ if dtype == float0 else dtype


def as_dtype(dtype: DTypeLike) -> DType:
    """Resolve a dtype-like, without narrowing it."""
    if type(dtype) is KeyDType:
        return cast(DType, dtype)
    resolved = np.dtype(dtype)
    if not resolved.isnative:
        resolved = resolved.newbyteorder("=")
    if resolved not in KINDS:
        raise TypeError(f"Arrays hold numbers or booleans; dtype {resolved} is not supported.")
    return resolved


def canonicalize_dtype(dtype: DTypeLike, allow_extended_dtype: bool = True) -> DType:
    """The dtype that stands for `dtype`: its 32-bit counterpart unless x64 is enabled."""
    if not allow_extended_dtype and type(dtype) is KeyDType:
        raise ValueError(f"Expected a NumPy dtype, got {dtype}.")
    resolved = as_dtype(dtype)
    return resolved if local.settings.enable_x64 else _TO_32_BITS.get(resolved, resolved)


def requested_dtype(dtype: DTypeLike, function: str) -> DType:
    """Canonicalize a dtype that the user named, and say so if that loses precision."""
    canonical = canonicalize_dtype(dtype)
    if canonical != as_dtype(dtype) and not any(dtype is python for python in _PYTHON_TYPES):
        warn(
            f"{function}: dtype {as_dtype(dtype)} was requested, but 64-bit types are off, so "
            f"{canonical} is used. Turn them on with config.update('jax_enable_x64', True)."
        )
    return canonical


def default_int() -> np.dtype:
    return int64 if local.settings.enable_x64 else int32


def default_uint() -> np.dtype:
    return uint64 if local.settings.enable_x64 else uint32


def default_float() -> np.dtype:
    return float64 if local.settings.enable_x64 else float32


def default_complex() -> np.dtype:
    return complex128 if local.settings.enable_x64 else complex64


def to_inexact(dtype: DType) -> np.dtype:
    """The float dtype in which functions such as `sin` treat integers and booleans."""
    if KINDS[dtype] in "fc":
        return dtype
    return float64 if dtype in (int64, uint64) else float32


def to_complex(dtype: DType) -> np.dtype:
    return complex128 if to_inexact(dtype) in (float64, complex128) else complex64


def to_real(dtype: DType) -> np.dtype:
    return float32 if dtype == complex64 else float64 if dtype == complex128 else dtype


def bit_width(dtype: DType) -> int:
    if dtype in NARROW_INTS:
        return ml_dtypes.iinfo(dtype).bits
    return ml_dtypes.finfo(dtype).bits if dtype in NARROW_FLOATS else 8 * dtype.itemsize


def itemsize_bits(dtype: DTypeLike) -> int:
    """The number of bits in an element of `dtype`. A boolean has eight."""
    if dtype is None:
        raise ValueError("itemsize_bits needs a dtype, got None.")
    return bit_width(as_dtype(dtype))


def scalar_type_of(x: Any) -> type:
    """Python's `bool`, `int`, `float` or `complex`, whichever can stand for an element of `x`."""
    dtype = dtype_and_weakness(x)[0]
    if (kind := KINDS[dtype]) in "k0":
        raise TypeError(f"No Python number stands for an element of dtype {dtype}.")
    return _WEAK_NODES.get(kind, bool)


finfo = ml_dtypes.finfo
iinfo = ml_dtypes.iinfo

_ABSTRACT_TYPES = {
    "i": np.signedinteger,
    "u": np.unsignedinteger,
    "f": np.floating,
}


def issubdtype(a: DTypeLike, b: DTypeLike) -> bool:
    """NumPy's `issubdtype`, which also places bfloat16, the narrow dtypes and keys."""
    scalar_type = lambda t: (
        prng_key
        if type(t) is KeyDType
        else t
        if isinstance(t, type) and issubclass(t, np.generic)
        else np.dtype(t).type
    )
    sub, base = scalar_type(a), scalar_type(b)
    if issubclass(sub, base):
        return True
    if sub.__module__.startswith("ml_dtypes") and (kind := KINDS.get(np.dtype(sub))):
        return issubclass(_ABSTRACT_TYPES[kind], base)
    return False


# Each node's immediate successors. Python's int, float and complex stand for the weak types.
_LATTICE: dict[Any, list[Any]] = {
    "bool": [int],
    int: ["uint8", "int8", *_NARROW_INTS],
    "uint8": ["int16", "uint16"],
    "uint16": ["int32", "uint32"],
    "uint32": ["int64", "uint64"],
    "uint64": [float],
    "int8": ["int16"],
    "int16": ["int32"],
    "int32": ["int64"],
    "int64": [float],
    float: ["bfloat16", "float16", complex, *_NARROW_FLOATS],
    "bfloat16": ["float32"],
    "float16": ["float32"],
    "float32": ["float64", "complex64"],
    "float64": ["complex128"],
    complex: ["complex64"],
    "complex64": ["complex128"],
}


@functools.cache
def _upper_bounds(node: Any) -> frozenset[Any]:
    return frozenset([node]).union(*map(_upper_bounds, _LATTICE.get(node, [])))


def _least_upper_bound(nodes: set[Any], strict: bool) -> Any:
    common = frozenset.intersection(*map(_upper_bounds, nodes))
    least = next((node for node in common if _upper_bounds(node) == common), None)
    strong = {node for node in nodes if isinstance(node, str)}
    if least is not None and not (strict and len(nodes) > 1 and strong and strong != {least}):
        return least
    names = " and ".join(sorted(getattr(node, "__name__", node) for node in nodes))
    reason = " while numpy_dtype_promotion is 'strict'" if least is not None else ""
    raise TypePromotionError(
        f"{names} have no implicit common dtype{reason}. Convert one of them with astype."
    )


@functools.lru_cache(4096)
def _join(types: tuple[tuple[DType, bool], ...], x64: bool, strict: bool) -> tuple[DType, bool]:
    distinct = {dtype for dtype, _ in types}
    all_weak = all(weak for _, weak in types)
    if len(distinct) == 1:
        return types[0][0], all_weak
    nodes = {
        _WEAK_NODES.get(KINDS[dtype], dtype.name)
        if weak and (strict or not all_weak)
        else dtype.name
        for dtype, weak in types
    }
    least = _least_upper_bound(nodes, strict)
    dtype = _PYTHON_TYPES.get(least) or np.dtype(getattr(ml_dtypes, least, least))
    if not x64:
        dtype = _TO_32_BITS.get(dtype, dtype)
    return dtype, (all_weak or not isinstance(least, str)) and dtype != bool_


def join(*types: tuple[DType, bool], by: str | None = None) -> tuple[DType, bool]:
    """The (dtype, weak) pair to which the given pairs promote.

    Strict promotion applies only to the arguments of a function, which `by` names.
    """
    settings = local.settings
    strict = settings.numpy_dtype_promotion == "strict" and by is not None and judges(by)
    if strict and by != "result_type":  # As in JAX, a real array may meet its complex dtype.
        widened = {
            to_real(dtype): dtype for dtype, weak in types if KINDS[dtype] == "c" and not weak
        }
        types = tuple((widened.get(dtype, dtype), weak) for dtype, weak in types)
    return _join(types, settings.enable_x64, strict)


def dtype_and_weakness(x: Any) -> tuple[DType, bool]:
    """The canonical (dtype, weak) pair of a value or of a dtype-like."""
    python = x if type(x) is type else type(x)
    if python in _PYTHON_TYPES:
        return canonicalize_dtype(_PYTHON_TYPES[python]), python is not bool
    if python is Dim:
        return default_int(), True
    if not isinstance(x, type) and hasattr(x, "dtype"):
        return canonicalize_dtype(x.dtype), bool(getattr(x, "weak_type", False))
    if isinstance(x, int):  # An IntEnum, say.
        return default_int(), False
    return canonicalize_dtype(x), False


@overload
def result_type(*args: Any, return_weak_type_flag: Literal[False] = False) -> DType: ...
@overload
def result_type(*args: Any, return_weak_type_flag: Literal[True]) -> tuple[DType, bool]: ...
def result_type(*args: Any, return_weak_type_flag: bool = False) -> Any:
    """The dtype of an arithmetic operation on these values or dtypes."""
    if not args:
        raise ValueError("result_type needs at least one array or dtype.")
    types = [dtype_and_weakness(float if x is None else x) for x in args]
    dtype, weak = join(*types, by="result_type")
    if weak:
        kind = KINDS[dtype]
        dtype = default_uint() if kind == "u" else canonicalize_dtype(_WEAK_NODES[kind])
    return (dtype, weak) if return_weak_type_flag else dtype


def promote_types(a: DTypeLike, b: DTypeLike) -> DType:
    """The least dtype that both promote to. Python's int, float and complex count as weak."""
    pairs = tuple((as_dtype(t), t is int or t is float or t is complex) for t in (a, b))
    # Two dtypes of at most 32 bits stay within 32 bits, unless 64-bit types are on.
    x64 = local.settings.enable_x64 or any(dtype in _TO_32_BITS for dtype, _ in pairs)
    strict = local.settings.numpy_dtype_promotion == "strict" and judges("promote_types")
    return _join(pairs, x64, strict)[0]


def accumulator(dtype: DType) -> DType:
    """The dtype for a sum or a long formula: float32 in place of any narrower float."""
    return float32 if KINDS[dtype] == "f" and dtype.itemsize < 4 else dtype
