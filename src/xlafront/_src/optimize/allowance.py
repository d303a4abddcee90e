"""The memory that the rewrites may add to a program, and what equations take of it."""

import collections
from collections.abc import Container, Iterable, Sequence

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.ops.shapes import reshape_p

# Together they make the 32 MiB of docs/compilation.md. Arrays that last may be alive at any time,
# so they add up. Passing ones are local to a loop or a call, and XLA plans those one after another.
LASTING_BYTES = 24 << 20
PASSING_BYTES = 8 << 20
# Of what the program needs in any case. The promise is a quarter; prices are only estimates.
_SHARE_OF_NEED = 0.2


class Allowance:
    """The bytes that one program's rewrites may still add."""

    def __init__(self, left: int) -> None:
        self.left = left

    @classmethod
    def of(cls, jaxpr: Jaxpr) -> "Allowance":
        """All results of a loop are in memory when it ends, whatever XLA fuses."""
        loops = [eqn for eqn in jaxpr.eqns if "num_carry" in eqn.params]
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
    """
    readers = collections.defaultdict(list)
    for eqn in eqns:
        for atom in eqn.invars:
            readers[atom].append(eqn.primitive.elementwise)
    return total_bytes(
        var
        for eqn in eqns
        for var in eqn.outvars
        if var not in exempt
        and eqn.primitive is not reshape_p
        and not (eqn.primitive.elementwise and readers[var] == [True])
    )
