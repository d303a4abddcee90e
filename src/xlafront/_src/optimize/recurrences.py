"""Rewrites of `scan` that leave in the loop only what has to be sequential.

A product of a few rows with a large matrix costs as much as reading the matrix. Those that the
carry does not depend on, or that do not depend on it, become one product outside the loop.
"""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xlafront._src.base.lists import cut
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.core.stage import Closure
from xlafront._src.ops.dot import dot_general_p, free_axes
from xlafront._src.ops.elementwise import add_p
from xlafront._src.ops.shapes import past, reshape_p, transpose_p
from xlafront._src.optimize.edit import (
    append,
    assemble,
    copy_into,
    is_movable,
    producers,
    recipe,
    substitute,
)
from xlafront._src.transforms.batch import Axis, batch_flat, move_batch_axes

MAX_ROWS = 16
MIN_MATRIX = 1 << 10
MIN_LENGTH = 4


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
        body, counts = eqn.params["jaxpr"], (eqn.params["num_consts"], eqn.params["num_carry"])
        consts, initial, xs = map(
            dict, cut(list(zip(body.invars, eqn.invars, strict=True)), *counts)
        )
        carry, ys = cut(body.outvars, len(initial))
        final = dict(zip(initial, carry, strict=True))
        return cls(eqn, outside, consts, initial, xs, list(body.eqns), final, ys)

    @property
    def length(self) -> int:
        return self.eqn.params["length"]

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
        return dict(zip(self.initial, carry, strict=True)), self.xs | dict(
            zip(ys, stacks, strict=True)
        )

    def for_all_steps(
        self, eqns: Sequence[Eqn], wanted: Sequence[Atom], stacks: dict[Any, Atom]
    ) -> list[Atom]:
        """Append some of the body's equations outside the loop, applied to whole stacks."""
        body = assemble([*self.consts, *stacks], wanted, eqns)
        axis, dims = Axis(None, self.length), [None] * len(self.consts) + [0] * len(stacks)

        def mapped(*args: Any) -> list[Any]:
            results = batch_flat(Closure(body).__call__, axis, args, dims)
            return move_batch_axes(axis, *results, [0] * len(wanted))

        return append(self.outside, mapped, *self.consts.values(), *stacks.values())


def _can_leave(eqn: Eqn) -> bool:
    primitive = eqn.primitive
    return is_movable(eqn) and bool(primitive.elementwise or primitive.batch or not eqn.invars)


def _computable(eqns: Iterable[Eqn], given: Iterable[Var]) -> tuple[list[Eqn], set[Any]]:
    """The equations that need nothing but `given`, and all the values that are then known."""
    known, found = set(given), []
    for eqn in eqns:
        if all(type(x) is not Var or x in known for x in eqn.invars) and _can_leave(eqn):
            found.append(eqn)
            known.update(eqn.outvars)
    return found, known


def _is_thin(eqn: Eqn, is_weight: Callable[[Any], bool]) -> bool:
    """Whether it multiplies a few rows by a large matrix that every step shares."""
    if eqn.primitive is not dot_general_p or sum(map(is_weight, eqn.invars)) != 1:
        return False
    side = int(is_weight(eqn.invars[0]))
    rows, (summed, batch) = eqn.invars[side].aval, eqn.params["dimension_numbers"]
    count = math.prod(rows.shape[a] for a in free_axes(rows.ndim, summed[side], batch[side]))
    return count <= MAX_ROWS and eqn.invars[1 - side].aval.size >= MIN_MATRIX


def _hoist_products(scan: Scan, invariant: set[Any]) -> bool:
    """Products of `xs` with a weight happen before the loop."""
    ahead, _ = _computable(scan.eqns, [*scan.consts, *scan.xs])
    products = [eqn for eqn in ahead if _is_thin(eqn, invariant.__contains__)]
    if products:
        results = [eqn.outvars[0] for eqn in products]
        scan.xs |= dict(zip(results, scan.for_all_steps(ahead, results, scan.xs), strict=True))
        moved = set(products)
        scan.eqns = [eqn for eqn in scan.eqns if eqn not in moved]
    return bool(products)


def _deferred_products(scan: Scan, invariant: set[Any]) -> list[Eqn]:
    """Products with a weight that only `ys` depend on, and what follows from them."""
    needed = set(scan.final.values())
    for eqn in reversed(scan.eqns):
        if not needed.isdisjoint(eqn.outvars) or not _can_leave(eqn):
            needed.update((*eqn.invars, *eqn.outvars))
    tail: list[Eqn] = []
    made: set[Any] = set()
    for eqn in scan.eqns:
        if not made.isdisjoint(eqn.invars) or (
            needed.isdisjoint(eqn.outvars) and _is_thin(eqn, invariant.__contains__)
        ):
            tail.append(eqn)
            made.update(eqn.outvars)
    # A wide product that the step goes on to reduce, such as logits, is better not stacked.
    kept = sum(atom.aval.size for atom in scan.ys if atom in made)
    return tail if all(var.aval.size <= 2 * kept for var in made) else []


def _is_outer_product(eqn: Eqn) -> bool:
    if eqn.primitive is not dot_general_p:
        return False
    x, y, out = (atom.aval for atom in (*eqn.invars, *eqn.outvars))
    terms = math.prod(x.shape[axis] for axis in eqn.params["dimension_numbers"][0][0])
    return terms <= MAX_ROWS and out.size >= max(MIN_MATRIX, x.size + y.size)


def _summed_products(scan: Scan) -> dict[Var, list[list[Eqn]]]:
    """The carries that only add up outer products, as the gradient of a weight does.

    Each term is a product, followed by the equations that rearrange its result.
    """
    made_by = producers(scan.eqns)
    uses = collections.Counter([x for e in scan.eqns for x in e.invars if type(x) is Var])
    uses.update(x for x in (*scan.final.values(), *scan.ys) if type(x) is Var)
    totals = {}
    for carry, result in scan.final.items():
        terms, pending = [], [result]
        found_carry = False
        while pending:
            atom, path = pending.pop(), []
            while uses[atom] == 1 and atom in made_by:
                path.append(made_by[atom])
                if path[-1].primitive not in (transpose_p, reshape_p):
                    break
                atom = path[-1].invars[0]
            if (
                uses[atom] != 1
                or (not path and atom is not carry)
                or atom.aval.size != carry.aval.size
            ):
                break
            if not path:
                found_carry = True
            elif _is_outer_product(path[-1]):
                terms.append(path[::-1])
            elif len(path) == 1 and path[0].primitive is add_p:
                pending += path[0].invars
            else:
                break
        else:
            if found_carry and terms:
                totals[carry] = terms
    return totals


def _total(eqns: list[Eqn], total: Atom, term: Sequence[Eqn], stacks: dict[Any, Atom]) -> Atom:
    """Add a term for all steps at once, by summing over the steps within the product."""
    product = term[0]
    summed, batch = product.params["dimension_numbers"]
    numbers = tuple((0, *past(axes, 0)) for axes in summed), tuple(past(axes, 0) for axes in batch)
    params = product.params | {"dimension_numbers": numbers}
    operands = [stacks[atom] for atom in product.invars]
    (result,) = append(eqns, lambda x, y: [dot_general_p.bind(x, y, **params)], *operands)
    names = {product.outvars[0]: result}
    copy_into(eqns, term[1:], names)
    return append(eqns, lambda x, y: [add_p.bind(x, y)], total, names[term[-1].outvars[0]])[0]


def _move_products(eqn: Eqn, outside: list[Eqn]) -> list[Atom] | None:
    if eqn.primitive.name != "scan" or eqn.params["length"] < MIN_LENGTH:
        return None
    # With `checkpoints`, the user has asked for less memory rather than for speed.
    if eqn.params["checkpoints"] or dot_general_p not in eqn.params["jaxpr"].primitives:
        return None
    scan = Scan.of(eqn, outside)
    fixed_eqns, invariant = _computable(scan.eqns, scan.consts)
    hoisted = _hoist_products(scan, invariant)
    totals, tail = _summed_products(scan), _deferred_products(scan, invariant)
    if not (hoisted or totals or tail):
        return None
    carries, sums = list(scan.initial), {carry: scan.initial.pop(carry) for carry in totals}
    for carry in totals:
        del scan.final[carry]
    late = producers(tail)
    inputs = [
        x for e in tail for x in e.invars if type(x) is Var and x not in late and x not in invariant
    ]
    factors = [x for terms in totals.values() for term in terms for x in term[0].invars]
    last, stacks = scan.write([*(y for y in scan.ys if y not in late), *inputs, *factors])
    if tail:
        wanted = [y for y in scan.ys if y in late]
        results = scan.for_all_steps(fixed_eqns + tail, wanted, {x: stacks[x] for x in inputs})
        stacks.update(zip(wanted, results, strict=True))
    for carry, terms in totals.items():
        for term in terms:
            sums[carry] = _total(outside, sums[carry], term, stacks)
    return [(last | sums)[carry] for carry in carries] + [stacks[y] for y in scan.ys]


def _recompute_residuals(jaxpr: Jaxpr) -> Jaxpr:
    """Where one scan reads several stacks that another wrote, it makes the cheap ones itself."""
    written: dict[Any, tuple[Any, dict[Any, Eqn], Atom]] = {}

    def rule(eqn: Eqn, outside: list[Eqn]) -> list[Atom] | None:
        if eqn.primitive.name != "scan":
            return None
        scan = Scan.of(eqn, outside)
        by_writer = collections.defaultdict(dict)  # type: ignore[var-annotated]
        for row, stack in scan.xs.items():
            if stack in written:
                writer, _, value = written[stack]
                by_writer[writer][value] = row
        remade = []
        for rows in by_writer.values():
            made_by = written[scan.xs[next(iter(rows.values()))]][1]
            order = {var: i for i, var in enumerate(made_by)}
            for value in sorted(rows, key=lambda value: order.get(value, -1)):
                found = recipe(value, made_by, rows)
                if found and all(root in rows for root in found.roots):
                    names = {root: rows[root] for root in found.roots}
                    copy_into(remade, found.eqns, names)
                    last = remade.pop()
                    remade.append(
                        Eqn(last.primitive, last.invars, [rows[value]], last.params, last.source)
                    )
                    del scan.xs[rows[value]]
        results: list[Any] = list(eqn.outvars)
        if remade:
            scan.eqns = remade + scan.eqns
            last_carry, stacks = scan.write(scan.ys)
            results = [*last_carry.values(), *(stacks[y] for y in scan.ys)]
        made_here = producers(scan.eqns)
        for stack, y in zip(results[len(scan.initial) :], scan.ys, strict=True):
            written.setdefault(stack, (eqn, made_here, y))
        return results if remade else None

    return substitute(jaxpr, rule)


def streamline_scans(jaxpr: Jaxpr) -> Jaxpr:
    """The same program, with less work and fewer stacks in its outermost scans."""
    return substitute(_recompute_residuals(jaxpr), _move_products)
