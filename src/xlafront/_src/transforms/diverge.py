"""Retyping the body of a branch or a loop that the devices of a `shard_map` run unequally.

The backward pass sums a cotangent over devices wherever a shared value met a varying one. Inside
such a body, some devices would never arrive at that sum. Once every value in it is typed as
varying, the sum falls outside.
"""

from collections.abc import Hashable
from typing import Any

from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.stage import eval_jaxpr, memoized, stage
from xlafront._src.values.types import ShapedArray


@memoized
def diverging(jaxpr: Jaxpr, axes: frozenset[Hashable]) -> Jaxpr:
    """The same program, with its inexact inputs varying along `axes`, at any depth."""
    if not axes:
        return jaxpr

    def widened(value: Any) -> Any:
        if isinstance(value, ShapedArray) and value.kind in "fc":
            return value.update(vma=value.vma | axes)
        if type(value) is tuple:
            return tuple(map(widened, value))
        return diverging(value, axes) if isinstance(value, Jaxpr) else value

    def apply(eqn: Eqn, operands: list[Any]) -> Any:
        params = eqn.params
        if eqn.primitive.sets_variance:  # The parameters give the results' types.
            params = {name: widened(value) for name, value in params.items()}
        return eqn.primitive.bind(*operands, **params)

    avals = list(map(widened, jaxpr.in_avals))
    return stage(lambda *args: eval_jaxpr(jaxpr, args, apply), avals).jaxpr
