"""Running a compiled program on refs, in place."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.request import Request
from xlafront._src.base.lists import cut, keep
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.ops.effects.callbacks import may_call_python
from xlafront._src.ops.effects.refs import frozen_error
from xlafront._src.run.programs import run_compiled
from xlafront._src.transforms.discharge import check_distinct, discharge, ref_use
from xlafront._src.values.array import SMALL, ConcreteArray


def runner_on_refs(
    jaxpr: Jaxpr, request: Request
) -> Callable[[Sequence[Any]], list[ConcreteArray]]:
    """A function from the operands, refs among them, to the results.

    The contents of a large ref that is written are donated, unless a callback could stop the
    program: the ref must then keep them.
    """
    use = ref_use(jaxpr)
    pure, written = discharge(jaxpr, use), keep(use.written, use.touched)
    if not (pure.effects or any(map(may_call_python, pure.primitives))):
        positions = keep(range(len(jaxpr.invars), len(pure.invars)), written)
        large = [i for i in positions if pure.invars[i].aval.size > SMALL]
        # The caller's donations come first, and may take a result that a ref would have taken.
        free = collections.Counter(aval.mlir for aval in pure.out_avals)
        donated = list(request.donated)
        free.subtract(pure.invars[i].aval.mlir for i in donated if pure.invars[i].aval.kind != "r")
        for i in large:
            free[kind := pure.invars[i].aval.mlir] -= 1
            if free[kind] >= 0:
                donated.append(i)
        request = dataclasses.replace(request, donated=tuple(donated))

    def run(operands: Sequence[Any]) -> list[ConcreteArray]:
        check_distinct(operands)
        refs = keep(operands, use.touched)
        contents = [ref._contents for ref in refs]
        if any(x is None for x in contents):
            raise frozen_error()
        results, final = cut(
            run_compiled(pure, [*operands, *contents], request), len(jaxpr.outvars)
        )
        for ref, value in zip(keep(refs, written), final, strict=True):
            ref._contents = value
        return results

    return run
