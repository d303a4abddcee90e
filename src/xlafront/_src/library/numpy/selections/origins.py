"""What can be proved about two traced values from the equations that made them."""

import collections
from typing import Any

import numpy as np

from xlafront._src.core.jaxpr import Eqn, Var
from xlafront._src.core.stage import StagedTracer
from xlafront._src.ops.pointwise.elementwise import (
    add_p,
    convert_element_type_p,
    mul_p,
    neg_p,
    sub_p,
)
from xlafront._src.transforms.batch import BatchTracer
from xlafront._src.transforms.jvp import JVPTracer
from xlafront._src.values.array import Array, ConcreteArray

_RECENT = 1000  # How many of a trace's last equations are searched.
_MOST_STEPS = 200
_DEEPEST = 8


def _bare(x: Any) -> tuple[Any, list[Any]]:
    """The value under all lanes and tangents, and where its lanes lie."""
    lanes = []
    while type(x) in (BatchTracer, JVPTracer):
        if type(x) is BatchTracer:
            lanes.append((x._trace, x.dim))
        x = x.value if type(x) is BatchTracer else x.primal
    return x, lanes


def _key(x: Any) -> Any:
    return x._var if type(x) is StagedTracer else id(x)


def _made_by(x: Any) -> tuple[int, Eqn, list[Any]] | None:
    """How late a staged value was made, by which pure equation, and from which values."""
    if type(x) is not StagedTracer:
        return None
    trace = x._trace
    for age, eqn in enumerate(reversed(trace.eqns[-_RECENT:])):
        if x._var in eqn.outvars:
            if eqn.effects or eqn.primitive.opaque or len(eqn.outvars) > 1:
                return None
            captured = dict(zip(trace.constvars.values(), trace.consts, strict=True))
            operands = [
                captured.get(atom, StagedTracer(trace, atom)) if type(atom) is Var else atom
                for atom in eqn.invars
            ]
            depth = 0
            while (trace := trace.parent) is not None:
                depth += 1
            return depth * _RECENT - age, eqn, operands
    return None


def are_same(a: Array, b: Array, depth: int = _DEEPEST) -> bool:
    """Whether they were computed in the same way from the same values."""
    (a, a_lanes), (b, b_lanes) = _bare(a), _bare(b)
    if a_lanes != b_lanes or not a.aval.matches(b.aval):
        return False
    if _key(a) == _key(b):
        return True
    if isinstance(a, ConcreteArray) and isinstance(b, ConcreteArray):
        return np.array_equal(a._known(), b._known())
    if not (depth and (left := _made_by(a)) and (right := _made_by(b))):
        return False
    is_alike = left[1].primitive is right[1].primitive and left[1].params == right[1].params
    pairs = zip(left[2], right[2], strict=False)
    return (
        is_alike
        and len(left[2]) == len(right[2])
        and all(are_same(x, y, depth - 1) for x, y in pairs)
    )


def _number(x: Any) -> int | None:
    return int(x) if isinstance(x, ConcreteArray) and not x.ndim else None


def _terms(eqn: Eqn, operands: list[Any]) -> list[tuple[Any, int]] | None:
    """The equation's result as a sum of multiples of its operands."""
    primitive = eqn.primitive
    if primitive in (add_p, sub_p):
        return [(operands[0], 1), (operands[1], 1 if primitive is add_p else -1)]
    if primitive is neg_p or (
        primitive is convert_element_type_p and operands[0].aval.kind in "iu"
    ):
        return [(operands[0], -1 if primitive is neg_p else 1)]
    for x, y in (operands, operands[::-1]) if primitive is mul_p else ():
        if (factor := _number(y)) is not None:
            return [(x, factor)]
    return None


def difference(a: Array, b: Array) -> int | None:
    """`a - b` for two integer scalars, if it is the same for all inputs."""
    (a, a_lanes), (b, b_lanes) = _bare(a), _bare(b)
    if a_lanes != b_lanes:
        return None
    if isinstance(a, ConcreteArray) and isinstance(b, ConcreteArray):
        gaps = np.unique(a._known().astype(np.int64) - b._known())
        return int(gaps[0]) if len(gaps) == 1 else None
    constant = 0
    values: dict[Any, Any] = {}
    weights: collections.Counter[Any] = collections.Counter()
    terms = [(a, 1), (b, -1)]
    for _ in range(_MOST_STEPS):
        for x, weight in terms:
            if (number := _number(x)) is not None:
                constant += weight * number
            else:
                twin = next((key for key, y in values.items() if are_same(x, y)), _key(x))
                values.setdefault(twin, x)
                weights[twin] += weight
        values = {key: x for key, x in values.items() if weights[key]}
        if not values:
            return constant
        # The latest goes first, so that a common term cancels before it is taken apart.
        made = [(key, found) for key, x in values.items() if (found := _made_by(x))]
        sums = [(age, key, parts) for key, (age, *how) in made if (parts := _terms(*how))]  # type: ignore[arg-type]
        if not sums:
            break
        _, key, parts = max(sums, key=lambda entry: entry[0])
        weight = weights.pop(key)
        terms = [(x, weight * factor) for x, factor in parts]
    return None
