"""The part of a sharding that belongs to a type: how the explicit mesh axes split an array."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xlafront._src.base.config import local
from xlafront._src.values.mesh import (
    UNCONSTRAINED,
    AbstractMesh,
    AxisNames,
    BaseMesh,
    PartitionSpec,
    axes_per_dimension,
)
from xlafront._src.values.sharding import NamedSharding


class Tiling(NamedTuple):
    """For each axis of an array, the explicit axes of `mesh` that split it.

    The type of an array that none of them splits has None instead, as if there were no mesh.
    """

    mesh: AbstractMesh
    axes: tuple[AxisNames, ...]

    def __repr__(self) -> str:
        return repr(PartitionSpec(*self.axes))


def tiling_for(mesh: BaseMesh, wanted: Iterable[AxisNames], shape: Sequence[int]) -> Tiling | None:
    """As much of `wanted` as a type can have: explicit axes, each once, that divide evenly."""
    free, axes = set(mesh.explicit_axes), []
    for names, size in zip(wanted, shape, strict=True):
        kept = [name for name in names if name in free]
        while size % mesh._count(kept):
            kept.pop()
        free.difference_update(kept)
        axes.append(tuple(kept))
    return Tiling(mesh.abstract_mesh, tuple(axes)) if any(axes) else None


def tiling_of(sharding: object, shape: Sequence[int]) -> Tiling | None:
    """That of an array with a given sharding, or with a spec over the current mesh."""
    if isinstance(sharding, PartitionSpec) and local.settings.mesh is not None:
        sharding = NamedSharding(local.settings.mesh, sharding)
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.explicit_axes:
        return None
    return _tiling_by_spec(sharding.mesh.abstract_mesh, sharding.spec.partitions, tuple(shape))


@functools.lru_cache(1024)
def _tiling_by_spec(
    mesh: AbstractMesh, spec: tuple[object, ...], shape: Sequence[int]
) -> Tiling | None:
    return tiling_for(mesh, axes_per_dimension(PartitionSpec(*spec), len(shape)), shape)


def axes_of(tiling: Tiling | None, ndim: int) -> tuple[AxisNames, ...]:
    return ((),) * ndim if tiling is None else tiling.axes


def as_constraint(mesh: BaseMesh, axes: Iterable[AxisNames]) -> NamedSharding:
    """The sharding that a type asks for. It leaves the automatic axes to the compiler."""
    unsplit = UNCONSTRAINED if mesh.auto_axes else None
    return NamedSharding(mesh, PartitionSpec(*[names or unsplit for names in axes]))


def as_shown(tiling: Tiling | None, ndim: int) -> NamedSharding:
    """The sharding of a type, as users see it. The current mesh says which axes are manual."""
    mesh = local.settings.mesh or AbstractMesh((), ())
    if tiling is not None and tiling.mesh.shape_tuple != mesh.shape_tuple:
        mesh = tiling.mesh
    return NamedSharding(mesh.abstract_mesh, PartitionSpec(*axes_of(tiling, ndim)))
