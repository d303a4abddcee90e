"""Writing repeated blocks once: as a loop if they are tiny, and otherwise as calls."""

import itertools
from collections.abc import Sequence

from xlafront._src.backend.emit_control import COMPILE_APART, emit_call
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.optimize.allowance import Allowance
from xlafront._src.optimize.blocks.cutting import Block, find_blocks
from xlafront._src.optimize.blocks.offsets import splits_as_slices
from xlafront._src.optimize.blocks.rolling import Roller
from xlafront._src.optimize.edit import assemble

block_p = Primitive(
    "block",
    infer=lambda *avals, jaxpr: jaxpr.out_avals,
    multiple_results=True,
    holds=Holds.CALL,
    lower=lambda ctx, outs, *args, jaxpr: emit_call(ctx, jaxpr, args, "block", COMPILE_APART),
)


def share_repeats(jaxpr: Jaxpr, allowance: Allowance) -> Jaxpr:
    """The same program, in which the compiler meets each repeated block once.

    Whether a loop pays depends on what became of its neighbours. So all are tried, and the program
    is cut again without those that did not pay.
    """
    sliced, no_loops = splits_as_slices(jaxpr), set[int]()
    while True:
        trial = Allowance(allowance.left)
        blocks = find_blocks(sliced, no_loops, trial)
        if not any(block.family for block in blocks):
            return jaxpr
        roller = Roller(sliced, blocks, trial)
        shared = assemble(jaxpr.invars, jaxpr.outvars, _write(blocks, roller))
        misfits = roller.misfits(shared)
        if not misfits:
            allowance.left = trial.left
            return shared
        no_loops |= misfits


def _write(blocks: Sequence[Block], roller: Roller) -> list[Eqn]:
    for (family, _), group in itertools.groupby(blocks, lambda b: (b.family, b.stretch)):
        members = list(group)
        if family is None:
            roller.add_equations(eqn for block in members for eqn in block.eqns)
        elif not roller.add_loop(family.body, members):
            params = {"jaxpr": family.body}
            roller.add_equations(
                Eqn(block_p, block.operands, block.results, params, block.eqns[0].source)
                for block in members
            )
    return roller.eqns
