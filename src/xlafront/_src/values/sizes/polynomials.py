"""Polynomials with integer coefficients, in a normal form of nested tuples."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple


class Factor(NamedTuple):
    """A variable, or one of `floordiv`, `mod`, `max` and `min` of two polynomials.

    `depth` is how deeply such operations nest in it, so that a factor sorts after its parts.
    """

    depth: int
    name: str
    operands: tuple["Polynomial", ...] = ()


Monomial = tuple[Factor, ...]  # Sorted, with a factor repeated for each power.
Polynomial = tuple[tuple[Monomial, int], ...]  # With coefficients, the most complex term first.


def complexity(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial[::-1]


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = collections.defaultdict(int)
    for monomial, coefficient in terms:
        sums[monomial] += coefficient
    return tuple([(m, sums[m]) for m in sorted(sums, key=complexity, reverse=True) if sums[m]])


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ()


def as_constant(p: Polynomial) -> int | None:
    return 0 if not p else None if p[0][0] else p[0][1]


def of_factors(*factors: Factor) -> Polynomial:
    return ((factors, 1),)


def variable(name: str) -> Polynomial:
    return of_factors(Factor(0, name))


def operation(name: str, p: Polynomial, q: Polynomial) -> Polynomial:
    depth = max(factor.depth for monomial, _ in (*p, *q) for factor in monomial)
    return of_factors(Factor(depth + 1, name, (p, q)))


def add(p: Polynomial, q: Polynomial, scale: int = 1) -> Polynomial:
    """`p + scale * q`."""
    return from_terms([*p, *[(monomial, scale * c) for monomial, c in q]])


def multiply(p: Polynomial, q: Polynomial) -> Polynomial:
    return from_terms((tuple(sorted(m + n)), c * d) for m, c in p for n, d in q)


def without(monomial: Monomial, part: Monomial) -> Monomial | None:
    """The quotient of two monomials, if it is one."""
    rest = list(monomial)
    for factor in part:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def divide(p: Polynomial, q: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A quotient, and a remainder none of whose terms is a multiple of the first term of `q`."""
    (lead, scale), quotient = q[0], constant(0)
    while True:
        multiples = [(without(m, lead), c // scale) for m, c in p if c % scale == 0]
        step = from_terms([(m, c) for m, c in multiples if m is not None][:1])
        if not step:
            return quotient, p
        quotient, p = add(quotient, step), add(p, multiply(step, q), -1)


def factors_in(p: Polynomial) -> Iterator[Factor]:
    """At any depth."""
    for monomial, _ in p:
        for factor in monomial:
            yield factor
            for operand in factor.operands:
                yield from factors_in(operand)


def variables_in(p: Polynomial) -> frozenset[str]:
    return frozenset(factor.name for factor in factors_in(p) if not factor.operands)


def replace(p: Polynomial, values: Mapping[Factor, Polynomial]) -> Polynomial:
    """`p` with some of its outermost factors replaced."""
    total = constant(0)
    for monomial, coefficient in p:
        term = constant(coefficient)
        for factor in monomial:
            term = multiply(term, values.get(factor, of_factors(factor)))
        total = add(total, term)
    return total


def spell(p: Polynomial) -> str:
    """As `symbolic_shape` reads it, here and in JAX."""
    text = ""
    for monomial, coefficient in p:
        powers = collections.Counter(monomial).items()
        parts = [_spell_factor(factor) + (f"^{n}" if n > 1 else "") for factor, n in powers]
        if abs(coefficient) != 1 or not parts:
            parts.insert(0, str(abs(coefficient)))
        text += f" {'-' if coefficient < 0 else '+'} {'*'.join(parts)}"
    return text.removeprefix(" +").strip() or "0"


def _spell_factor(factor: Factor) -> str:
    operands = ", ".join(map(spell, factor.operands))
    return f"{factor.name}({operands})" if operands else factor.name
