"""Rolling the tiny blocks of an unrolled loop back into a loop.

What differs from step to step is a row of a stack. That is free while stacks go whole from one
loop to the next, or into a `concatenate`. A loose value, which is put into a stack or taken out of
it alone, costs a kernel of its own to compile and a copy to run.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from xlafront._src.base.lists import cut
from xlafront._src.control.counted import scan_flat
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.ops.shape.creation import constant_p
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape, rev, squeeze
from xlafront._src.ops.shape.slicing import concatenate, concatenate_p, replaced, slice_in_dim
from xlafront._src.optimize.allowance import Allowance, total_bytes
from xlafront._src.optimize.blocks.cutting import MAX_STEP_BYTES, MIN_STEPS, Block
from xlafront._src.optimize.edit import append, only_reshapes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, with_axis

MAX_LOOSE = 12  # Per loop, and one more for every `STEPS_PER_LOOSE`.
STEPS_PER_LOOSE = 32

_row_p = Primitive(
    "row",
    infer=lambda stack, *, index: stack.update(stack.shape[1:]),
    expand=lambda stack, *, index: squeeze(slice_in_dim(stack, index, index + 1), [0]),
)
_same_p = Primitive("same", infer=lambda x: x, lower=lambda ctx, out, x: x)


class _Roles(NamedTuple):
    """What a loop does with each operand and result of a family's function, by position.

    Attributes:
        carried: for each operand that the step before made, the result that it is.
        fixed, scanned: the operands that are the same at each step, and the others.
        stacked: the results that are wanted of more than the last step.
    """

    carried: dict[int, int]
    fixed: list[int]
    scanned: list[int]
    stacked: list[int]


class Roller:
    """Writes a program again, equation by equation and loop by loop.

    Attributes:
        rows: for each value that a loop made, and each reshape of one, its stack and its index.
        stretch_of: where each stack was made.
        loose: for each stretch, how many loose values its loops take in beyond their due.
        unrolled: for each stretch, how many steps could not be put in a loop.
    """

    def __init__(self, jaxpr: Jaxpr, blocks: Sequence[Block], allowance: Allowance) -> None:
        self.eqns: list[Eqn] = []
        self.allowance = allowance
        self.rows: dict[Any, tuple[Var, int]] = {}
        self.stretch_of: dict[Var, Any] = {}
        self.loose: collections.Counter[Any] = collections.Counter()
        self.unrolled: collections.Counter[Any] = collections.Counter()
        self.last_reader: dict[Any, Block | None] = {}
        for block in blocks:
            read = block.operands if block.family else [x for e in block.eqns for x in e.invars]
            self.last_reader.update(dict.fromkeys(read, block))
        self.last_reader.update(dict.fromkeys(jaxpr.outvars))

    def add_equations(self, eqns: Iterable[Eqn]) -> None:
        for eqn in eqns:
            if self.rows and eqn.primitive is concatenate_p and self._add_joined_rows(eqn):
                continue
            self.eqns.append(eqn)
            if only_reshapes(eqn) and eqn.invars[0] in self.rows:
                self.rows[eqn.outvars[0]] = self.rows[eqn.invars[0]]

    def add_loop(self, body: Jaxpr, steps: Sequence[Block]) -> bool:
        """Write the blocks as one loop, unless they do not suit one."""
        if not steps[0].is_step:
            return False
        columns = list(zip(*[step.operands for step in steps], strict=True))
        outputs = list(zip(*[step.results for step in steps], strict=True))
        roles = self._roles(steps, columns, outputs) if len(steps) >= MIN_STEPS // 2 else None
        if roles is None or not self._can_pay(roles, columns, outputs):
            self.unrolled[steps[0].stretch] += len(steps)
            return False
        carried, fixed, scanned, stacked = roles

        def loop(*operands: Array) -> list[Array]:
            initial, consts, xs = cut(operands, len(carried), len(fixed))

            def step(*values: Array) -> list[Array]:
                args = dict(zip([*fixed, *carried, *scanned], [*consts, *values], strict=True))
                results = Closure(body)(*[args[i] for i in range(len(columns))])
                return [results[i] for i in (*carried.values(), *stacked)]

            return scan_flat(step, len(steps), initial, xs)

        stretch = steps[0].stretch
        self.loose[stretch] -= MAX_LOOSE + len(steps) // STEPS_PER_LOOSE
        operands = [columns[i][0] for i in (*carried, *fixed)]
        operands += [self._stack(columns[i], stretch) for i in scanned]
        carry, stacks = cut(append(self.eqns, loop, *operands), len(carried))
        for i, stack in zip(stacked, stacks, strict=True):
            self.stretch_of[stack] = stretch
            for index, var in enumerate(outputs[i]):
                self.rows[var] = stack, index
                self.eqns.append(Eqn(_row_p, [stack], [var], {"index": index}, None))
        last = dict(zip(carried.values(), carry, strict=True))
        for i in last.keys() - stacked:
            self.eqns.append(Eqn(_same_p, [last[i]], [outputs[i][-1]], {}, None))
        return True

    def misfits(self, written: Jaxpr) -> set[int]:
        """The stretches that were cut into steps, but are not good loops in the final program."""
        loose = self.loose.copy()
        loose.update(
            self.stretch_of.get(e.invars[0]) for e in written.eqns if e.primitive is _row_p
        )
        unrolled = {stretch for stretch, count in self.unrolled.items() if count >= MIN_STEPS}
        return unrolled | {stretch for stretch, count in loose.items() if count > 0} - {None}

    def _roles(
        self, steps: Sequence[Block], columns: Sequence[Any], outputs: Sequence[Any]
    ) -> _Roles | None:
        """None if a step reads what an earlier step than the last made."""
        inside = set(steps)
        made = {var for column in outputs for var in column}
        feeds = {tuple(map(id, column[:-1])): i for i, column in enumerate(outputs)}
        roles = _Roles({}, [], [], [])
        for i, column in enumerate(columns):
            if (source := feeds.get(tuple(map(id, column[1:])))) is not None:
                roles.carried[i] = source
            elif not made.isdisjoint(column):
                return None
            else:
                (roles.fixed if len(set(map(id, column))) == 1 else roles.scanned).append(i)
        escapes = lambda var: var in self.last_reader and self.last_reader[var] not in inside
        for i, column in enumerate(outputs):
            if any(map(escapes, column[:-1] if i in roles.carried.values() else column)):
                roles.stacked.append(i)
        return roles

    def _can_pay(self, roles: _Roles, columns: Sequence[Any], outputs: Sequence[Any]) -> bool:
        """The price is the new stacks. Unrolled, XLA might have fused their rows away."""
        read, written = [columns[i] for i in roles.scanned], [outputs[i] for i in roles.stacked]
        if total_bytes(column[0] for column in read + written) > MAX_STEP_BYTES:
            return False
        return self.allowance.take(total_bytes(x for column in read + written for x in column))

    def _stack(self, atoms: Sequence[Any], stretch: int | None) -> Atom:
        if not any(type(atom) is Var for atom in atoms):
            aval = with_axis(atoms[0].aval, 0, len(atoms))
            data = b"".join(atom._host.tobytes() for atom in atoms)
            return append(self.eqns, lambda: [constant_p.bind(data=data, aval=aval)])[0]
        sources, ranges = zip(*self._pieces(atoms), strict=True)
        self.loose[stretch] += len(sources) - 1
        shape = atoms[0].aval.shape

        def join(*xs: Array) -> list[Array]:
            pairs = zip(xs, ranges, strict=True)
            parts = [expand_dims(x, [0]) if at is None else _rows(x, at, shape) for x, at in pairs]
            return [concatenate(parts, 0)]

        return append(self.eqns, join, *sources)[0]

    def _add_joined_rows(self, eqn: Eqn) -> bool:
        """Write a `concatenate` with consecutive rows of a stack as one operand, if it has any."""
        sources, ranges = zip(*self._pieces(eqn.invars), strict=True)
        if len(sources) == len(eqn.invars):
            return False
        axis, operands = eqn.params["dimension"], iter(eqn.invars)

        def part(x: Array, rows: range | None) -> Array:
            shape, *_ = [next(operands).aval.shape for _ in rows or [0]]
            if rows is None:
                return x
            joined = replaced(shape, axis, len(rows) * shape[axis])
            return reshape(move_axis(_rows(x, rows, shape), 0, axis), joined)

        join = lambda *xs: [concatenate(list(map(part, xs, ranges)), axis)]
        (result,) = append(self.eqns, join, *sources)
        self.eqns.append(Eqn(_same_p, [result], eqn.outvars, {}, eqn.source))
        return True

    def _pieces(self, atoms: Sequence[Any]) -> Iterator[tuple[Atom, range | None]]:
        """Cover the values with single ones, and with consecutive rows of stacks."""
        position = 0
        while position < len(atoms):
            atom = atoms[position]
            if atom not in self.rows:
                yield atom, None
                position += 1
                continue

            def row_at(k: int, shape: Shape = atom.aval.shape) -> tuple[Var, int] | None:
                is_alike = k < len(atoms) and atoms[k].aval.shape == shape
                return self.rows.get(atoms[k]) if is_alike else None

            stack, first = self.rows[atom]
            direction, count = -1 if row_at(position + 1) == (stack, first - 1) else 1, 1
            while row_at(position + count) == (stack, first + direction * count):
                count += 1
            yield stack, range(first, first + direction * count, direction)
            position += count


def _rows(stack: Array, rows: range, shape: Shape) -> Array:
    """Some rows of a stack, each with this shape."""
    chosen = rev(slice_in_dim(stack, min(rows), max(rows) + 1), [0] if rows.step < 0 else [])
    return reshape(chosen, (len(rows), *shape))
