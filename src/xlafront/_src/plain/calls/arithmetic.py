"""Operators. On Python's numbers they raise what Python raises, and integers do not wrap around."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.base.source import describe, user_source
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.plain.calls.promotion import check_result, promoted
from xlafront._src.plain.calls.stacking import stacked, with_layout
from xlafront._src.plain.flow.tapes import derived
from xlafront._src.plain.state.bounds import REFLECTED, is_small_step, of_operation, with_facts
from xlafront._src.plain.state.failures import fail
from xlafront._src.plain.state.owners import users_method
from xlafront._src.plain.state.reading import ATOMS, has_traced, mapped, resolved
from xlafront._src.plain.state.session import current, note_births, refuse
from xlafront._src.plain.state.text import Late, as_python, combined
from xlafront._src.plain.state.values import (
    NUMBERS,
    Mutable,
    Scalar,
    Traced,
    Wide,
    bounds_of,
    example,
    fitting,
    is_python,
    kind_of,
    raw,
    widened,
    wrap,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
ARITHMETIC += ["and", "or", "xor", "lshift", "rshift"]
OPERATORS = {name: getattr(operator, f"__{name}__") for name in [*ARITHMETIC, *REFLECTED]}
_UFUNCS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "mod": np.mod},
    **{"floordiv": np.floor_divide, "pow": np.power, "matmul": np.matmul, "and": np.bitwise_and},
    **{"or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift, "eq": np.equal},
    **{"rshift": np.right_shift, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal},
}
_GROWING = ("add", "sub", "mul", "pow", "lshift")


def raise_like(
    failed: Any, kind: type[Exception], function: Callable[..., Any], *args: Any
) -> None:
    """If `failed`, raise at run time what `function` raises for the values of these numbers."""
    place = describe(user_source())

    def error(*values: np.ndarray) -> Exception:
        numbers = [*map(as_python, values)]
        try:
            result = function(*numbers)
        except (ArithmeticError, ValueError) as raised:
            return raised
        return kind(f"At {place}, Python gives {result!r}, which the traced dtype cannot hold.")

    fail(kind, failed, error, *map(raw, args))


def _as_int(x: Any) -> Any:
    if isinstance(x, Scalar) and kind_of(x) == "b":
        return Scalar(convert(x.value, dtypes.default_int(), True), True, (0, 1))
    return int(x) if type(x) is bool else x


def as_float(x: Any) -> Any:
    """An integer of Python's that meets a float, as the array library takes it."""
    return x.as_float() if type(x) is Wide else float(x) if type(x) is int else raw(x)


def _grown(name: str, a: Any, b: Any) -> Scalar:
    """For an integer that may not fit."""
    function = OPERATORS[name]
    is_wide = any(type(x) is Wide or (type(x) is int and not bounds_of(x)) for x in (a, b))
    if name in ("add", "sub") and not is_wide and (is_small_step(a) or is_small_step(b)):
        return Scalar(function(raw(a), raw(b)), True)
    left = widened(a)
    if name in ("pow", "lshift"):
        exponent = raw(b)
        rough = left.as_float() ** exponent if name == "pow" else left.as_float() * 2.0**exponent
        return Wide(function(left.value, exponent), rough)
    right = widened(b)
    rough = function(
        *[x.as_float() if type(y) is Wide else x.rough for x, y in ((left, a), (right, b))]
    )
    return Wide(function(left.value, right.value), rough)


def _check_power(a: Any, b: Any) -> bool:
    """Whether the power of two of Python's numbers is a float."""
    base, exponent, bounds = as_float(a), raw(b), bounds_of(b)
    is_natural = bool(bounds and bounds[0] >= 0)
    if not is_natural and (isinstance(b, Scalar) or b.real < 0):
        is_pole = as_array(base == 0) & (exponent.real < 0)
        raise_like(is_pole, ZeroDivisionError, operator.pow, a, b)
    kinds = kind_of(a) + kind_of(b)
    if kinds in ("if", "ff") and (isinstance(b, Scalar) or b % 1):
        raise_like(as_array(base < 0) & (exponent % 1 != 0), ValueError, operator.pow, a, b)
    if kinds != "ii" or is_natural:
        return kinds != "ii"
    if bounds or not isinstance(b, Scalar):
        return True
    raise_like(exponent < 0, ValueError, operator.pow, a, b)
    return False


def _on_python_numbers(name: str, a: Any, b: Any) -> Any:
    function = OPERATORS[name]
    if name not in ("and", "or", "xor") or kind_of(a) != kind_of(b):
        a, b = _as_int(a), _as_int(b)
    is_float = name == "truediv" or kind_of(a) in "fc" or kind_of(b) in "fc"
    if name in ("truediv", "floordiv", "mod"):
        bounds = bounds_of(b)
        if not (bounds and (bounds[0] > 0 or bounds[1] < 0)):
            zero = b.value * 0 if type(b) is Wide else b
            raise_like(as_float(b) == 0, ZeroDivisionError, function, _stand_in(a), zero)
    elif name == "pow":
        if _check_power(a, b):
            return wrap(as_array(as_float(a) * 1.0) ** raw(b), True)
    elif name in ("lshift", "rshift") and not ((bounds := bounds_of(b)) and bounds[0] >= 0):
        raise_like(raw(b) < 0, ValueError, function, 1, b)
    if is_float:
        return wrap(function(as_float(a), as_float(b)), True)
    bounds = of_operation(name, a, b)
    if bounds is None and name in _GROWING:
        return _grown(name, a, b)
    if type(a) is Wide and a.taped and name not in REFLECTED and current().may_unroll:
        refuse("This needs all the digits of an integer that may not fit.")
    if type(a) is Wide and name in REFLECTED and bounds_of(b):
        return wrap(select(a.fits(), function(a.value, raw(b)), function(a.rough, raw(b))), True)
    return wrap(function(raw(a), raw(b)), True, bounds)


def _stand_in(x: Any) -> Any:
    """A number of the same type, for an error that does not depend on its value."""
    return {"f": 1.0, "c": 1j}.get(kind_of(x), 1)


def _is_number(x: Any) -> bool:
    return isinstance(x, (*NUMBERS, np.ndarray, Array, Traced, Selected))


def _on_objects(name: str, a: Any, b: Any) -> Any:
    reflected = f"__{REFLECTED.get(name, f'r{name}')}__"
    forward, backward = users_method(a, f"__{name}__"), users_method(b, reflected)
    if forward is not None and (result := forward(b)) is not NotImplemented:
        return result
    is_left_to_it = forward is not None or _is_number(a) or not hasattr(a, f"__{name}__")
    if backward is not None and is_left_to_it and (result := backward(a)) is not NotImplemented:
        return result
    if isinstance(a, Traced) or isinstance(b, Traced):
        if name in ("eq", "ne"):
            return OPERATORS[name](example(a), example(b))
        if name == "mul" and isinstance(a if isinstance(b, Traced) else b, (list, tuple, str)):
            operator.index(raw(b if isinstance(b, Traced) else a))
        a, b = (raw(x) if isinstance(x, Traced) else x for x in (a, b))
    box = [OPERATORS[name](a, b)]
    note_births(box)
    return box[0]


def _as_operand(x: Any, other: Any) -> Any:
    """NumPy takes a list for an array."""
    is_array = type(other) in (Mutable, np.ndarray)
    if type(x) in (list, tuple, range) and is_array and (type(other) is Mutable or has_traced(x)):
        return wrap(stacked(x))
    return mapped(lambda y: y, x) if is_array else x


def binary(name: str, a: Any, b: Any) -> Any:
    function = OPERATORS[name]
    if type(a) in ATOMS and type(b) in ATOMS:
        return function(a, b)
    a, b = resolved(a), resolved(b)
    if type(a) is Late or type(b) is Late or (type(a) is str and name == "mod"):
        if name in REFLECTED:
            bool(a if type(a) is Late else b)
        return combined(name, a, b)
    a, b = _as_operand(a, b), _as_operand(b, a)
    if not (isinstance(a, Traced) or isinstance(b, Traced)) or not all(map(_is_number, (a, b))):
        return _on_objects(name, a, b)
    if is_python(a) and is_python(b):
        return with_facts(derived(_on_python_numbers(name, a, b), function, a, b), name, a, b)
    is_float = name != "pow" and (kind_of(a) in "fc" or kind_of(b) in "fc" or name == "truediv")
    left, right = (as_float(x) if type(x) is Wide and is_float else raw(x) for x in (a, b))
    ufunc = _UFUNCS[name]
    left, right = promoted(ufunc, (left, right), (a, b))
    result = function(left if type(left) is Selected else as_array(left), right)
    check_result(ufunc, result, (left, right))
    if isinstance(a, (Array, Selected)) or isinstance(b, (Array, Selected)):
        return result
    is_default = result.dtype == dtypes.default_int()
    result = wrap(result, False, of_operation(name, a, b) if is_default else None)
    return with_facts(derived(with_layout(result, a, b), function, a, b), name, a, b)


def unary(name: str, x: Any) -> Any:
    function, x = getattr(operator, name), resolved(x)
    if not isinstance(x, Traced):
        method = users_method(x, f"__{name}__")
        note_births(box := [function(x) if method is None else method()])
        return box[0]
    y = _as_int(x) if is_python(x) else x
    if type(y) is Wide and name != "invert":
        return derived(Wide(function(y.value), function(y.rough)), function, x)
    ends = [function(end) for end in bounds_of(y) or ()] if kind_of(y) == "i" else []
    bounds = fitting(0 if name == "abs" else min(ends), max(ends)) if ends else None
    return derived(with_layout(wrap(function(raw(y)), is_python(y), bounds), x), function, x)
