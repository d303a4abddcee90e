"""The options that say how exactly products and sums are computed."""

import enum
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.ops.products.dot_algorithms import DotAlgorithm, DotAlgorithmPreset, as_algorithm


class Precision(enum.Enum):
    """How exactly an accelerator multiplies float32 matrices. CPUs always use full precision."""

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2

    @classmethod
    def _missing_(cls, value: object) -> "Precision | None":
        return _PRECISIONS.get(value)

    def __repr__(self) -> str:
        return f"Precision.{self.name}"

    def __str__(self) -> str:
        return self.name


_PRECISIONS: dict[Any, Precision] = {
    **dict.fromkeys([None, "default", "bfloat16", "fastest"], Precision.DEFAULT),
    **dict.fromkeys(["high", "bfloat16_3x", "tensorfloat32"], Precision.HIGH),
    **dict.fromkeys(["highest", "float32"], Precision.HIGHEST),
    **{precision: precision for precision in Precision},
}
PrecisionLike = (
    str
    | Precision
    | tuple[str, str]
    | tuple[Precision, Precision]
    | DotAlgorithm
    | DotAlgorithmPreset
    | None
)
Precisions = tuple[Precision, Precision] | DotAlgorithm | None


def canonicalize_precision(precision: PrecisionLike) -> Precisions:
    """One precision per operand. None follows the `default_matmul_precision` option."""
    if precision is None:
        precision = local.settings.default_matmul_precision
        if precision is None or as_algorithm(precision):  # Algorithms are for matrix products.
            return None
    pair = precision if isinstance(precision, (tuple, list)) else (precision, precision)
    if len(pair) != 2 or not all(
        isinstance(p, (str, Precision)) and p in _PRECISIONS for p in pair
    ):
        raise ValueError(
            "precision must be None, a Precision, one of 'default', 'high' and 'highest', or a "
            f"pair of those, or for matrix products a DotAlgorithm or preset; got {precision!r}."
        )
    return _PRECISIONS[pair[0]], _PRECISIONS[pair[1]]


def refuse_reduction_order(reduction_order: Any) -> None:
    if reduction_order is not None:
        raise NotImplementedError("reduction_order is not supported: XLA chooses the order.")
