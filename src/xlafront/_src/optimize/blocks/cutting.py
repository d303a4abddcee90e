"""Cutting a program into blocks, and sorting the blocks into families that can share code."""

import collections
import dataclasses
import itertools
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr, Var
from xlafront._src.ops.shape.shapes import rev_p, transpose_p
from xlafront._src.ops.shape.slicing import slice_p, split_p
from xlafront._src.optimize.allowance import Allowance, total_bytes
from xlafront._src.optimize.blocks.offsets import with_offsets_as_operands
from xlafront._src.optimize.blocks.periods import Repeat, Signatures, find_repeats
from xlafront._src.optimize.edit import assemble, is_movable, only_reshapes, producers, recipe
from xlafront._src.optimize.sines import with_stored_sines

MIN_SAVING = 200  # The weight that a repeat must spare the compiler.
MIN_BLOCK = 20  # Lighter periods are joined.
MIN_KERNEL_BLOCK = 100  # The same where all would fuse, so that each cut costs a pass over memory.
MIN_STEPS = 32  # For a loop.
MAX_STEP_BYTES = 1 << 14  # What one step of a loop may read from stacks and write to them.
MAX_CHAIN = 200  # Equations in a row that XLA may fuse, before its passes become quadratic.
CHAIN_BLOCK, SHORT_CHAIN_BLOCK = 40, 2
LONG_CHAIN = 5000  # Equations that XLA takes many seconds to compile in one piece.
_SHARE_COSTLY = 8  # One operation in so many, such as a sine, outweighs the calls around it.
_SMALLER = 8  # An array with so many times fewer bytes than another hardly counts beside it.
# Not padding or joining: steps that shift an array with those are stored by XLA too.
_REARRANGING = transpose_p, rev_p, slice_p, split_p


@dataclasses.dataclass(eq=False)
class Block:
    """Consecutive equations.

    Attributes:
        recomputed: equations of other blocks that this one repeats, instead of being passed
            their results.
        stretch: blocks that were cut from one repeat have the same number; the others have None.
        is_step: it was cut short, to be one step of a loop.
        operands, results: what the family's function is called with, and what it gives.
    """

    eqns: Sequence[Eqn]
    stretch: int | None
    is_step: bool = False
    recomputed: list[Eqn] = dataclasses.field(default_factory=list)
    family: "Family | None" = None
    operands: list[Atom] = dataclasses.field(default_factory=list)
    results: list[Var] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Family:
    """Blocks that differ only in their operands. `body` is the function that they all call."""

    members: list[Block]
    body: Any = None


def weight(eqn: Eqn) -> int:
    """A rough measure of what it costs to compile."""
    if not eqn.primitive.holds:
        return 1 if eqn.primitive.elementwise and eqn.primitive.lower else 3
    return 1 + sum(sum(map(weight, inner.eqns)) for inner in eqn.bodies)


def _cheapest_start(eqns: Sequence[Eqn], repeat: Repeat, count: int) -> int:
    """Where to begin `count` periods so that the fewest bytes pass from one to the next."""
    slack = repeat.stop - repeat.start - count * repeat.period
    if not slack:
        return repeat.start
    sample = eqns[repeat.start : min(repeat.stop, repeat.start + 3 * repeat.period)]
    made: dict[Any, int] = {}
    last_use: dict[Any, int] = {}
    for position, eqn in enumerate(sample):
        last_use.update((x, position) for x in eqn.invars if x in made)
        made.update(dict.fromkeys(eqn.outvars, position))
    change = np.zeros(len(sample) + 1)
    for var, position in last_use.items():
        change[made[var] + 1] += var.aval.nbytes
        change[position + 1] -= var.aval.nbytes
    crossing = np.cumsum(change)[repeat.period : repeat.period + min(slack + 1, repeat.period)]
    return repeat.start + int(np.argmin(crossing))


class _Cuts(NamedTuple):
    """Where the blocks of one stretch begin, and where the last one ends."""

    stretch: int
    positions: range
    are_steps: bool = False


def _fuses(eqn: Eqn) -> bool:
    """Whether XLA can compute each element where it is read, as it does a sine or a transpose."""
    return eqn.primitive.elementwise or eqn.primitive.cheap or eqn.primitive in _REARRANGING


def _largest_result(eqns: Sequence[Eqn]) -> int:
    return max([var.aval.nbytes for eqn in eqns for var in eqn.outvars], default=0)


def _may_store_nothing(period: Sequence[Eqn]) -> bool:
    """Whether all that works on its large arrays fuses, whatever happens to the small ones."""
    stored = [x.aval.nbytes for e in period if not _fuses(e) for x in (*e.invars, *e.outvars)]
    return _SMALLER * max(stored, default=0) <= _largest_result(period)


class _Storage:
    """Pays for cutting what XLA could make one kernel of, and so keep out of memory."""

    def __init__(self, jaxpr: Jaxpr, allowance: Allowance) -> None:
        self._eqns, self._allowance = jaxpr.eqns, allowance
        self._made = {var: i for i, eqn in enumerate(jaxpr.eqns) for var in eqn.outvars}
        self._last_read = {x: i for i, eqn in enumerate(jaxpr.eqns) for x in eqn.invars}
        self._stored = {x for e in jaxpr.eqns if not _fuses(e) for x in (*e.invars, *e.outvars)}

    def pay(self, stretch: range) -> bool:
        """Arrays are stored between its blocks, and so are all that leave or enter the stretch."""
        eqns, made, last_read = (
            self._eqns[stretch.start : stretch.stop],
            self._made,
            self._last_read,
        )
        crossing = {
            x
            for eqn in eqns
            for x in (*eqn.invars, *eqn.outvars)
            if x in made and (made[x] < stretch.start or last_read.get(x, 0) >= stretch.stop)
        } - self._stored
        if not self._allowance.take(max(2 * _largest_result(eqns), total_bytes(crossing))):
            return False
        self._stored |= crossing
        return True


def _cuts_of_repeat(
    eqns: Sequence[Eqn],
    weights: Sequence[int],
    repeat: Repeat,
    may_loop: bool,
    storage: _Storage,
) -> _Cuts | None:
    period = eqns[repeat.start : repeat.start + repeat.period]
    made = [var for eqn in period for var in eqn.outvars]
    read = {x for eqn in eqns[repeat.start : repeat.start + 3 * repeat.period] for x in eqn.invars}
    is_one_kernel = all(eqn.primitive.elementwise for eqn in period) and read.issuperset(made)
    if (is_one_kernel and repeat.stop - repeat.start <= MAX_CHAIN) or all(
        map(only_reshapes, period)
    ):
        return None
    is_tiny = all(var.aval.nbytes <= MAX_STEP_BYTES for var in made)
    are_steps = may_loop and is_tiny and repeat.count >= MIN_STEPS
    least = 1 if are_steps else MIN_KERNEL_BLOCK if is_one_kernel else MIN_BLOCK
    joined = -(-least // sum(weights[repeat.start : repeat.start + repeat.period]))
    count = repeat.count // joined * joined
    if count < 2 * joined:
        return None
    if _may_store_nothing(period) and not storage.pay(range(repeat.start, repeat.stop)):
        return None
    start = _cheapest_start(eqns, repeat, count)
    positions = range(start, start + count * repeat.period + 1, joined * repeat.period)
    return _Cuts(repeat.start, positions, are_steps)


def _cuts_of_chains(
    eqns: Sequence[Eqn], start: int, stop: int, storage: _Storage
) -> Iterator[_Cuts]:
    """Cut up each stretch in which elementwise operations depend on one another too deeply.

    Short blocks come in few kinds, so there is little to compile, but each is a call and a pass
    over memory. That is free if many arrays are kept for later, as residuals are, and does not show
    beside costly operations on small arrays. Any other chain is cut only if it is very long.
    """
    for movable, group in itertools.groupby(range(start, stop), lambda i: is_movable(eqns[i])):
        depths: dict[Any, int] = {}
        made_at: dict[Any, int] = {}
        deep, kept, largest = [], 0, 0
        for position in group if movable else ():
            eqn = eqns[position]
            if eqn.primitive.elementwise:
                depth = 1 + max([depths.get(atom, 0) for atom in eqn.invars], default=0)
                depths[eqn.outvars[0]], made_at[eqn.outvars[0]] = depth, position
                kept += any(position - made_at.get(x, position) > CHAIN_BLOCK for x in eqn.invars)
                largest = max(largest, eqn.outvars[0].aval.nbytes)
                if depth > CHAIN_BLOCK:
                    deep.append(position)
        if max(depths.values(), default=0) <= MAX_CHAIN:
            continue
        chain, is_small = eqns[deep[0] : deep[-1] + 1], largest <= MAX_STEP_BYTES
        is_stored = kept * CHAIN_BLOCK > 2 * len(depths)
        hides_calls = is_small and _SHARE_COSTLY * sum(not e.primitive.cheap for e in chain) > len(
            chain
        )
        is_wanted = is_stored or hides_calls or len(chain) > LONG_CHAIN
        if is_wanted and storage.pay(range(deep[0], deep[-1] + 1)):
            size = SHORT_CHAIN_BLOCK if is_stored or is_small else CHAIN_BLOCK
            yield _Cuts(deep[0], range(deep[0], deep[-1] + 2, size))


def _cut(
    jaxpr: Jaxpr, signatures: Sequence[int], no_loops: Container[int], allowance: Allowance
) -> tuple[list[Block], set[int]]:
    """The blocks, and the numbers of the stretches that are chains."""
    eqns, weights = jaxpr.eqns, list(map(weight, jaxpr.eqns))
    storage = _Storage(jaxpr, allowance)
    repeats = [
        cuts
        for repeat in find_repeats(signatures, weights, MIN_SAVING)
        if (cuts := _cuts_of_repeat(eqns, weights, repeat, repeat.start not in no_loops, storage))
    ]
    edges = [0, *(cuts.positions[end] for cuts in repeats for end in (0, -1)), len(eqns)]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    chains = [cuts for gap in gaps for cuts in _cuts_of_chains(eqns, *gap, storage)]
    blocks, done = [], 0
    for stretch, positions, are_steps in sorted(repeats + chains, key=lambda c: c.positions[0]):
        blocks.append(Block(eqns[done : positions[0]], None))
        blocks += [Block(eqns[a:b], stretch, are_steps) for a, b in itertools.pairwise(positions)]
        done = positions[-1]
    return [*blocks, Block(eqns[done:], None)], {cuts.stretch for cuts in chains}


def _recompute_cheap_operands(blocks: Sequence[Block]) -> None:
    """A block's results all go to memory, where XLA would have fused the cheap ones into their
    users. So a block repeats those that one array of their size, or none, is enough for.
    """
    home: dict[Any, tuple[Block, dict[Any, Eqn]]] = {}
    for block in blocks:
        known = producers(block.eqns)
        if block.stretch is not None:
            have = set(known)
            for atom in (atom for eqn in block.eqns for atom in eqn.invars):
                if atom in have or atom not in home or home[atom][0].stretch == block.stretch:
                    continue
                source, made_by = home[atom]
                found = recipe(atom, made_by)
                # What is made outside the repeats is not made once for each block.
                allowed = source.stretch is not None
                if found and sum(2 * x.aval.size > atom.aval.size for x in found.roots) <= allowed:
                    block.recomputed += [e for e in found.eqns if e.outvars[0] not in have]
                    have.update(eqn.outvars[0] for eqn in found.eqns)
        home.update(dict.fromkeys(known, (block, known)))


def _outline_of(block: Block, signature: Any) -> Hashable:
    """What members of a family have in common: their operations, and how those are connected."""
    places: dict[Any, int] = {}
    outline = []
    for eqn in (*block.recomputed, *block.eqns):
        outline.append(signature[eqn])
        outline += [places.get(atom, -1) for atom in eqn.invars]
        for var in eqn.outvars:
            places[var] = len(places)
    return tuple(outline)


def _set_operands(family: Family) -> tuple[list[Var], list[Eqn]]:
    """The inputs and equations of the family's function. Literals on which all agree stay in it."""
    members = family.members
    inputs: dict[tuple[int, ...], Var] = {}
    local: set[Any] = set()
    eqns = []
    for versions in zip(*[[*m.recomputed, *m.eqns] for m in members], strict=True):
        first = versions[0]
        if not first.primitive.holds and any(e.params != first.params for e in versions):
            versions = tuple(map(with_offsets_as_operands, versions))
            first = versions[0]
        invars = list(first.invars)
        for i, atom in enumerate(invars):
            if atom in local:
                continue
            column = [eqn.invars[i] for eqn in versions]
            key = tuple(map(id, column))
            if type(atom) is Var or len(set(key)) > 1:
                if key not in inputs:
                    inputs[key] = Var(atom.aval)
                    for member, operand in zip(members, column, strict=True):
                        member.operands.append(operand)
                invars[i] = inputs[key]
        local.update(first.outvars)
        eqns.append(Eqn(first.primitive, invars, first.outvars, first.params, first.source))
    return list(inputs.values()), eqns


def find_blocks(jaxpr: Jaxpr, no_loops: Container[int], allowance: Allowance) -> list[Block]:
    """All of the program, as blocks. Those that should be shared have a family.

    The stretches in `no_loops` are cut for calls, however tiny their periods are.
    """
    signatures = list(map(Signatures().of, jaxpr.eqns))
    blocks, chains = _cut(jaxpr, signatures, no_loops, allowance)
    if len(blocks) == 1:
        return blocks
    _recompute_cheap_operands(blocks)
    signature = dict(zip(jaxpr.eqns, signatures, strict=True))
    alike = collections.defaultdict(list)
    for block in blocks:
        if block.stretch is not None:
            alike[_outline_of(block, signature)].append(block)
    families = list(map(Family, alike.values()))
    lone = collections.Counter(f.members[0].stretch for f in families if len(f.members) == 1)
    # A few odd blocks stay inline. Many would add up to a chain.
    families = [
        family
        for family in families
        if len(family.members) > 1
        or family.members[0].stretch in chains
        or lone[family.members[0].stretch] > 3
    ]
    functions = list(map(_set_operands, families))
    for family in families:
        for member in family.members:
            member.family = family
    needed = set(jaxpr.outvars)
    for block in blocks:
        needed.update(block.operands if block.family else (x for e in block.eqns for x in e.invars))
    for family, (inputs, eqns) in zip(families, functions, strict=True):
        made = [[var for eqn in member.eqns for var in eqn.outvars] for member in family.members]
        wanted = [column for column in zip(*made, strict=True) if not needed.isdisjoint(column)]
        for i, member in enumerate(family.members):
            member.results = [column[i] for column in wanted]
        results = family.members[0].results
        family.body = assemble(inputs, results, with_stored_sines(eqns, results))
    return blocks
