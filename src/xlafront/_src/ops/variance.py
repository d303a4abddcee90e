"""How a value varies across the devices of a `shard_map`.

An operation on values that vary along different mesh axes varies along all of them: the cast from
invariant to varying is implicit. Its transpose, a sum over devices, is not, so the backward pass
calls `match_variance` wherever a cotangent's variance differs from its variable's.
"""

from collections.abc import Hashable

from xlafront._src.values.array import Array


def match_variance(ct: Array, vma: frozenset[Hashable]) -> Array:
    """Sum a cotangent over the mesh axes that `vma` lacks, and mark it varying along the rest."""
    raise NotImplementedError("shard_map")
