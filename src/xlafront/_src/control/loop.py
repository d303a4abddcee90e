"""What `scan` and `while` share: a body whose carry outputs feed its carry inputs.

In the IR, operands come as (consts, carry, xs) and results as (carry, ys). Rules need not keep
that order: they give each operand and result a role, and `bind_loop` sorts them. The n-th carry
result feeds the n-th carry operand.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from xlafront._src.base.lists import Mask, either, keep
from xlafront._src.core.check import check_operands
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.stage import Closure, memoized, rearrange
from xlafront._src.core.tiling_rules import joined
from xlafront._src.ops.shape.broadcasting import instantiate
from xlafront._src.transforms.batch import Axis, Dims, batch_jaxpr, is_batched, leading
from xlafront._src.transforms.dce import dce
from xlafront._src.transforms.discharge import bind_stateless, ref_use
from xlafront._src.transforms.jvp import jvp_jaxpr, nonzero, unpack_jvp
from xlafront._src.transforms.split import Split, split_jaxpr
from xlafront._src.values.types import ShapedArray, with_tiling

T = TypeVar("T")


class Role(enum.IntEnum):
    CONST = 0
    CARRY = 1
    STACKED = 2  # One slice per step: an `xs` operand or a `ys` result.


CONST, CARRY, STACKED = Role
Roles = tuple[Role, ...]


class Loop(NamedTuple):
    """A loop equation's body, and the role of each of its inputs and outputs."""

    jaxpr: Jaxpr
    ins: Roles
    outs: Roles

    @classmethod
    def of(cls, params: Params) -> "Loop":
        jaxpr, consts, carry = params["jaxpr"], params["num_consts"], params["num_carry"]
        ins = (CONST,) * consts + (CARRY,) * carry
        stacked = lambda roles, atoms: roles + (STACKED,) * (len(atoms) - len(roles))
        return cls(jaxpr, stacked(ins, jaxpr.invars), stacked((CARRY,) * carry, jaxpr.outvars))

    def inputs(self, role: Role, items: Sequence[T]) -> list[T]:
        return [item for item, its in zip(items, self.ins, strict=True) if its is role]

    def outputs(self, role: Role, items: Sequence[T]) -> list[T]:
        return [item for item, its in zip(items, self.outs, strict=True) if its is role]

    def carry_as_outputs(self, in_mask: Mask) -> Mask:
        """A mask on the inputs, moved to the carry outputs."""
        carry = iter(self.inputs(CARRY, in_mask))
        return tuple([role is CARRY and next(carry) for role in self.outs])

    def carry_as_inputs(self, out_mask: Mask) -> Mask:
        carry = iter(self.outputs(CARRY, out_mask))
        return tuple([role is CARRY and next(carry) for role in self.ins])

    def forward_fixpoint(
        self, in_mask: Mask, step: Callable[[Mask, Mask], tuple[T, Mask]]
    ) -> tuple[T, Mask, Mask]:
        """Spread a property of inputs around the carry until nothing changes.

        `step(in_mask, forced_outputs)` transforms the body, and says which outputs have the
        property. Returns its last result and the final masks.
        """
        while True:
            result, out_mask = step(in_mask, self.carry_as_outputs(in_mask))
            grown = either(in_mask, self.carry_as_inputs(out_mask))
            if grown == in_mask:
                return result, in_mask, out_mask
            in_mask = grown

    def pruned(self, used_out: Mask) -> tuple["Loop", Mask, Mask]:
        """The loop with only the used results and the carries that they need, and what it kept."""
        while True:
            jaxpr, used_in = dce(self.jaxpr, used_out, self.carry_as_inputs(used_out))
            grown = either(used_out, self.carry_as_outputs(used_in))
            if grown == used_out:
                ins, outs = tuple(keep(self.ins, used_in)), tuple(keep(self.outs, used_out))
                return Loop(jaxpr, ins, outs), used_in, used_out
            used_out = grown

    def split(self, late_in: Mask, hoisting: bool) -> tuple[Split, Mask]:
        def step(late: Mask, force: Mask) -> tuple[Split, Mask]:
            halves = split_jaxpr(self.jaxpr, late, force, hoisting)
            return halves, halves.late_out

        return self.forward_fixpoint(late_in, step)[:2]


class _Sorted(NamedTuple):
    """A loop in the IR's order. Each result is `(False, output)` or `(True, operand)`."""

    loop: Loop
    operands: tuple[int, ...]
    results: tuple[tuple[bool, int], ...]


@memoized
def _sort(jaxpr: Jaxpr, ins: Roles, outs: Roles, pinned: int) -> _Sorted:
    """Also stacks nothing twice, and makes a const of each carry, after the first `pinned`, that
    never changes.
    """
    loop, roles = Loop(jaxpr, ins, outs), list(ins)
    results: dict[int, tuple[bool, int]] = {}
    outputs: list[int] = []
    carries = zip(
        loop.inputs(CARRY, range(len(ins))), loop.outputs(CARRY, range(len(outs))), strict=True
    )
    for i, o in carries:
        if jaxpr.invars[i] is jaxpr.outvars[o] and len(results) >= pinned:
            roles[i], results[o] = CONST, (True, i)
        else:
            results[o] = (False, len(outputs))
            outputs.append(o)
    stacked: dict[Any, Any] = {
        jaxpr.invars[i]: (True, i) for i in loop.inputs(STACKED, range(len(ins)))
    }
    for o in loop.outputs(STACKED, range(len(outs))):
        if jaxpr.outvars[o] not in stacked:
            stacked[jaxpr.outvars[o]] = (False, len(outputs))
            outputs.append(o)
        results[o] = stacked[jaxpr.outvars[o]]
    order = tuple(sorted(range(len(ins)), key=roles.__getitem__))
    body = rearrange(jaxpr, order, tuple(outputs))
    return _Sorted(
        Loop(body, tuple(sorted(roles)), tuple(outs[o] for o in outputs)),
        order,
        tuple(results[o] for o in range(len(outs))),
    )


def loop_params(loop: Loop, params: Params) -> Params:
    counts = {"num_consts": loop.ins.count(CONST), "num_carry": loop.ins.count(CARRY)}
    return params | counts | {"jaxpr": loop.jaxpr}


def bind_loop(
    primitive: Primitive,
    body: Closure,
    args: Sequence[Any],
    ins: Sequence[Role],
    outs: Sequence[Role],
    params: Params,
    pinned: int | None = None,
) -> list[Any]:
    """Apply a loop primitive. The contents of refs that the body writes become carries.

    With `pinned`, carries after that many become consts if the body passes them through.
    """

    def bind(jaxprs: Sequence[Jaxpr], operands: list[Any]) -> list[Any]:
        in_roles, out_roles = (*[CONST] * len(body.consts), *ins), tuple(outs)
        if jaxprs[0] is not body.jaxpr:
            use = ref_use(body.jaxpr)
            in_roles += tuple(CARRY if x else CONST for x in keep(use.written, use.touched))
            out_roles += (CARRY,) * sum(use.written)
        fixed = len(out_roles) if pinned is None else pinned
        loop, order, results = _sort(jaxprs[0], in_roles, out_roles, fixed)
        values = []
        if loop.outs or loop.jaxpr.effects:
            values = primitive.bind(*[operands[i] for i in order], **loop_params(loop, params))
        return [operands[i] if forwarded else values[i] for forwarded, i in results]

    return bind_stateless(bind, [body.jaxpr], [*body.consts, *args])


def carry_types(name: str, loop: Loop, avals: Sequence[ShapedArray]) -> list[ShapedArray]:
    """Check the types of one step's inputs, and return those of the final carry."""
    check_operands(name, loop.jaxpr.in_avals, avals)
    initial, final = loop.inputs(CARRY, avals), loop.outputs(CARRY, loop.jaxpr.out_avals)
    check_operands(f"The carry of {name}", initial, final)
    binders = loop.inputs(CARRY, loop.jaxpr.in_avals)
    return [
        with_tiling(
            out.update(vma=out.vma | first.vma | binder.vma), joined(binder, out, first).tiling
        )
        for first, binder, out in zip(initial, binders, final, strict=True)
    ]


def loop_jvp(
    primitive: Primitive, primals: Sequence[Any], tangents: Sequence[Any], params: Params
) -> Any:
    loop = Loop.of(params)
    body, nonzero_in, nonzero_out = loop.forward_fixpoint(
        nonzero(tangents), lambda mask, force: jvp_jaxpr(loop.jaxpr, mask, force)
    )
    results = bind_loop(
        primitive,
        body,
        [*primals, *map(instantiate, keep(tangents, nonzero_in))],
        [*loop.ins, *keep(loop.ins, nonzero_in)],
        [*loop.outs, *keep(loop.outs, nonzero_out)],
        params,
    )
    return unpack_jvp(results, nonzero_out)


def _axis_in_step(role: Role, operand_axis: int | None, is_batched: bool) -> int | None:
    """Where the body sees the batch axis of an operand."""
    if role is CARRY:  # It may start unbatched, and gain the axis from the body.
        return 0 if is_batched else None
    if operand_axis is None or role is CONST:
        return operand_axis
    return max(operand_axis - 1, 0)  # A step sees one row, and the rows' axis is put first.


def batch_loop(
    loop: Loop, axis: Axis, args: Sequence[Any], dims: Dims
) -> tuple[Closure, list[Any], Dims]:
    """The batched body, operands to suit it, and the batch axes of its outputs."""

    def step_dims(batched: Mask) -> Dims:
        return tuple(map(_axis_in_step, loop.ins, dims, batched))

    def step(batched: Mask, force: Mask) -> tuple[tuple[Closure, Dims], Mask]:
        result = batch_jaxpr(loop.jaxpr, axis, step_dims(batched), leading(force))
        return result, is_batched(result[1])

    (body, out_dims), batched, _ = loop.forward_fixpoint(is_batched(dims), step)
    operands = [
        x if target is None else axis.lanes_at(x, dim, target + (role is STACKED))
        for x, role, dim, target in zip(args, loop.ins, dims, step_dims(batched), strict=True)
    ]
    return body, operands, out_dims


def loop_dce(eqn: Eqn, used_out: Mask) -> Eqn:
    loop, used_in, used_out = Loop.of(eqn.params).pruned(used_out)
    if loop.jaxpr is eqn.params["jaxpr"]:
        return eqn
    invars, outvars = keep(eqn.invars, used_in), keep(eqn.outvars, used_out)
    return Eqn(eqn.primitive, invars, outvars, loop_params(loop, eqn.params), eqn.source)
