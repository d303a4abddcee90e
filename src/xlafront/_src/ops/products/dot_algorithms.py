"""Precisions for matrix products that spell out the types in which the hardware computes."""

import enum
from typing import Any, NamedTuple

from xlafront._src.values import dtypes
from xlafront._src.values.dtypes import DType, DTypeLike

TF32 = "tf32"  # TF32 is no dtype: such numbers are stored as float32.


class DotAlgorithm(NamedTuple):
    """A `precision` that rounds the operands to given types, and sums products in a third.

    With several primitive operations, an operand is split into that many parts or fewer, whose
    products make up a more exact result. The result's dtype is not affected.
    """

    lhs_precision_type: DTypeLike
    rhs_precision_type: DTypeLike
    accumulation_type: DTypeLike
    lhs_component_count: int = 1
    rhs_component_count: int = 1
    num_primitive_operations: int = 1
    allow_imprecise_accumulation: bool = False


class DotAlgorithmPreset(enum.Enum):
    """The usual algorithms, named LHS_RHS_ACCUMULATION. X3 means three primitive operations."""

    DEFAULT = enum.auto()
    ANY_F8_ANY_F8_F32 = enum.auto()
    ANY_F8_ANY_F8_F32_FAST_ACCUM = enum.auto()
    ANY_F8_ANY_F8_ANY = enum.auto()
    ANY_F8_ANY_F8_ANY_FAST_ACCUM = enum.auto()
    F16_F16_F16 = enum.auto()
    F16_F16_F32 = enum.auto()
    BF16_BF16_BF16 = enum.auto()
    BF16_BF16_F32 = enum.auto()
    BF16_BF16_F32_X3 = enum.auto()
    BF16_BF16_F32_X6 = enum.auto()
    BF16_BF16_F32_X9 = enum.auto()
    TF32_TF32_F32 = enum.auto()
    TF32_TF32_F32_X3 = enum.auto()
    F32_F32_F32 = enum.auto()
    F64_F64_F64 = enum.auto()

    def __repr__(self) -> str:
        return f"DotAlgorithmPreset.{self.name}"

    def __str__(self) -> str:
        return self.name


_TYPES = {"F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64", "TF32": TF32}


def as_algorithm(precision: Any) -> DotAlgorithm | DotAlgorithmPreset | None:
    """The algorithm that a `precision` argument names, if it names one."""
    if isinstance(precision, str):
        return DotAlgorithmPreset.__members__.get(precision)
    return precision if isinstance(precision, (DotAlgorithm, DotAlgorithmPreset)) else None


def spelled_out(
    algorithm: DotAlgorithm | DotAlgorithmPreset, x: DType, y: DType, result: DType
) -> DotAlgorithm | None:
    """The algorithm for operands and a result of these dtypes. Its own types are given by name."""
    if algorithm is DotAlgorithmPreset.DEFAULT:
        return None
    if any(dtypes.KINDS[dtype] != "f" for dtype in (x, y)):
        raise TypeError(f"The precision {algorithm} is for real floats, got {x} and {y}.")
    if isinstance(algorithm, DotAlgorithm):
        names = [t if t is TF32 else dtypes.as_dtype(t).name for t in algorithm[:3]]
        return DotAlgorithm._make([*names, *algorithm[3:]])
    words = algorithm.name.removeprefix("ANY_F8_ANY_").split("_")
    if words[0] != "F8":
        count = int(words[3][1:]) if words[3:] else 1
        return DotAlgorithm(_TYPES[words[0]], _TYPES[words[1]], _TYPES[words[2]], 1, 1, count)
    if dtypes.bit_width(x) != 8 or dtypes.bit_width(y) != 8:
        raise ValueError(f"The precision {algorithm} needs float8 operands, got {x} and {y}.")
    accumulation = _TYPES.get(words[1], result.name)
    return DotAlgorithm(x.name, y.name, accumulation, allow_imprecise_accumulation="FAST" in words)


def mirrored(algorithm: DotAlgorithm) -> DotAlgorithm:
    """The same algorithm, with the operands exchanged."""
    x, y, accumulation, x_parts, y_parts, *rest = algorithm
    return DotAlgorithm._make([y, x, accumulation, y_parts, x_parts, *rest])


def stored_as(algorithm: DotAlgorithm) -> list[DType]:
    """The dtypes of the two operands and of the result, as the hardware sees them."""
    is_split = algorithm.num_primitive_operations > 1
    operands = ["float32" if is_split or name == TF32 else name for name in algorithm[:2]]
    return [dtypes.as_dtype(name) for name in (*operands, algorithm.accumulation_type)]


def algorithm_text(algorithm: DotAlgorithm) -> str:
    types = [t if t == TF32 else dtypes.MLIR_NAMES[dtypes.as_dtype(t)] for t in algorithm[:3]]
    values = [*types, *[str(value).lower() for value in algorithm[3:]]]
    fields = zip(algorithm._fields, values, strict=True)
    return f"algorithm = <{', '.join(f'{name} = {value}' for name, value in fields)}>"
