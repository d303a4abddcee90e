"""Finding the variables of symbolic shapes from the shapes of actual arguments."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xlafront._src.values.sizes import polynomials as poly
from xlafront._src.values.sizes.dims import (
    Dim,
    Size,
    evaluate,
    evaluate_polynomial,
    is_symbolic_dim,
    surely_at_least,
    surely_equal,
)
from xlafront._src.values.sizes.polynomials import Polynomial
from xlafront._src.values.types import Shape


class Step(NamedTuple):
    """The size of one axis of one argument is `scale * variable + offset`, in earlier variables."""

    variable: str
    argument: int
    axis: int
    scale: Polynomial
    offset: Polynomial


class Plan(NamedTuple):
    """How to find the variables, and what must then be checked.

    Attributes:
        axes: the argument, the axis and the size of each symbolic axis.
        facts: the constraints on these variables, each with a polynomial that must not be negative.
    """

    steps: list[Step]
    axes: list[tuple[int, int, Dim]]
    facts: list[tuple[str, Polynomial]]


def plan_for(shapes: Sequence[Shape]) -> Plan:
    axes = [
        (i, axis, size)
        for i, shape in enumerate(shapes)
        for axis, size in enumerate(shape)
        if is_symbolic_dim(size)
    ]
    if not axes:
        return Plan([], [], [])
    first, known, steps = axes[0][2], set[str](), []
    for _, _, size in axes:
        size - first  # It refuses another scope.
    while step := next(filter(None, (_step(*axis, known) for axis in axes)), None):
        steps.append(step)
        known.add(step.variable)
    if missing := {v for _, _, size in axes for v in poly.variables_in(size.polynomial)} - known:
        raise ValueError(
            f"Cannot solve for values of dimension variables {sorted(missing)} from the shapes "
            f"{list(shapes)}. Each needs an axis in which it is the only new one, and is linear."
        )
    facts = zip(first.scope._sources, first.scope._facts, strict=True)
    return Plan(steps, axes, [(text, p) for text, p in facts if poly.variables_in(p) <= known])


def _step(argument: int, axis: int, size: Dim, known: set[str]) -> Step | None:
    unknown = poly.variables_in(size.polynomial) - known
    if len(unknown) != 1:
        return None
    [name] = unknown
    scale, offset = poly.divide(size.polynomial, poly.variable(name))
    if name in poly.variables_in(scale) | poly.variables_in(offset):
        return None
    return Step(name, argument, axis, scale, offset)


def solve(
    plan: Plan, shapes: Sequence[Shape], names: Callable[[], Sequence[str]]
) -> dict[str, Size]:
    """The variables' values, or an error that says which axis or which constraint does not fit."""
    values: dict[str, Size] = {}

    def misfit(problem: str) -> ValueError:
        found = [
            f"{s.variable} = {values[s.variable]} from {names()[s.argument]}.shape[{s.axis}]"
            for s in plan.steps
            if s.variable in values
        ]
        return ValueError(f"{MISFIT} {problem}, with {', '.join(found)}.")

    for variable, argument, axis, scale, offset in plan.steps:
        rest = shapes[argument][axis] - evaluate_polynomial(offset, values)
        values[variable] = rest // (evaluate_polynomial(scale, values) or 1)
        if not surely_at_least(values[variable], 1):
            raise misfit(f"The variable '{variable}' must be at least 1")
    for argument, axis, size in plan.axes:
        actual, expected = shapes[argument][axis], evaluate(size, values)
        if not surely_equal(actual, expected):
            where = f"{names()[argument]}.shape[{axis}]"
            raise misfit(f"{where} is {actual}, where '{size}' is {expected}")
    for text, fact in plan.facts:
        if not surely_at_least(evaluate_polynomial(fact, values), 0):
            raise misfit(f"The constraint '{text}' does not hold")
    return values


MISFIT = "Input shapes do not match the polymorphic shapes specification."
