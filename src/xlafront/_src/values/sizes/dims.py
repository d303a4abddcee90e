"""`Dim`, a symbolic size, and the functions that take either that or an integer."""

import ast
import builtins
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeGuard

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.errors import InconclusiveDimensionOperation
from xlafront._src.base.tracebacks import with_line
from xlafront._src.values.sizes import polynomials as poly
from xlafront._src.values.sizes.bounds import Bounds, bounds
from xlafront._src.values.sizes.polynomials import Polynomial

# An `int` or a `Dim`. Shapes are annotated as integers, and a `Dim` does what they are used for.
Size = Any
_MAX_TEXT, _MAX_POWER, _MAX_TERMS = 2000, 16, 256  # A stored expression must not take for ever.
_TYPICAL = 128
_NO_VALUE = (
    "The symbolic size '{}' has no value yet, and Python needs one here. It can be part of a "
    "shape, the length of a scan, or an operand of an array function."
)


class SymbolicScope:
    """The variables of some symbolic shapes, and what is known about them.

    Sizes of different scopes cannot meet, even if their variables have the same names.

    Args:
        constraints_str: comparisons by `>=`, `<=` or `==`, such as `"t <= 1024"`. The left side of
            an equality is one product, and is replaced by the right side wherever it appears.
    """

    def __init__(self, constraints_str: Sequence[str] = ()) -> None:
        if isinstance(constraints_str, str):
            raise ValueError(f"Constraints are a sequence of strings: [{constraints_str!r}].")
        self._texts = tuple(constraints_str)
        self._rewrites: list[tuple[Polynomial, Polynomial]] = []
        self._facts: tuple[Polynomial, ...] = ()
        self._sources: tuple[str, ...] = ()  # For each fact, the constraint that it stems from.
        for text in sorted(self._texts, key=lambda text: "==" not in text):
            self._add(text)
        if operator.gt(*bounds((), self._facts)):
            raise ValueError(f"The constraints {list(self._texts)} are unsatisfiable.")

    def _add(self, text: str) -> None:
        parts = re.split("(>=|<=|==)", text)
        if len(parts) != 3:
            raise ValueError(f"A constraint has exactly one of >=, <= and ==, got {text!r}.")
        left, right = (_polynomial(parse_size(side, self)) for side in parts[::2])
        at_least, at_most = poly.add(left, right, -1), poly.add(right, left, -1)
        facts = {">=": [at_least], "<=": [at_most], "==": [at_least, at_most]}[parts[1]]
        if parts[1] == "==" and at_least:
            if len(left) != 1 or not left[0][0] or poly.divide(right, left)[0]:
                raise ValueError(
                    "The left side of an equality must be one product of variables that is not "
                    f"part of the right side, got {text!r}."
                )
            self._rewrites.append((left, right))
            if not any(factor.operands for factor in left[0][0]) and left[0][1] > 0:
                facts.append(poly.add(right, poly.constant(left[0][1]), -1))
        self._facts += tuple(facts)
        self._sources += (text,) * len(facts)

    def _size(self, p: Polynomial) -> Size:
        """A constant is a plain integer, so that static programs never meet a `Dim`."""
        for left, right in self._rewrites:
            quotient, rest = poly.divide(p, left)
            if quotient:
                return self._size(poly.add(rest, poly.multiply(quotient, right)))
        value = poly.as_constant(p)
        return Dim(p, self) if value is None else value

    def __repr__(self) -> str:
        return f"SymbolicScope({list(self._texts)})"


def _arithmetic(
    on_sizes: Callable[[Size, Size], Size] | None, on_arrays: Callable[[Any, Any], Any]
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """An operator and its reflection. Beside anything but an integer, a size is an array."""

    def apply(dim: "Dim", other: Any, order: int) -> Any:
        size = other if type(other) is Dim else _integer(other)
        if size is not None and on_sizes is not None:
            return on_sizes(*(dim, size)[::order])
        if isinstance(other, (int, float, complex, Dim)) or hasattr(other, "dtype"):
            return on_arrays(*(dim.__jax_array__(), other)[::order])
        return NotImplemented

    return lambda dim, other: apply(dim, other, 1), lambda dim, other: apply(dim, other, -1)


def _integer(x: Any) -> int | None:
    is_scalar = isinstance(x, np.ndarray) and not x.ndim and x.dtype.kind in "iu"
    return int(x) if is_scalar or isinstance(x, (int, np.integer)) else None


def _polynomial(size: Size) -> Polynomial:
    return size.polynomial if type(size) is Dim else poly.constant(size)


def _scope_of(a: Size, b: Size) -> SymbolicScope:
    scopes = {size.scope for size in (a, b) if type(size) is Dim}
    if len(scopes) > 1:
        raise with_line(
            ValueError(
                f"Invalid mixing of symbolic scopes: '{a}' and '{b}' come from different calls of "
                "symbolic_shape. Pass the `scope` of the first to the second."
            )
        )
    return scopes.pop()


def _add(a: Size, b: Size, scale: int = 1) -> Size:
    return _scope_of(a, b)._size(poly.add(_polynomial(a), _polynomial(b), scale))


@functools.lru_cache(4096)
def _multiply(a: Size, b: Size) -> Size:
    return _scope_of(a, b)._size(poly.multiply(_polynomial(a), _polynomial(b)))


def _alternatives(name: str, size: Size) -> list[Size]:
    """The two sizes of which this is the `max` or the `min`, if it is that plus something."""
    monomial, coefficient = (*_polynomial(size), ((), 0))[0]
    if coefficient != 1 or len(monomial) != 1 or monomial[0].name != name:
        return []
    rest = size - Dim(poly.of_factors(*monomial), size.scope)
    return [size.scope._size(p) + rest for p in monomial[0].operands]


def _opaque(name: str, a: Size, b: Size) -> Size:
    size = _scope_of(a, b)._size(poly.operation(name, _polynomial(a), _polynomial(b)))
    low, high = symbolic_dim_bounds(size)
    return int(low) if low == high else size


def _divmod(a: Size, b: Size) -> tuple[Size, Size]:
    scope = _scope_of(a, b)
    if type(b) is Dim:
        quotient, rest = map(scope._size, poly.divide(_polynomial(a), b.polynomial))
        if rest == 0 or (surely_at_least(rest, 0) and surely_at_least(b, rest + 1)):
            return quotient, rest
        return _opaque("floordiv", a, b), _opaque("mod", a, b)
    if b < 0:
        quotient, rest = _divmod(-a, -b)
        return quotient, -rest
    for name in ("max", "min"):  # Division keeps the order.
        if (choices := _alternatives(name, a)) and b > 1:
            quotient = _FUNCTIONS[name](*[choice // b for choice in choices])
            return quotient, a - b * quotient
    # Whole multiples go outside, so that `(n - 1) // 2 + 1` and `(n + 1) // 2` have one form.
    quotient = scope._size(poly.from_terms((m, c // b) for m, c in a.polynomial))
    rest = scope._size(poly.from_terms((m, c % b) for m, c in a.polynomial))
    if type(rest) is not Dim:
        return quotient + rest // b, rest % b
    common = math.gcd(b, *[c for m, c in rest.polynomial if m])
    rest, below = scope._size(poly.from_terms((m, c // common) for m, c in rest.polynomial)), 0
    if common > 1:
        below = dict(a.polynomial).get((), 0) % common
    b //= common
    return quotient + _opaque("floordiv", rest, b), common * _opaque("mod", rest, b) + below


class Dim:
    """A size that is an expression in variables, each of which is at least one.

    `==` says whether two sizes are the same expression, so it is false for `b` and 1 although `b`
    may be 1. An ordering that does not hold, or fail, for all values raises.
    """

    __slots__ = ("_hash", "polynomial", "scope")
    __array_priority__ = 1000  # So that NumPy's operators leave it to ours.

    def __init__(self, polynomial: Polynomial, scope: SymbolicScope) -> None:
        self.polynomial, self.scope, self._hash = polynomial, scope, hash((polynomial, id(scope)))

    __add__, __radd__ = _arithmetic(_add, operator.add)
    __sub__, __rsub__ = _arithmetic(lambda a, b: _add(a, b, -1), operator.sub)
    __mul__, __rmul__ = _arithmetic(_multiply, operator.mul)
    __divmod__, __rdivmod__ = _arithmetic(_divmod, divmod)
    __floordiv__, __rfloordiv__ = _arithmetic(lambda a, b: _divmod(a, b)[0], operator.floordiv)
    __mod__, __rmod__ = _arithmetic(lambda a, b: _divmod(a, b)[1], operator.mod)
    __truediv__, __rtruediv__ = _arithmetic(None, operator.truediv)
    _power, __rpow__ = _arithmetic(None, operator.pow)

    def __pow__(self, exponent: Any) -> Any:
        count = _integer(exponent)
        return self._power(exponent) if count is None or count < 0 else math.prod([self] * count)

    def __neg__(self) -> Size:
        return _add(0, self, -1)

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Size:
        return max_dim(self, -self)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if type(other) is Dim:
            return self.polynomial == other.polynomial and self.scope is other.scope
        return NotImplemented

    def _compare(self, other: Any, symbol: str, sign: int, margin: int) -> bool:
        """Whether `sign * (self - other) >= margin`."""
        if type(other) is float and (math.isinf(other) or other.is_integer()):
            if math.isinf(other):
                return sign * other < 0
            other = int(other)
        if type(other) is not Dim and _integer(other) is None:
            return NotImplemented
        low, high = symbolic_dim_bounds(sign * (self - other))
        if low >= margin or high < margin:
            return low >= margin
        raise with_line(
            InconclusiveDimensionOperation(
                f"Symbolic dimension comparison '{self}' {symbol} '{other}' is inconclusive: it "
                "depends on the sizes. If it always holds, say so in the `constraints` of "
                "symbolic_shape. For the larger or smaller of two sizes, use core.max_dim or "
                "core.min_dim."
            )
        )

    def __ge__(self, other: Any) -> bool:
        return self._compare(other, ">=", 1, 0)

    def __gt__(self, other: Any) -> bool:
        return self._compare(other, ">", 1, 1)

    def __le__(self, other: Any) -> bool:
        return self._compare(other, "<=", -1, 0)

    def __lt__(self, other: Any) -> bool:
        return self._compare(other, "<", -1, 1)

    def __jax_array__(self) -> Any:
        return local.trace.size_as_array(self)

    def __index__(self) -> NoReturn:
        raise TypeError(_NO_VALUE.format(self))

    def __int__(self) -> NoReturn:
        raise with_line(InconclusiveDimensionOperation(_NO_VALUE.format(self)))

    __float__ = __int__

    def __repr__(self) -> str:
        return poly.spell(self.polynomial)


def is_symbolic_dim(p: object) -> TypeGuard[Dim]:
    """Whether `p` is a symbolic size, as opposed to an integer."""
    return type(p) is Dim


def any_symbolic(*sizes: Size) -> bool:
    return Dim in map(type, sizes)


def as_size(x: Any) -> Size:
    """`operator.index`, which also lets a symbolic size pass."""
    return x if type(x) is Dim else operator.index(x)


def symbolic_dim_bounds(dimension: Size) -> Bounds:
    """The least and the greatest value of the size `dimension`, infinite where none is known."""
    if type(dimension) is Dim:
        return bounds(dimension.polynomial, dimension.scope._facts)
    return (operator.index(dimension),) * 2


def surely_at_least(a: Size, b: Size) -> bool:
    """`a >= b`, and false where that depends on a variable."""
    gap = a - b
    return gap >= 0 if type(gap) is not Dim else symbolic_dim_bounds(gap)[0] >= 0


def surely_above(a: Size, b: Size) -> bool:
    """`a > b`, and false where that depends on a variable."""
    return surely_at_least(a, b + 1)


def surely_equal(a: Size, b: Size) -> bool:
    """Unlike `==`, it also finds expressions equal that only have equal values."""
    return a == b or (any_symbolic(a, b) and symbolic_dim_bounds(a - b) == (0, 0))


def _extremum(name: str, larger: int, a: Size, b: Size) -> Size:
    if surely_at_least(a, b):
        return (b, a)[larger]
    if surely_at_least(b, a):
        return (a, b)[larger]
    for nested, other in ((a, b), (b, a)):  # `max(max(n, 0) - 1, 0)` is `max(n - 1, 0)`.
        for kept, dropped in itertools.permutations(_alternatives(name, nested), 2):
            if surely_at_least(other, dropped) if larger else surely_at_least(dropped, other):
                return _FUNCTIONS[name](kept, other)
    return _opaque(name, *sorted([a, b], key=_polynomial, reverse=True))


def max_dim(d1: Size, d2: Size) -> int:
    """The larger of the sizes `d1` and `d2`, which may be symbolic."""
    return _extremum("max", 1, d1, d2) if any_symbolic(d1, d2) else builtins.max(d1, d2)


def min_dim(d1: Size, d2: Size) -> int:
    """The smaller of the sizes `d1` and `d2`, which may be symbolic."""
    return _extremum("min", 0, d1, d2) if any_symbolic(d1, d2) else builtins.min(d1, d2)


def steps_between(start: Size, stop: Size, step: Size = 1) -> Size:
    """`len(range(start, stop, step))`."""
    if step < 0:
        start, stop, step = stop, start, -step
    return max_dim((stop - start + step - 1) // step, 0)


_FUNCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max_dim,
    "min": min_dim,
}
_OPERATORS: dict[type, Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def evaluate(size: Size, values: Mapping[str, Size]) -> Size:
    """A size with its variables replaced."""
    return evaluate_polynomial(size.polynomial, values) if type(size) is Dim else size


def typical(size: Size) -> int:
    """A number to plan with, where any choice is right and only its cost depends on the size."""
    if type(size) is not Dim:
        return size
    low, high = symbolic_dim_bounds(size)
    guess = sum(c * _TYPICAL ** len(monomial) for monomial, c in size.polynomial)
    return int(max(low, min(guess, high)))


def evaluate_polynomial(p: Polynomial, values: Mapping[str, Size]) -> Size:
    def value(factor: poly.Factor) -> Size:
        if not factor.operands:
            return values[factor.name]
        a, b = (evaluate_polynomial(q, values) for q in factor.operands)
        if b == 0 and factor.name in ("floordiv", "mod"):
            raise ValueError(f"The size '{poly.spell(poly.of_factors(factor))}' divides by zero.")
        return _FUNCTIONS[factor.name](a, b)

    return sum(math.prod(map(value, monomial), start=c) for monomial, c in p)


def parse_size(text: str, scope: SymbolicScope) -> Size:
    """The size that an expression spells. A power is written with `^`."""

    def read(node: ast.expr) -> Size:
        size = combine(node)
        if type(size) is Dim and (len(size.polynomial) > _MAX_TERMS or _degree(size) > _MAX_POWER):
            raise SyntaxError
        return size

    def combine(node: ast.expr) -> Size:
        match node:
            case ast.Constant(int(value)):
                return value
            case ast.Name(name):
                return scope._size(poly.variable(name.removeprefix("_")))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return -read(operand) if type(sign) is ast.USub else read(operand)
            case ast.BinOp(ast.Name() | ast.Call() as x, ast.Pow(), ast.Constant(int(count))):
                if count <= _MAX_POWER and len(_polynomial(base := read(x))) == 1:
                    return base**count
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](read(left), read(right))
            case ast.Call(ast.Name(name), [left, right], []) if name[1:] in _FUNCTIONS:
                return _FUNCTIONS[name[1:]](read(left), read(right))
        raise SyntaxError

    try:
        if len(text) > _MAX_TEXT:
            raise SyntaxError
        # With an underscore before each name, a variable may be called `in` or `class`.
        source = re.sub(r"\b(?=[^\W\d])", "_", text.strip()).replace("^", "**")
        return read(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, ZeroDivisionError):
        raise ValueError(
            f"Cannot read the symbolic size {text.strip()!r:.80}: syntax error. A size is made of "
            "integers, variables, +, -, *, ^, floordiv(a, b), mod(a, b), max(a, b) and min(a, b)."
        ) from None


def _degree(size: Dim) -> int:
    return len(size.polynomial[0][0])
