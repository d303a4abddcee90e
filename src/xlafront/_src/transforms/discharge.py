"""Turning reads and writes of refs into values.

The body of a primitive never touches a ref. Its constructor reads the refs first,
passes their contents through the body, and writes the results back; so no other rule has to know
about state. The refs themselves stay among the operands, for custom backward rules.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import Mask, cut, drop, keep, merge
from xlafront._src.core.effects import STATE
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, memoized, stage
from xlafront._src.core.trace import Trace
from xlafront._src.ops.effects.refs import freeze_p, frozen_error, get_p, new_ref_p, set_p
from xlafront._src.ops.shape.broadcasting import filled


class CellTrace(Trace):
    """Keeps the contents of some refs, and of those made under it, in a dict."""

    def __init__(self, refs: Sequence[Any], contents: Sequence[Any]) -> None:
        super().__init__()
        self.cells = {id(ref): value for ref, value in zip(refs, contents, strict=True)}
        self.own_refs: dict[int, Any] = {}

    def process(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if primitive is new_ref_p:
            ref = self.parent.process(primitive, args, params)
            self.own_refs[id(ref)], self.cells[id(ref)] = ref, args[0]
            return ref
        if primitive not in (get_p, set_p, freeze_p) or (cell := id(args[0])) not in self.cells:
            return self.parent.process(primitive, args, params)
        value = self.cells[cell]
        if value is None:
            raise frozen_error()
        if primitive is set_p:
            self.cells[cell] = args[1]
            return []
        if primitive is freeze_p:
            if cell not in self.own_refs:
                raise ValueError("Only the function that created a Ref may freeze it.")
            self.cells[cell] = None
        return value


def with_cells(
    fun: Callable[[], Any], refs: Sequence[Any], contents: Sequence[Any]
) -> tuple[Any, list[Any]]:
    """The result of `fun()` if `refs` held `contents`, and what they would hold afterwards."""
    with CellTrace(refs, contents) as trace:
        return fun(), [trace.cells[id(ref)] for ref in refs]


class RefUse(NamedTuple):
    """Which inputs of a jaxpr are refs that it touches, and which of those it writes."""

    touched: Mask
    written: Mask


def ref_use(*jaxprs: Jaxpr) -> RefUse:
    """Jointly for jaxprs with the same inputs."""
    touched, written = set(), set()
    for jaxpr in jaxprs:
        positions = {var: position for position, var in enumerate(jaxpr.invars)}
        for eqn in jaxpr.eqns:
            if eqn.effects & STATE:
                touched.add(positions.get(eqn.invars[0]))
                if eqn.primitive is set_p:
                    written.add(positions.get(eqn.invars[0]))
    inputs = range(len(jaxprs[0].invars))
    return RefUse(tuple(i in touched for i in inputs), tuple(i in written for i in inputs))


@memoized
def discharge(jaxpr: Jaxpr, use: RefUse) -> Jaxpr:
    """(inputs, contents of the touched refs) -> (outputs, contents of the written ones)."""

    def pure(*values: Any) -> list[Any]:
        args, contents = cut(values, len(jaxpr.invars))
        outs, final = with_cells(lambda: Closure(jaxpr)(*args), keep(args, use.touched), contents)
        return outs + keep(final, keep(use.written, use.touched))

    refs: list[Any] = keep(jaxpr.in_avals, use.touched)
    return stage(pure, jaxpr.in_avals + [ref.contents for ref in refs]).jaxpr


def _reaches_a_backward_rule(jaxpr: Jaxpr, ref_types: Container[Any]) -> bool:
    return any(
        eqn.has_users_transpose and any(x.aval in ref_types for x in eqn.invars)
        for eqn in jaxpr.eqns
    ) or any(_reaches_a_backward_rule(inner, ref_types) for inner in jaxpr.subjaxprs())


def without_gone_refs(late: Closure, alive: Container[int]) -> Closure:
    """The late half of a body, less the refs that it captured whose ids are not in `alive`.

    A function that is recomputed gets their contents as values, so any ref can stand in for them.
    """
    gone = tuple([x.aval.kind == "r" and id(x) not in alive for x in late.consts])
    types = [ref.aval for ref in keep(late.consts, gone)]
    if not types:
        return late
    if _reaches_a_backward_rule(late.jaxpr, types):
        raise TypeError(
            "A custom_vjp backward rule uses a Ref that was created inside jit or control "
            "flow, and is gone by the backward pass. Create the Ref outside."
        )
    kept = drop(late.consts, gone)

    def with_stand_ins(*values: Any) -> list[Any]:
        consts, args = cut(values, len(kept))
        stand_ins = [new_ref_p.bind(filled(aval.contents, 0)) for aval in types]
        return Closure(late.jaxpr, merge(gone, stand_ins, consts))(*args)

    return Closure(stage(with_stand_ins, [x.aval for x in kept] + late.in_avals).jaxpr, kept)


def has_state(*jaxprs: Jaxpr) -> bool:
    return any(jaxpr.effects & STATE for jaxpr in jaxprs)


def check_distinct(operands: Sequence[Any]) -> None:
    refs = [id(x) for x in operands if x.aval.kind == "r"]
    if len(set(refs)) < len(refs):
        raise ValueError(
            "One Ref reaches a function twice, as two arguments or as an argument and through "
            "its closure. Pass it once."
        )


def bind_stateless(
    bind: Callable[[Sequence[Jaxpr], list[Any]], list[Any]],
    jaxprs: Sequence[Jaxpr],
    operands: Sequence[Any],
) -> list[Any]:
    """`bind(jaxprs, operands)`, for bodies with the same inputs that may touch refs."""
    if not has_state(*jaxprs):
        return bind(jaxprs, list(operands))
    check_distinct(operands)
    use = ref_use(*jaxprs)
    contents = [get_p.bind(ref) for ref in keep(operands, use.touched)]
    results = bind([discharge(jaxpr, use) for jaxpr in jaxprs], [*operands, *contents])
    outs, final = cut(results, len(jaxprs[0].outvars))
    write_back(keep(operands, use.written), final)
    return outs


def write_back(refs: Sequence[Any], contents: Sequence[Any]) -> None:
    for ref, value in zip(refs, contents, strict=True):
        set_p.bind(ref, value)
