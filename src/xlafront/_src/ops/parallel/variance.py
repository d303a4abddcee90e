"""How a value varies across the devices of a `shard_map`.

An operation on values that vary along different mesh axes varies along all of them: the cast from
invariant to varying is implicit. Its transpose, a sum over devices, is not, so the backward pass
calls `match_variance` wherever a cotangent's variance differs from its variable's.
"""

import math
from collections.abc import Hashable, Iterable
from typing import Any

from xlafront._src.backend import spmd
from xlafront._src.base.config import local
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.parallel.named_axes import Team, collective, teams
from xlafront._src.ops.shape.broadcasting import reduce_sum_p
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import ShapedArray

pvary_p = Primitive(
    "pvary",
    infer=lambda x, *, axes: x.update(vma=x.vma | axes),
    lower=lambda ctx, out, x, *, axes: x,
    linear=True,
    transpose=lambda ct, x, *, axes: [ct],
    elementwise=True,
    named_axes=lambda *, axes: axes,
    sets_variance=True,
)


def vary(x: Array, axes: Iterable[Hashable]) -> Array:
    """The same value, typed as varying along these mesh axes too."""
    missing = frozenset(axes) - x.aval.vma
    return pvary_p.bind(x, axes=missing) if missing else x


def all_reduction(name: str, kinds: str, combiner: str, across: Primitive, **rules: Any) -> Any:
    """A collective that combines all members' values. `across` does it along an array's axis."""

    def infer(x: ShapedArray, *, team: Team) -> ShapedArray:
        if x.kind not in kinds:
            raise TypeError(f"{name} does not accept dtype {x.dtype}.")
        return team.shared(x)

    return collective(
        name,
        infer=infer,
        lower=lambda ctx, out, x, rows: spmd.all_reduce(ctx, x, rows, combiner),
        across_lanes=lambda x: (across.bind(x, axes=(0,)), None),
        **rules,
    )


def sum_over(x: Array, team: Team) -> Array:
    """Along the axes where all devices hold the same value, the sum is a product."""
    if not team.agrees or x.aval.vma.issuperset(team.names):
        return psum_p.bind(x, team=team)
    sizes = dict(local.settings.axis_sizes)
    varying = tuple([name for name in team.names if name in x.aval.vma])
    size = math.prod([sizes[name] for name in varying])
    total = psum_p.bind(x, team=Team(varying, size, True)) if varying else x
    return total * scalar_like(x, team.size // size)


psum_p: Primitive = all_reduction(
    "psum",
    "iufc",
    "add",
    reduce_sum_p,
    jvp=lambda xs, ts, *, team: (psum_p.bind(*xs, team=team), sum_over(ts[0], team)),
    transpose=lambda ct, x, *, team: [
        vary(ct, team.names) if team.agrees else psum_p.bind(ct, team=team)
    ],
)


def match_variance(ct: Array, vma: frozenset[Hashable]) -> Array:
    """Sum a cotangent over the mesh axes that `vma` lacks, and mark it varying along the rest."""
    if extra := ct.aval.vma - vma:
        for team in teams(sorted(extra, key=str)):
            ct = psum_p.bind(ct, team=team)
    return vary(ct, vma)
