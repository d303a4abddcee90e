"""Grids of devices, made of stand-ins that have what a TPU's devices have."""

import dataclasses
import math

import numpy as np
import pytest

import xlafront as xf
from xlafront.experimental import multihost_utils as hosts
from xlafront.experimental.mesh_utils import create_device_mesh, create_hybrid_device_mesh


@dataclasses.dataclass(frozen=True)
class Chip:
    coords: tuple
    process_index: int
    slice_index: int = 0
    core_on_chip: int = 0
    platform: str = "tpu"


def chips(*shape, slice_index=0):
    """Each process has two by two of them."""
    places = list(np.ndindex(*shape))
    owner = lambda x, y, z: 1000 * slice_index + 100 * z + 10 * (y // 2) + x // 2
    return [Chip(place, owner(*place), slice_index) for place in places]


def hops(grid, axis):
    places = np.reshape([chip.coords for chip in grid.flat], (*grid.shape, 3))
    return set(abs(np.diff(places, axis=axis)).sum(-1).flat)


@pytest.mark.parametrize(
    ("wired", "shape"),
    [((2, 2, 1), (4,)), ((4, 4, 4), (4, 16)), ((2, 4, 8), (8, 1, 8)), ((4, 2, 8), (2, 32))],
)
def test_neighbours_in_the_grid_are_linked(wired, shape):
    shuffled = list(np.random.default_rng(0).permutation(chips(*wired)))
    grid = create_device_mesh(shape, shuffled)
    assert grid.shape == shape and set(grid.flat) == set(shuffled)
    assert all(hops(grid, axis) <= {1} for axis in range(len(shape)))


def test_an_axis_of_links_is_split_only_if_that_is_allowed():
    given = chips(4, 4, 1)[::-1]
    assert list(create_device_mesh((2, 8), given).flat) == given
    grid = create_device_mesh((2, 8), given, allow_split_physical_axes=True)
    assert set(grid.flat) == set(given) and hops(grid, 1) == {1}


@pytest.mark.parametrize("shape", [(16,), (4, 4), (8, 2)])
def test_contiguous_submeshes(shape):
    grid = create_device_mesh(shape, chips(4, 4, 1), contiguous_submeshes=True)
    owners = np.reshape([chip.process_index for chip in grid.flat], shape)
    for process in np.unique(owners):
        assert math.prod(np.ptp(np.argwhere(owners == process), axis=0) + 1) == 4


def test_submeshes_that_cannot_be_contiguous():
    with pytest.raises(ValueError, match="form a box"):
        create_device_mesh((4, 3), chips(2, 6, 1), contiguous_submeshes=True)


def test_a_hybrid_mesh_keeps_each_slice_together():
    given = chips(2, 2, 1, slice_index=1) + chips(2, 2, 1, slice_index=0)
    slices = lambda grid: [[chip.slice_index for chip in row] for row in grid]
    assert slices(create_hybrid_device_mesh((1, 4), (2, 1), given)) == [[0] * 4, [1] * 4]
    grid = create_hybrid_device_mesh((2, 2), (1, 2), given, should_sort_granules_by_key=False)
    assert slices(grid) == [[1, 1, 0, 0]] * 2
    for shapes, message in [
        (((4,), (3,)), "needs 3 groups"),
        (((2, 2), (2,)), "a size for each axis"),
        (((2,), (2,)), "4 devices do not make"),
    ]:
        with pytest.raises(ValueError, match=message):
            create_hybrid_device_mesh(*shapes, given)


def test_what_is_written_for_several_processes_runs_in_one():
    grid = create_hybrid_device_mesh((4, 2), (1, 1), xf.devices("cpu"), process_is_granule=True)
    mesh, x = xf.sharding.Mesh(grid, ("a", "b")), np.arange(4.0)
    assert list(grid.flat) == xf.devices("cpu")
    square = lambda x: (hosts.host_local_array_to_global_array(x, mesh, xf.P("a")) ** 2).sum()
    assert xf.grad(square)(x).tolist() == [0, 2, 4, 6]
    assert hosts.broadcast_one_to_all(x).tolist() == x.tolist()
    assert not hosts.reached_preemption_sync_point(0)
    with pytest.raises(RuntimeError, match="initialize"), hosts.live_devices(xf.devices()):
        pass
