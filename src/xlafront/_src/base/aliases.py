"""Results that outlive the donation or deletion of their operands.

A function with nothing to do, such as `ravel` of a vector, finds its operand to be the answer. The
user holds that as a second array, and expects it to stay when the first is donated. So it leaves
the library as an alias: another array on the same memory, which is copied only if one of the two
is donated while the other lives.
"""

from collections.abc import Iterable
from typing import Any, TypeVar, cast

from xlafront._src.base.config import local

T = TypeVar("T")


def aliased(x: T) -> T:
    """An alias of a concrete array, or of each in a list or tuple. Anything else stays as it is.

    So does an array inside a transformation, which recognizes a constant by its identity.
    """
    if local.trace.parent is not None:
        return x
    kind: Any = type(x)  # `ConcreteArray` is defined in a layer that this one cannot import.
    if kind is list or kind is tuple:
        return cast(T, kind(map(aliased, cast("Iterable[object]", x))))
    return kind._alias(x) if hasattr(kind, "_alias") else x
