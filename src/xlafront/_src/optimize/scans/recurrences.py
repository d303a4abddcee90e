"""Rewrites of `scan` that leave in the loop only what has to be sequential.

A product of a few rows with a large matrix costs as much as reading the matrix. Those that the
carry does not depend on, or that do not depend on it, become one product outside the loop.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from xlafront._src.control.scan import scan_p
from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var, last_uses
from xlafront._src.ops.pointwise.elementwise import add_p, convert_element_type_p
from xlafront._src.ops.products.dot import dot_general_p, free_axes
from xlafront._src.ops.shape.shapes import move_axis, past, reshape_p, transpose_p
from xlafront._src.ops.shape.slicing import concatenate_p, slice_in_dim, split_p
from xlafront._src.optimize.allowance import PASSING_BYTES, Allowance, stored_bytes, total_bytes
from xlafront._src.optimize.edit import (
    Proposal,
    append,
    assemble,
    copy_into,
    defining,
    is_movable,
    producers,
    recipe,
    substitute,
)
from xlafront._src.optimize.scans.parts import Scan, computable, first_steps, over_chunks
from xlafront._src.optimize.sines import with_stored_sines
from xlafront._src.transforms.wide import is_wider

MAX_ROWS = 16
MIN_MATRIX = 1 << 10
MIN_HOISTED = 1 << 14  # Per row. A smaller matrix costs less to read than a stack of results does.
MIN_LENGTH = 4
MAX_CHUNK = 512  # Steps. A taller product is no more efficient.


def _is_thin(eqn: Eqn, is_weight: Callable[[Any], bool], per_row: int = 0) -> bool:
    """Whether it multiplies a few rows by a large matrix that every step shares."""
    if eqn.primitive is not dot_general_p or sum(map(is_weight, eqn.invars)) != 1:
        return False
    side = int(is_weight(eqn.invars[0]))
    rows, (summed, batch) = eqn.invars[side].aval, eqn.params["dimension_numbers"]
    count = math.prod(rows.shape[a] for a in free_axes(rows.ndim, summed[side], batch[side]))
    return count <= MAX_ROWS and eqn.invars[1 - side].aval.size >= max(MIN_MATRIX, per_row * count)


def _replace_in_body(scan: Scan, rule: Callable[[Eqn, list[Eqn]], Any]) -> bool:
    """Like `substitute`, but results keep their variables, so a rule may look at any equation."""
    eqns: list[Eqn] = []
    for eqn in scan.eqns:
        start, results = len(eqns), rule(eqn, eqns)
        if results is None:
            eqns.append(eqn)
            continue
        names = dict(zip(results, eqn.outvars, strict=True))
        eqns[start:] = [defining(new, names) for new in eqns[start:]]
    if eqns == scan.eqns:
        return False
    inputs, outputs = [*scan.consts, *scan.initial, *scan.xs], [*scan.final.values(), *scan.ys]
    scan.eqns = list(assemble(inputs, outputs, eqns).eqns)
    return True


def _is_rows_by_matrix(eqn: Eqn | None, invariant: set[Any]) -> TypeGuard[Eqn]:
    """Whether it is a thin product that sums over one axis of a matrix, its second operand."""
    if eqn is None or not _is_thin(eqn, invariant.__contains__) or eqn.invars[1] not in invariant:
        return False
    summed, batch = eqn.params["dimension_numbers"]
    return eqn.invars[1].aval.ndim == 2 and len(summed[1]) == 1 and not batch[1]


def _is_worth_dividing(product: Eqn, part: int, whole: int) -> bool:
    """Whether sparing that part of the matrix repays a second product, which may stay too."""
    size = product.invars[1].aval.size
    return size >= MIN_HOISTED and size * part >= MIN_MATRIX * whole


def _divide_products(scan: Scan, invariant: set[Any]) -> bool:
    """`concatenate([x, h]) @ w` becomes two products, of which one can leave the loop. So does
    its gradient, a product that is then split.
    """
    made_by, needed = producers(scan.eqns), scan.needed_by_carry()
    _, ahead = computable(scan.eqns, [*scan.consts, *scan.xs])
    uses = collections.Counter(x for eqn in scan.eqns for x in eqn.invars if type(x) is Var)

    def products(eqn: Eqn, eqns: list[Eqn], lefts: Any, sizes: Any, axis: int) -> list[Atom]:
        results = []
        for left, size, end in zip(lefts, sizes, itertools.accumulate(sizes), strict=True):
            rows = functools.partial(
                slice_in_dim, start_index=end - size, limit_index=end, axis=axis
            )
            block = scan.before_the_loop(rows, eqn.invars[1])
            results += append(
                eqns, lambda *xs: [dot_general_p.bind(*xs, **eqn.params)], left, block
            )
        return results

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        source = made_by.get(eqn.invars[0]) if eqn.invars else None
        if source is None:
            return None
        if source.primitive is concatenate_p and _is_rows_by_matrix(eqn, invariant):
            (axis,), (matrix_axis,) = eqn.params["dimension_numbers"][0]
            parts = source.invars
            early = [x.aval.size for x in parts if x in ahead]
            is_mixed = axis == source.params["dimension"] and 0 < len(early) < len(parts)
            if is_mixed and _is_worth_dividing(eqn, max(early), eqn.invars[0].aval.size):
                terms = products(eqn, eqns, parts, [x.aval.shape[axis] for x in parts], matrix_axis)
                return append(eqns, lambda *xs: [functools.reduce(add_p.bind, xs)], *terms)
        elif eqn.primitive is split_p and _is_rows_by_matrix(source, invariant):
            whole, sizes = eqn.invars[0], eqn.params["sizes"]
            on_columns = eqn.params["axis"] == whole.aval.ndim - 1 and uses[whole] == 1
            if on_columns and len({var in needed for var in eqn.outvars}) > 1:
                left = source.invars[0]
                free_axis = 1 - source.params["dimension_numbers"][0][1][0]
                return products(source, eqns, [left] * len(sizes), sizes, free_axis)
        return None

    return _replace_in_body(scan, rule)


def _transpose_weights(scan: Scan, invariant: set[Any]) -> bool:
    """Several rows times a transposed matrix would rearrange the matrix at every step."""
    transposed: dict[Any, Var] = {}

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        if not _is_rows_by_matrix(eqn, invariant):
            return None
        (rows, matrix), (summed, batch) = eqn.invars, eqn.params["dimension_numbers"]
        if summed[1] == (0,) or rows.aval.size == matrix.aval.shape[1]:
            return None
        if matrix not in transposed:
            transposed[matrix] = scan.before_the_loop(lambda x: move_axis(x, 0, 1), matrix)
        params = eqn.params | {"dimension_numbers": ((summed[0], (0,)), batch)}
        return append(
            eqns, lambda *xs: [dot_general_p.bind(*xs, **params)], rows, transposed[matrix]
        )

    return _replace_in_body(scan, rule)


def _fold_transposes(scan: Scan, _: set[Any]) -> bool:
    """`x.T @ x` reads `x` twice, so that moving it stacks only `x`."""
    made_by = producers(scan.eqns)

    def rule(eqn: Eqn, eqns: list[Eqn]) -> list[Atom] | None:
        source = made_by.get(eqn.invars[0]) if _is_outer_product(eqn) else None
        if source is None or source.primitive is not transpose_p:
            return None
        (left, right), batch = eqn.params["dimension_numbers"]
        if source.params["permutation"] != (1, 0) or left != (1,) or batch[0]:
            return None
        params = eqn.params | {"dimension_numbers": (((0,), right), batch)}
        operands = source.invars[0], eqn.invars[1]
        return append(eqns, lambda *xs: [dot_general_p.bind(*xs, **params)], *operands)

    return _replace_in_body(scan, rule)


def _hoist_products(scan: Scan, invariant: set[Any]) -> list[Eqn]:
    """Products of `xs` with a weight happen before the loop. Returns them."""
    ahead, _ = computable(scan.eqns, [*scan.consts, *scan.xs])
    products = [eqn for eqn in ahead if _is_thin(eqn, invariant.__contains__, MIN_HOISTED)]
    if not products:
        return []
    # What they are made of is stacked too, if the step would otherwise do costly work again.
    sources = assemble([*scan.consts, *scan.xs], [e.outvars[0] for e in products], ahead).eqns
    moved = [e for e in sources if invariant.isdisjoint(e.outvars) and not e.primitive.cheap]
    made = producers(moved)
    scan.eqns = [eqn for eqn in scan.eqns if made.keys().isdisjoint(eqn.outvars)]
    outputs = [*scan.final.values(), *scan.ys]
    step = assemble([*scan.consts, *scan.initial, *scan.xs, *made], outputs, scan.eqns)
    scan.eqns, read = list(step.eqns), last_uses(step)
    results = [var for var in made if var in read]
    scan.xs |= dict(zip(results, scan.for_all_steps(ahead, results, scan.xs), strict=True))
    return products


def _deferred_products(scan: Scan, invariant: set[Any]) -> list[Eqn]:
    """Products with a weight that only `ys` depend on, and what follows from them."""
    needed = scan.needed_by_carry()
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


def _keeps_values(eqn: Eqn) -> bool:
    if eqn.primitive is convert_element_type_p:
        return is_wider(eqn.outvars[0].aval, eqn.invars[0].aval)
    return eqn.primitive in (transpose_p, reshape_p)


def _summed_products(scan: Scan) -> dict[Var, list[list[Eqn]]]:
    """The carries that only add up outer products, as the gradient of a weight does.

    Each term is a product, followed by the equations that rearrange or widen its result.
    """
    made_by = producers(scan.eqns)
    uses = collections.Counter[Any](x for e in scan.eqns for x in e.invars if type(x) is Var)
    uses.update(x for x in (*scan.final.values(), *scan.ys) if type(x) is Var)
    totals = {}
    for carry, result in scan.final.items():
        terms, pending = [], [result]
        found_carry = False
        while pending:
            atom, path = pending.pop(), []
            while uses[atom] == 1 and atom in made_by:
                path.append(made_by[atom])
                if not _keeps_values(path[-1]):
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


def _prepare_weights(eqn: Eqn) -> Proposal | None:
    """The scan with its weights cut and transposed beforehand. The price is those copies."""
    scan = Scan.of(eqn, [])
    edits = _divide_products, _transpose_weights, _fold_transposes
    if not any([edit(scan, computable(scan.eqns, scan.consts)[1]) for edit in edits]):
        return None
    price = stored_bytes(scan.outside)
    last, stacks = scan.write(scan.ys)
    return Proposal(scan.outside, [*last.values(), *(stacks[y] for y in scan.ys)], price)


def _move_products(eqn: Eqn) -> Proposal | None:
    """The scan with its thin products done for all steps at once.

    The price is the new stacks, which grow with the length. People write a loop to avoid just that.
    """
    outside: list[Eqn] = []
    scan = Scan.of(eqn, outside)
    hoisted = _hoist_products(scan, computable(scan.eqns, scan.consts)[1])
    fixed_eqns, invariant = computable(scan.eqns, scan.consts)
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
    stacked = [*(y for y in scan.ys if y not in late), *inputs, *factors]
    varying = [eqn for eqn in scan.eqns if invariant.isdisjoint(eqn.outvars)]
    stored = [*scan.final.values(), *dict.fromkeys(stacked)]
    scan.eqns = fixed_eqns + with_stored_sines(varying, stored)
    last, stacks = scan.write(stacked)
    if tail:
        wanted = [y for y in scan.ys if y in late]
        results = scan.for_all_steps(fixed_eqns + tail, wanted, {x: stacks[x] for x in inputs})
        stacks.update(zip(wanted, results, strict=True))
    for carry, terms in totals.items():
        for term in terms:
            sums[carry] = _total(outside, sums[carry], term, stacks)
    results = [(last | sums)[carry] for carry in carries] + [stacks[y] for y in scan.ys]
    products = [*hoisted, *tail, *(term[0] for terms in totals.values() for term in terms)]
    spared = sum(
        max(atom.aval.nbytes for atom in (*product.invars, *product.outvars))
        for product in products
        if product.primitive is dot_general_p
    )
    # A total's products replace those in the step, which XLA stores as well.
    price = stored_bytes(outside, set(results)) - total_bytes(totals)
    # Writing a stack and reading it back must cost less than going over the matrices.
    return Proposal(outside, results, max(price, 0)) if price < spared * scan.length else None


def _move_products_in_chunks(eqn: Eqn, most_steps: int) -> Proposal | None:
    """A loop over chunks of the scan, in each of which the products move."""
    length = eqn.params["length"]
    sizes = range(min(most_steps, MAX_CHUNK, length // 2), MIN_LENGTH - 1, -1)
    size = next((size for size in sizes if length % size == 0), None)
    if size is None or not is_movable(eqn):  # Effects report the number of their step.
        return None
    chunk = first_steps(eqn, size)
    moved = _move_products(chunk)
    if moved is None:
        return None
    eqns: list[Eqn] = []
    results = over_chunks(eqns, eqn, assemble(chunk.invars, moved.results, moved.eqns), size)
    return Proposal(eqns, results, moved.price + total_bytes(_stacks_of(chunk)))


def _stacks_of(eqn: Eqn) -> list[Atom]:
    scan = Scan.of(eqn, [])
    return [*scan.xs.values(), *eqn.outvars[len(scan.initial) :]]


def _within_allowance(eqn: Eqn, allowance: Allowance) -> Proposal | None:
    """`_move_products`, for the whole scan if the allowance covers that, and else in chunks."""
    whole = _move_products(eqn)
    if whole is None or allowance.take(whole.price):
        return whole
    per_step = (whole.price + total_bytes(_stacks_of(eqn))) / eqn.params["length"]
    chunked = _move_products_in_chunks(eqn, int(0.9 * PASSING_BYTES / per_step))
    return chunked if chunked and chunked.price <= PASSING_BYTES else None


def _recompute_residuals(jaxpr: Jaxpr) -> Jaxpr:
    """Where one scan reads several stacks that another wrote, it makes the cheap ones itself."""
    written: dict[Any, tuple[Any, dict[Any, Eqn], Atom]] = {}

    def rule(eqn: Eqn, outside: list[Eqn]) -> list[Atom] | None:
        if eqn.primitive is not scan_p:
            return None
        scan = Scan.of(eqn, outside)
        by_writer = collections.defaultdict(dict)  # type: ignore[var-annotated]
        for row, stack in scan.xs.items():
            if stack in written:
                writer, _, value = written[stack]
                by_writer[writer][value] = row
        remade: list[Any] = []
        for rows in by_writer.values():
            made_by = written[scan.xs[next(iter(rows.values()))]][1]
            order = {var: i for i, var in enumerate(made_by)}
            for value in sorted(rows, key=lambda value: order.get(value, -1)):
                found = recipe(value, made_by, rows)
                if found and all(root in rows for root in found.roots):
                    names = {root: rows[root] for root in found.roots}
                    copy_into(remade, found.eqns, names)
                    remade[-1] = defining(remade[-1], {names[value]: rows[value]})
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


def streamline_scans(jaxpr: Jaxpr, allowance: Allowance) -> Jaxpr:
    """The same program, with less work and fewer stacks in its outermost scans."""

    def with_prepared_weights(eqn: Eqn, eqns: list[Eqn]) -> Sequence[Atom] | None:
        proposal = _prepare_weights(eqn) if _may_gain(eqn) else None
        return proposal.write(eqns) if proposal and allowance.take(proposal.price) else None

    def with_moved_products(eqn: Eqn, eqns: list[Eqn]) -> Sequence[Atom] | None:
        proposal = _within_allowance(eqn, allowance) if _may_gain(eqn) else None
        return proposal.write(eqns) if proposal else None

    jaxpr = substitute(_recompute_residuals(jaxpr), with_prepared_weights)
    return substitute(jaxpr, with_moved_products)


def _may_gain(eqn: Eqn) -> bool:
    if eqn.primitive is not scan_p or eqn.params["length"] < MIN_LENGTH:
        return False
    # With `checkpoints`, the user has asked for less memory rather than for speed.
    return not eqn.params["checkpoints"] and dot_general_p in eqn.params["jaxpr"].primitives
