"""Writing repeated blocks once: as a loop if they are tiny, and otherwise as calls."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from xlafront._src.base.lists import cut
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.ops.counted_loop import counted_loop
from xlafront._src.ops.creation import constant_p
from xlafront._src.ops.dynamic_slicing import dynamic_index_in_dim
from xlafront._src.ops.shapes import expand_dims, rev, squeeze
from xlafront._src.ops.slicing import concatenate, slice_in_dim
from xlafront._src.optimize.blocks import MAX_STEP_BYTES, MIN_STEPS, Block, find_blocks
from xlafront._src.optimize.edit import append, assemble
from xlafront._src.values.array import Array
from xlafront._src.values.types import with_axis

# jaxlib 0.12 also runs its passes only once on a compilation unit.
_NOT_INLINED = 'mhlo.frontend_attributes = {inlineable = "false", compilation_unit = "block"}'

block_p = Primitive(
    "block",
    infer=lambda *avals, jaxpr: jaxpr.out_avals,
    multiple_results=True,
    higher_order=True,
    impl=lambda *args, jaxpr: Closure(jaxpr)(*args),
    lower=lambda ctx, outs, *args, jaxpr: ctx.outline(jaxpr, args, "block", _NOT_INLINED),
)


def share_repeats(jaxpr: Jaxpr) -> Jaxpr:
    """The same program, in which the compiler meets each repeated block once."""
    blocks = find_blocks(jaxpr)
    if not any(block.family for block in blocks):
        return jaxpr
    writer = _Writer(jaxpr, blocks)
    for (family, _), group in itertools.groupby(blocks, lambda b: (b.family, b.stretch)):
        members = list(group)
        if family is None:
            writer.eqns += [eqn for block in members for eqn in block.eqns]
        elif not writer.add_loop(family.body, members):
            for block in members:
                params, source = {"jaxpr": family.body}, block.eqns[0].source
                writer.eqns.append(Eqn(block_p, block.operands, block.results, params, source))
    return assemble(jaxpr.invars, jaxpr.outvars, writer.eqns)


_row_p = Primitive(
    "row",
    infer=lambda stack, *, index: stack.update(stack.shape[1:]),
    expand=lambda stack, *, index: squeeze(slice_in_dim(stack, index, index + 1), [0]),
)
_same_p = Primitive("same", infer=lambda x: x, lower=lambda ctx, out, x: x)


class _Writer:
    """Writes the program again, with its repeated blocks as calls or loops.

    Attributes:
        rows: for each value that a loop made, its stack and its index. A later loop, such as the
            backward pass, reads the stack as it is.
    """

    def __init__(self, jaxpr: Jaxpr, blocks: Sequence[Block]) -> None:
        self.eqns: list[Eqn] = []
        self.rows: dict[Any, tuple[Var, int]] = {}
        self.last_reader: dict[Any, Block | None] = {}
        for block in blocks:
            read = block.operands if block.family else [x for e in block.eqns for x in e.invars]
            self.last_reader.update(dict.fromkeys(read, block))
        self.last_reader.update(dict.fromkeys(jaxpr.outvars))

    def add_loop(self, body: Jaxpr, steps: Sequence[Block]) -> bool:
        """Write the blocks as one loop, unless they do not suit one."""
        if len(steps) < MIN_STEPS:
            return False
        inside = set(steps)
        outputs = list(zip(*[step.results for step in steps], strict=True))
        made = {var for column in outputs for var in column}
        feeds = {tuple(map(id, column[:-1])): i for i, column in enumerate(outputs)}
        columns = list(zip(*[step.operands for step in steps], strict=True))
        carried = {}
        fixed: list[Any] = []
        scanned: list[Any] = []
        for i, column in enumerate(columns):
            if (source := feeds.get(tuple(map(id, column[1:])))) is not None:
                carried[i] = source
            elif not made.isdisjoint(column):
                return False
            else:
                (fixed if len(set(map(id, column))) == 1 else scanned).append(i)
        escapes = lambda var: var in self.last_reader and self.last_reader[var] not in inside
        final = {source: k for k, source in enumerate(carried.values())}
        stacked = [
            i
            for i, column in enumerate(outputs)
            if any(map(escapes, column[:-1] if i in final else column))
        ]
        moved = [columns[i][0] for i in scanned] + [outputs[i][0] for i in stacked]
        if sum(atom.aval.nbytes for atom in moved) > MAX_STEP_BYTES:
            return False

        def step(index: Array, *values: Array) -> list[Array]:
            ready, stacks = cut(values, len(carried) + len(fixed))
            rows = [
                dynamic_index_in_dim(x, index, 0, False, allow_negative_indices=False)
                for x in stacks
            ]
            args = dict(zip([*carried, *fixed, *scanned], ready + rows, strict=True))
            results = Closure(body)(*[args[i] for i in range(len(columns))])
            return [results[i] for i in (*carried.values(), *stacked)]

        loop = lambda *xs: counted_loop(step, len(steps), xs[: len(carried)], *xs[len(carried) :])
        operands = [columns[i][0] for i in (*carried, *fixed)]
        operands += [self._stack(columns[i]) for i in scanned]
        carry, stacks = cut(append(self.eqns, loop, *operands), len(carried))
        for i, stack in zip(stacked, stacks, strict=True):
            for index, var in enumerate(outputs[i]):
                self.rows[var] = stack, index
                self.eqns.append(Eqn(_row_p, [stack], [var], {"index": index}, None))
        for i in final.keys() - stacked:
            self.eqns.append(Eqn(_same_p, [carry[final[i]]], [outputs[i][-1]], {}, None))
        return True

    def _stack(self, atoms: Sequence[Any]) -> Atom:
        if not any(type(atom) is Var for atom in atoms):
            aval = with_axis(atoms[0].aval, 0, len(atoms))
            data = b"".join(atom._host.tobytes() for atom in atoms)
            return append(self.eqns, lambda: [constant_p.bind(data=data, aval=aval)])[0]
        sources, ranges = zip(*self._pieces(atoms), strict=True)

        def piece(x: Array, rows: range | None) -> Array:
            if rows is None:
                return expand_dims(x, [0])
            return rev(slice_in_dim(x, min(rows), max(rows) + 1), [0] if rows.step < 0 else [])

        return append(
            self.eqns, lambda *xs: [concatenate(list(map(piece, xs, ranges)), 0)], *sources
        )[0]

    def _pieces(self, atoms: Sequence[Any]) -> Iterator[tuple[Atom, range | None]]:
        """Cover the values with single ones, and with consecutive rows of stacks."""
        position = 0
        while position < len(atoms):
            if atoms[position] not in self.rows:
                yield atoms[position], None
                position += 1
                continue
            stack, first = self.rows[atoms[position]]
            at = lambda k: self.rows.get(atoms[k]) if k < len(atoms) else None
            direction, count = -1 if at(position + 1) == (stack, first - 1) else 1, 1
            while at(position + count) == (stack, first + direction * count):
                count += 1
            yield stack, range(first, first + direction * count, direction)
            position += count
