"""A `scan` equation, taken apart so that it can be edited."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xlafront._src.base.lists import cut
from xlafront._src.control.loop import CARRY, CONST, STACKED, Loop
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.stage import Closure
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.optimize.edit import (
    append,
    assemble,
    is_movable,
    splice,
)
from xlafront._src.transforms.batch import Axis, stack_lanes
from xlafront._src.values.array import Array


@dataclasses.dataclass
class Scan:
    """A scan equation taken apart. The dicts map the body's inputs to the operands.

    Attributes:
        outside: the enclosing program's equations so far, to which rewrites add.
        final: for each carry, its value after one step.
    """

    eqn: Eqn
    outside: list[Eqn]
    consts: dict[Var, Atom]
    initial: dict[Var, Atom]
    xs: dict[Var, Atom]
    eqns: list[Eqn]
    final: dict[Var, Atom]
    ys: list[Atom]

    @classmethod
    def of(cls, eqn: Eqn, outside: list[Eqn]) -> "Scan":
        loop = Loop.of(eqn.params)
        body, pairs = loop.jaxpr, list(zip(loop.jaxpr.invars, eqn.invars, strict=True))
        consts, initial, xs = (dict(loop.inputs(role, pairs)) for role in (CONST, CARRY, STACKED))
        final = dict(zip(initial, loop.outputs(CARRY, body.outvars), strict=True))
        ys = loop.outputs(STACKED, body.outvars)
        return cls(eqn, outside, consts, initial, xs, list(body.eqns), final, ys)

    @property
    def length(self) -> int:
        return self.eqn.params["length"]

    def needed_by_carry(self) -> set[Any]:
        """The values that the next step, or something that cannot leave the loop, depends on."""
        needed = set(self.final.values())
        for eqn in reversed(self.eqns):
            if not needed.isdisjoint(eqn.outvars) or not can_leave(eqn):
                needed.update((*eqn.invars, *eqn.outvars))
        return needed

    def before_the_loop(self, fun: Callable[[Any], Any], value: Var) -> Var:
        """A new const: a function of a value that is the same at every step."""
        fixed, _ = computable(self.eqns, self.consts)
        body = assemble(list(self.consts), [value], fixed)
        outer = splice(self.outside, body, list(self.consts.values()))
        (result,) = append(self.outside, lambda x: [fun(x)], *outer)
        self.consts[const := Var(result.aval)] = result
        return const

    def write(self, stacked: Iterable[Atom]) -> tuple[dict[Var, Atom], dict[Any, Atom]]:
        """Append the loop. Returns the last carry, and a stack for each value asked for."""
        ys = [atom for atom in dict.fromkeys(stacked) if atom not in self.xs]
        inputs = {**self.consts, **self.initial, **self.xs}
        body = assemble(list(inputs), [*self.final.values(), *ys], self.eqns)
        counts = {"num_consts": len(self.consts), "num_carry": len(self.initial)}
        params = self.eqn.params | counts | {"jaxpr": body}
        primitive, operands = self.eqn.primitive, list(inputs.values())
        outvars = list(map(Var, primitive.result_type([x.aval for x in operands], params)))
        self.outside.append(Eqn(primitive, operands, outvars, params, self.eqn.source))
        carry, stacks = cut(outvars, len(self.initial))
        written = dict(zip(ys, stacks, strict=True))
        return dict(zip(self.initial, carry, strict=True)), self.xs | written

    def for_all_steps(
        self, eqns: Sequence[Eqn], wanted: Sequence[Atom], stacks: dict[Any, Atom]
    ) -> list[Atom]:
        """Append some of the body's equations outside the loop, applied to whole stacks."""
        body = assemble([*self.consts, *stacks], wanted, eqns)
        axis, dims = Axis(None, self.length), [None] * len(self.consts) + [0] * len(stacks)
        mapped = lambda *args: stack_lanes(Closure(body), axis, args, dims)
        return append(self.outside, mapped, *self.consts.values(), *stacks.values())


def first_steps(eqn: Eqn, count: int) -> Eqn:
    """A scan like this one, of `count` steps, on variables of its own."""
    params = eqn.params | {"length": count}
    whole, xs = cut(eqn.invars, params["num_consts"] + params["num_carry"])
    avals = [x.aval for x in whole] + [x.aval.update((count, *x.aval.shape[1:])) for x in xs]
    outvars = list(map(Var, eqn.primitive.result_type(avals, params)))
    return Eqn(eqn.primitive, list(map(Var, avals)), outvars, params, eqn.source)


def over_chunks(eqns: list[Eqn], eqn: Eqn, chunk: Jaxpr, size: int) -> list[Atom]:
    """Append the scan as a loop over `chunk`, which does what `first_steps(eqn, size)` does."""
    length, num_carry = eqn.params["length"], eqn.params["num_carry"]
    params = eqn.params | {"jaxpr": chunk, "length": length // size, "unroll": 1}

    def loop(*operands: Array) -> list[Array]:
        whole, xs = cut(operands, params["num_consts"] + num_carry)
        xs = [reshape(x, (length // size, size, *x.shape[1:])) for x in xs]
        carry, ys = cut(eqn.primitive.bind(*whole, *xs, **params), num_carry)
        return carry + [reshape(y, (length, *y.shape[2:])) for y in ys]

    return append(eqns, loop, *eqn.invars)


def can_leave(eqn: Eqn) -> bool:
    primitive = eqn.primitive
    return is_movable(eqn) and bool(primitive.elementwise or primitive.batch or not eqn.invars)


def computable(eqns: Iterable[Eqn], given: Iterable[Var]) -> tuple[list[Eqn], set[Any]]:
    """The equations that need nothing but `given`, and all the values that are then known."""
    known, found = set(given), []
    for eqn in eqns:
        if all(type(x) is not Var or x in known for x in eqn.invars) and can_leave(eqn):
            found.append(eqn)
            known.update(eqn.outvars)
    return found, known
