"""The least and the greatest value that a polynomial can take, as far as that can be shown.

Each monomial counts as an unknown of its own. What is known about them is a list of linear facts,
from which Fourier-Motzkin elimination derives bounds that are true, if not always tight.
"""

import functools
import math
from collections.abc import Iterator

from xlafront._src.values.sizes import polynomials as poly
from xlafront._src.values.sizes.polynomials import Factor, Monomial, Polynomial

Facts = tuple[Polynomial, ...]  # Each is at least zero.
Bounds = tuple[float, float]  # Integers, or infinite.

_ONE = poly.constant(1)
_WANTED: Monomial = (Factor(0, ""),)  # Stands for the polynomial whose bounds are sought.
_MAX_FACTS = 200  # Elimination can square their number. Forgetting some only loosens the bounds.
_MAX_CASES = 4  # Nested distinctions of which operand of a `max` or a `min` wins.


@functools.lru_cache(4096)
def bounds(p: Polynomial, given: Facts, cases: int = _MAX_CASES) -> Bounds:
    """Facts that contradict each other give a least value above the greatest."""
    if not given and all(len(m) <= 1 and not any(f.operands for f in m) for m, _ in p):
        at_ones, signs = sum(c for _, c in p), {c > 0 for m, c in p if m}
        return -math.inf if False in signs else at_ones, math.inf if True in signs else at_ones
    if (common := math.gcd(*[c for m, c in p if m])) > 1:  # Its values are that far apart.
        low, high = bounds(tuple([(m, c // common) for m, c in p if m]), given, cases)
        return common * low + dict(p).get((), 0), common * high + dict(p).get((), 0)
    low, high = _by_elimination(p, given)
    choices = [f for m, _ in p for f in m if f.name in ("max", "min") and f.operands]
    if not choices or not cases:
        return low, high
    choice = max(choices)
    found = []
    for winner, loser in (choice.operands, choice.operands[::-1]):
        wins = poly.add(winner, loser, -1) if choice.name == "max" else poly.add(loser, winner, -1)
        known, *facts = (poly.replace(q, {choice: winner}) for q in (p, *given))
        found.append(bounds(known, (*facts, wins), cases - 1))
    return max(low, min(b[0] for b in found)), min(high, max(b[1] for b in found))


def _by_elimination(p: Polynomial, given: Facts) -> Bounds:
    gap = poly.add(((_WANTED, 1),), p, -1)
    facts, unknowns = {gap, poly.add((), gap, -1), *given}, {(), _WANTED}
    while new := {m for fact in facts for m, _ in fact} - unknowns:
        unknowns |= new
        facts.update(fact for monomial in new for fact in _facts_about(monomial, given))
    for unknown in sorted(unknowns - {(), _WANTED}, key=lambda m: (m[-1], m), reverse=True):
        facts = _eliminate(facts, unknown)
    low, high = -math.inf, math.inf
    for fact in map(dict, facts):
        scale, offset = fact.get(_WANTED, 0), fact.get((), 0)
        if scale > 0:
            low = max(low, -(offset // scale))
        elif scale < 0:
            high = min(high, offset // -scale)
        elif offset < 0:
            return math.inf, -math.inf
    return low, high


def _eliminate(facts: set[Polynomial], unknown: Monomial) -> set[Polynomial]:
    weighted = [(dict(fact).get(unknown, 0), fact) for fact in facts]
    derived = {
        _tightened(poly.add(poly.multiply(above, poly.constant(-d)), below, c))
        for c, above in weighted
        if c > 0
        for d, below in weighted
        if d < 0
    }
    kept = derived | {fact for c, fact in weighted if not c}
    return set(sorted(kept, key=lambda fact: (len(fact), fact))[:_MAX_FACTS])


def _tightened(fact: Polynomial) -> Polynomial:
    """The unknowns are integers, so `2*a - 1 >= 0` means `a - 1 >= 0`."""
    common = math.gcd(*[c for m, c in fact if m]) or 1
    return tuple([(m, c // common) for m, c in fact if c // common])


@functools.lru_cache(4096)
def _facts_about(monomial: Monomial, given: Facts) -> Facts:
    # The parts are bounded without the facts that mention the whole, or this would never end.
    size = _weight(monomial)
    simpler = tuple(fact for fact in given if all(_weight(m) < size for m, _ in fact))
    if len(monomial) > 1:
        return tuple(_facts_about_product(monomial, simpler))
    return tuple(_facts_about_factor(monomial[0], simpler))


def _weight(monomial: Monomial) -> tuple[int, int]:
    return max((factor.depth for factor in monomial), default=0), len(monomial)


def _factor_bounds(factor: Factor, given: Facts) -> Bounds:
    """The facts about a division by a variable hold a product, which must not lead back to them."""
    is_simpler = lambda m: m == (factor,) or _weight(m) < (factor.depth, 1 if factor.depth else 2)
    given = tuple(fact for fact in given if all(is_simpler(m) for m, _ in fact))
    if factor.name in ("floordiv", "mod") and factor.operands:
        a, b = factor.operands
        if poly.as_constant(b) is None:
            given = tuple(fact for fact in given if (factor,) not in dict(fact))
            is_natural = bounds(b, given)[0] >= 1 and bounds(a, given)[0] >= 0
            return 0 if is_natural else -math.inf, math.inf
    return bounds(poly.of_factors(factor), given)


def _facts_about_product(monomial: Monomial, given: Facts) -> Iterator[Polynomial]:
    whole, ranges = poly.of_factors(*monomial), [_factor_bounds(f, given) for f in monomial]
    for i, (low, high) in enumerate(ranges):
        if all(least >= 0 for j, (least, _) in enumerate(ranges) if j != i):
            rest = poly.of_factors(*monomial[:i], *monomial[i + 1 :])
            if math.isfinite(low):
                yield poly.add(whole, rest, -int(low))
            if math.isfinite(high):
                yield poly.add(poly.multiply(rest, poly.constant(int(high))), whole, -1)


def _facts_about_factor(factor: Factor, given: Facts) -> Iterator[Polynomial]:
    value = poly.of_factors(factor)
    if not factor.operands:
        yield poly.add(value, _ONE, -1)
        return
    a, b = factor.operands
    if factor.name in ("max", "min"):
        for operand in (a, b):
            larger, smaller = (value, operand) if factor.name == "max" else (operand, value)
            yield poly.add(larger, smaller, -1)
        least = min(bounds(operand, given)[0] for operand in (a, b))
        if factor.name == "min" and math.isfinite(least):
            yield poly.add(value, poly.constant(int(least)), -1)
        return
    if bounds(b, given)[0] < 1:
        return
    quotient = poly.operation("floordiv", a, b)
    remainder = poly.add(a, poly.multiply(quotient, b), -1)
    if factor.name == "mod":
        yield from (poly.add(value, remainder, -1), poly.add(remainder, value, -1))
        return
    yield from (remainder, poly.add(poly.add(b, _ONE, -1), remainder, -1))
    least, divisor = bounds(a, given)[0], poly.as_constant(b)
    if divisor is not None and math.isfinite(least):
        yield poly.add(value, poly.constant(int(least) // divisor), -1)
    elif divisor is None and least >= 0:
        yield from (value, poly.add(a, value, -1))
