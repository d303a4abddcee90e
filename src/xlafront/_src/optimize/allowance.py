"""The memory that the rewrites may add to a program, and what equations take of it."""

import collections
from collections.abc import Container, Iterable, Iterator, Sequence

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.ops.products.dot import dot_general_p, free_axes
from xlafront._src.ops.shape.shapes import reshape_p

# Together they make the 32 MiB of docs/compilation.md. Arrays that last may be alive at any time,
# so they add up. Passing ones are local to a loop or a call, and XLA plans those one after another.
LASTING_BYTES = 24 << 20
PASSING_BYTES = 8 << 20
# Of compile time: for variants that do not earn theirs back within `REPAYING_RUNS` runs.
SPARE_SECONDS, REPAYING_RUNS = 0.06, 100
SECONDS_PER_EQUATION = 4e-4
# Of what the program needs in any case. The promise is a quarter; prices are only estimates.
_SHARE_OF_NEED = 0.2


class Allowance:
    """The bytes that one program's rewrites may still add."""

    def __init__(self, left: int) -> None:
        self.left = left

    @classmethod
    def of(cls, jaxpr: Jaxpr) -> "Allowance":
        """All results of a loop are in memory when it ends, whatever XLA fuses."""
        loops = [eqn for eqn in jaxpr.eqns if eqn.primitive.holds is Holds.LOOP]
        held = max([total_bytes(eqn.outvars) for eqn in loops], default=0)
        need = max(held - total_bytes(jaxpr.outvars), 0)  # XLA may lend the results' buffers.
        return cls(LASTING_BYTES + int(_SHARE_OF_NEED * need))

    def take(self, price: int) -> bool:
        """Pay the price, if enough is left."""
        if price > self.left:
            return False
        self.left -= price
        return True


def total_bytes(atoms: Iterable[Atom]) -> int:
    return sum(atom.aval.nbytes for atom in atoms)


def stored_bytes(eqns: Sequence[Eqn], exempt: Container[Atom] = ()) -> int:
    """What XLA writes to memory for these equations, apart from the `exempt` results.

    It stores nothing for a reshape, or for an elementwise result that one such operation reads.
    It copies the operands of a product that it cannot read as matrices.
    """
    readers = collections.defaultdict(list)
    for eqn in eqns:
        for atom in eqn.invars:
            readers[atom].append(eqn.primitive.elementwise)
    rearranged = (x for eqn in eqns if eqn.primitive is dot_general_p for x in _rearranged(eqn))
    return total_bytes(rearranged) + total_bytes(
        var
        for eqn in eqns
        for var in eqn.outvars
        if var not in exempt
        and eqn.primitive is not reshape_p
        and not (eqn.primitive.elementwise and readers[var] == [True])
    )


def _rearranged(product: Eqn) -> Iterator[Atom]:
    summed_axes, batch_axes = product.params["dimension_numbers"]
    for atom, summed, batch in zip(product.invars, summed_axes, batch_axes, strict=True):
        free = free_axes(atom.aval.ndim, summed, batch)
        if tuple(range(atom.aval.ndim)) not in ((*batch, *summed, *free), (*batch, *free, *summed)):
            yield atom
