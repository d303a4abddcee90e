"""Results that outlive the donation or deletion of their operands.

A function with nothing to do, such as `ravel` of a vector, finds its operand to be the answer. The
user holds that as a second array, and expects it to stay when the first is donated. So it leaves
the library as an alias: another array on the same memory, which is copied only if one of the two
is donated while the other lives.
"""

from collections.abc import Iterable
from typing import TypeVar, cast

from xlafront._src.base.config import local
from xlafront._src.values.array import ConcreteArray

T = TypeVar("T")


def aliased(x: T) -> T:
    """An alias of a concrete array, or of each in a list or tuple. Anything else stays as it is.

    So does an array inside a transformation, which recognizes a constant by its identity.
    """
    if local.trace.parent is not None:
        return x
    if type(x) in (list, tuple):
        return cast(T, type(x)(map(aliased, cast("Iterable[object]", x))))  # type: ignore[call-arg]
    return cast(T, x._alias()) if isinstance(x, ConcreteArray) else x
