"""Runs both sides of a small branch and selects, which is what a person would write with `where`.

A `cond` in a scalar loop costs more than its arithmetic, and copies the arrays that it changes. A
write to a large array is instead made on both sides: the one that is not taken writes back what was
there. The price is the work of the other side, which `_SMALL` and `_SHORT` bound.
"""

from collections.abc import Sequence
from typing import Any

from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import Closure, eval_jaxpr, rebind
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_p, dynamic_update_slice_p
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.slicing import slice_p
from xlafront._src.optimize.edit import producers
from xlafront._src.values.array import Array

_SMALL = 256  # Elements of one value.
_SHORT = 200  # Equations of one side.


def _is_cheap(jaxpr: Jaxpr, writes: Sequence[Eqn] = ()) -> bool:
    def is_cheap(eqn: Eqn) -> bool:
        atoms = [*eqn.invars, *eqn.outvars]
        if eqn.primitive in (slice_p, dynamic_slice_p):
            atoms = atoms[1:]
        elif any(eqn is write for write in writes):
            atoms = atoms[1:-1]
        if eqn.primitive.holds is Holds.CALL:
            return _is_cheap(eqn.params["jaxpr"])
        is_simple = (
            eqn.primitive.holds in (None, Holds.SCALAR_FUNCTION) and not eqn.primitive.opaque
        )
        return is_simple and all(atom.aval.size <= _SMALL for atom in atoms)

    return not jaxpr.effects and len(jaxpr.eqns) <= _SHORT and all(map(is_cheap, jaxpr.eqns))


def _written(side: Closure, position: int) -> tuple[Any, list[Eqn]]:
    """The captured array that a result is, apart from some writes; and those writes."""
    made, atom, writes = producers(side.jaxpr.eqns), side.jaxpr.outvars[position], []
    while (eqn := made.get(atom)) is not None and eqn.primitive is dynamic_update_slice_p:
        writes.append(eqn)
        atom = eqn.invars[0]
    return dict(zip(side.jaxpr.invars, side.consts, strict=True)).get(atom), writes


def _run(
    side: Closure, is_taken: Array, writes: Sequence[Eqn], arrays: dict[int, Any]
) -> list[Any]:
    def apply(eqn: Eqn, operands: list[Any]) -> Any:
        if any(eqn is write for write in writes):
            whole, update, *starts = operands
            old = dynamic_slice_p.bind(whole, *starts, slice_sizes=update.shape)
            operands[1] = select(is_taken, update, old)
        return rebind(eqn, operands)

    return eval_jaxpr(side.jaxpr, [arrays.get(id(x), x) for x in side.consts], apply)


def predicated(test: Array, on_true: Closure, on_false: Closure) -> list[Any] | None:
    """The results of the side that `test` picks. None if a side has too much to do."""
    bases: dict[int, Any] = {}
    writes: tuple[list[Eqn], list[Eqn]] = [], []
    for position, aval in enumerate(on_true.out_avals):
        (first, left), (second, right) = _written(on_true, position), _written(on_false, position)
        if first is second and first is not None and all(first is not x for x in bases.values()):
            bases[position] = first
            writes[0].extend(left)
            writes[1].extend(right)
        elif aval.size > _SMALL:
            return None
    if not (_is_cheap(on_true.jaxpr, writes[0]) and _is_cheap(on_false.jaxpr, writes[1])):
        return None
    firsts = _run(on_true, test, writes[0], {})
    seconds = _run(on_false, ~test, writes[1], {id(x): firsts[i] for i, x in bases.items()})
    pairs = enumerate(zip(firsts, seconds, strict=True))
    return [y if i in bases else select(test, x, y) for i, (x, y) in pairs]
