"""The `math` and `cmath` modules, and conversions between numbers."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from xlafront._src.base.modules import load_submodule
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.plain.calls.arithmetic import as_float, binary, raise_like
from xlafront._src.plain.flow.tapes import derived
from xlafront._src.plain.state.reading import has_traced, mapped
from xlafront._src.plain.state.session import refuse
from xlafront._src.plain.state.values import (
    bounds_of,
    is_python,
    kind_of,
    raw,
    wrap,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}
_RENAMED = {"phase": "angle", "pow": "power"}
# These raise for some finite arguments.
_PARTIAL = frozenset([
    "sqrt", "log", "log2", "log10", "log1p", "asin", "acos", "acosh", "atanh", "pow", "fmod",
    "gamma", "lgamma",
])  # fmt: skip
_TOTAL = frozenset([
    "sin", "cos", "tan", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "exp", "exp2", "expm1",
    "cbrt", "fabs", "copysign", "hypot", "degrees", "radians", "erf", "erfc", "phase", "isnan",
    "isinf", "isfinite",
])  # fmt: skip
_LARGEST_EXPONENT = math.log(sys.float_info.max)


def _numpy() -> Any:
    return load_submodule("xlafront", "numpy")


def _number(x: Any) -> Array:
    value = as_array(as_float(x))
    if value.size != 1:
        raise TypeError("only length-1 arrays can be converted to Python scalars")
    return value.reshape(()) if value.ndim else value


def to_float(x: Any) -> Any:
    if kind_of(x) == "c":
        raise TypeError("float() argument must be a string or a real number, not 'complex'")
    return derived(wrap(convert(_number(x), dtypes.default_float(), True), True), float, x)


def to_complex(real: Any, imag: Any = 0) -> Any:
    join, floats = load_submodule("xlafront", "lax").complex, dtypes.default_float()
    if "c" in (kind_of(real), kind_of(imag)):
        return wrap(_number(real) + _number(imag) * 1j, True)
    return wrap(join(*[convert(_number(x), floats) for x in (real, imag)]), True)


def to_int(function: Callable[[Any], int], x: Any) -> Any:
    """`int`, `round`, `floor`, `ceil` or `trunc`."""
    if kind_of(x) in "iu" and is_python(x):
        return x
    value, whole = _number(x), dtypes.default_int()
    if value.aval.kind == "f":
        value = getattr(_numpy(), "trunc" if function is int else function.__name__)(value)
        limit = -float(dtypes.iinfo(whole).min)
        raise_like(
            ~(abs(convert(value, dtypes.default_float())) < limit), OverflowError, function, x
        )
    bounds = (0, 1) if value.aval.kind == "b" else bounds_of(x)
    return derived(wrap(convert(value, whole, True), True, bounds), function, x)


def round_(x: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(round, x)
    return wrap(_numpy().round(_number(x), ndigits), is_python(x))


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    np_, (a, b) = _numpy(), map(_number, (a, b))
    allowed = np_.maximum(raw(rel_tol) * np_.maximum(abs(a), abs(b)), raw(abs_tol))
    return wrap((a == b) | (np_.isfinite(a - b) & (abs(a - b) <= allowed)), True)


def _dist(p: Any, q: Any) -> Any:
    return call_math(math.hypot, *[binary("sub", x, y) for x, y in zip(p, q, strict=True)])


def _gcd(function: Any, *args: Any) -> Any:
    return wrap(functools.reduce(getattr(_numpy(), function.__name__), map(raw, args)), True)


_HANDLERS: dict[Any, Callable[..., Any]] = {
    **{f: functools.partial(to_int, f) for f in (math.floor, math.ceil, math.trunc)},
    **{f: functools.partial(_gcd, f) for f in (math.gcd, math.lcm)},
    math.isclose: _isclose,
    math.dist: _dist,
}


def call_math(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = mapped(lambda x: x, args)
    if not has_traced((args, kwargs)):
        return function(*args, **kwargs)
    name, np_ = function.__name__, _numpy()
    if function in _HANDLERS:
        return _HANDLERS[function](*args, **kwargs)
    if name == "log" and len(args) == 2:
        return binary("truediv", *[call_math(function, x) for x in args])
    if name not in _PARTIAL and name not in _TOTAL:
        refuse(f"`{function.__module__}.{name}` cannot take traced values.")
    is_complex = function.__module__ == "cmath"
    values = [raw(to_complex(x)) if is_complex else as_array(raw(to_float(x))) for x in args]
    if name in _SPECIAL:
        ours = getattr(load_submodule("xlafront", "scipy").special, _SPECIAL[name])
    else:
        ours = getattr(np_, _RENAMED.get(name, name))
    result: Any = functools.reduce(ours, values, 0.0) if name == "hypot" else ours(*values)
    if name in _PARTIAL and not is_complex:
        raise_like(_is_outside(name, result, values), ValueError, function, *values)
    if function is math.exp:
        is_too_large = (values[0] > _LARGEST_EXPONENT) & (values[0] < math.inf)
        raise_like(is_too_large, OverflowError, function, *values)
    return derived(wrap(result, True), function, *args)


def _is_outside(name: str, result: Array, values: list[Array]) -> Array:
    """Whether the arguments are outside the function's domain. An overflow is an infinity."""
    x = values[0]
    if name in ("sqrt", "log", "log2", "log10", "log1p"):
        return x < 0 if name == "sqrt" else x <= -(name == "log1p")
    if name in ("gamma", "lgamma"):
        return (x <= 0) & (x % 1 == 0)
    is_pole = (x == 0) & (values[1] < 0) if name == "pow" else (abs(x) == 1) & (name == "atanh")
    is_number = functools.reduce(operator.and_, [value == value for value in values])
    return (is_number & (result != result)) | is_pole
