"""Attaches Python's operators to `Array`."""

from collections.abc import Callable
from typing import Any

from xlafront._src.base.tracebacks import tidy
from xlafront._src.library.numpy import arithmetic, comparisons, products
from xlafront._src.values.array import Array
from xlafront._src.values.convert import is_array_like
from xlafront._src.values.exports import library_function

_COMMON = (Array, float, int)


def _operator(function: Callable[..., Array], reflected: bool = False) -> Callable[..., Any]:
    function = library_function(function)

    def forward(self: Array, other: Any) -> Any:
        try:
            if isinstance(other, _COMMON) or is_array_like(other):
                return function(self, other)
            return _defer(self, other)
        except Exception as error:
            tidy(error)
            raise

    def backward(self: Array, other: Any) -> Any:
        try:
            if isinstance(other, _COMMON) or is_array_like(other):
                return function(other, self)
            return _defer(self, other)
        except Exception as error:
            tidy(error)
            raise

    return backward if reflected else forward


def _defer(self: Array, other: Any) -> Any:
    # Python would fall back on repeating the list, or on comparing identities.
    if type(other) in (list, tuple, set, dict):
        raise TypeError(
            f"unsupported operand types: Array and {type(other).__name__}. "
            "Convert it with xlafront.numpy.array(...)."
        )
    return NotImplemented


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.true_divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "divmod": arithmetic.divmod,
    "pow": arithmetic.power,
    "matmul": products.matmul,
    "lshift": comparisons.left_shift,
    "rshift": comparisons.right_shift,
    "and": comparisons.bitwise_and,
    "or": comparisons.bitwise_or,
    "xor": comparisons.bitwise_xor,
}
_COMPARISONS = {
    "eq": comparisons.equal,
    "ne": comparisons.not_equal,
    "lt": comparisons.less,
    "le": comparisons.less_equal,
    "gt": comparisons.greater,
    "ge": comparisons.greater_equal,
}
_UNARY = {
    "neg": arithmetic.negative,
    "pos": arithmetic.positive,
    "abs": arithmetic.absolute,
    "invert": comparisons.invert,
}


def install() -> None:
    for name, function in _ARITHMETIC.items():
        setattr(Array, f"__{name}__", _operator(function))
        setattr(Array, f"__r{name}__", _operator(function, reflected=True))
    for name, function in _COMPARISONS.items():
        setattr(Array, f"__{name}__", _operator(function))
    for name, unary in _UNARY.items():
        setattr(Array, f"__{name}__", library_function(unary))
