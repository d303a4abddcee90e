"""Arranging devices in grids for meshes, so that the busiest axes get the fastest links."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.runtime import devices as runtime


def box_of(chosen: np.ndarray) -> tuple[slice, ...] | None:
    """The slices that select just the true elements of a grid, if there are such slices."""
    if not chosen.any():
        return None
    box = tuple(slice(min(places), max(places) + 1) for places in np.argwhere(chosen).T.tolist())
    return box if chosen[box].all() else None


def _has_a_box_per_process(grid: np.ndarray) -> bool:
    owners = np.reshape([device.process_index for device in grid.flat], grid.shape)
    return all(box_of(owners == process) is not None for process in np.unique(owners))


def _as_wired(devices: Sequence[Any]) -> np.ndarray | None:
    """TPUs by their coordinates and core, if they fill a box. Other devices have no such shape."""
    if devices[0].platform != "tpu":
        return None
    places = np.array([[*device.coords, device.core_on_chip] for device in devices])
    places -= places.min(axis=0)
    wired = np.full(places.max(axis=0) + 1, None, object)
    wired[tuple(places.T)] = devices
    return wired if wired.size == len(devices) and None not in wired else None


def _shares(free: Sequence[int], size: int, may_split: bool) -> list[int] | None:
    """The factor that a mesh axis of this size takes from each axis of links.

    Whole axes come first, and as many as possible: each adds its links, and only a whole one can
    close into a ring. Among equals the last wins, as the cores of one chip are closest.
    """
    options = [
        [n for n in range(1, whole + 1) if whole % n == 0 and (may_split or n in (1, whole))]
        for whole in free
    ]

    def merit(shares: Sequence[int]) -> tuple[int, int, Sequence[int]]:
        whole = [n for n, available in zip(shares, free, strict=True) if n == available > 1]
        return math.prod(whole), len(whole), shares[::-1]

    fitting = [list(shares) for shares in itertools.product(*options) if math.prod(shares) == size]
    return max(fitting, key=merit, default=None)


def _snake(shape: Sequence[int]) -> np.ndarray:
    """The flat positions of a grid, in an order in which each is next to the one before."""
    path = np.zeros(1, int)
    for size in reversed(shape):
        rows = [(path[::-1] if row % 2 else path) + row * len(path) for row in range(size)]
        path = np.concatenate(rows)
    return path


def _along_links(wired: np.ndarray, shape: Sequence[int], may_split: bool) -> np.ndarray | None:
    """A grid whose axes follow those of `wired`. Its last axis has the first choice."""
    free: list[int] = list(wired.shape)
    taken: list[list[int]] = []  # For each mesh axis, its share of each axis of links.
    for size in reversed(shape):
        shares = _shares(free, size, False) or _shares(free, size, may_split)
        if shares is None:
            return None
        free = [whole // n for whole, n in zip(free, shares, strict=True)]
        taken.insert(0, shares)
    factors = np.transpose(taken)
    by_mesh_axis = np.arange(factors.size).reshape(factors.shape).T.ravel()
    grid = wired.reshape(factors.ravel()).transpose(by_mesh_axis).reshape(shape)
    return grid[np.ix_(*map(_snake, taken))]


def create_device_mesh(
    mesh_shape: Sequence[int],
    devices: Sequence[Any] | None = None,
    *,
    contiguous_submeshes: bool = False,
    allow_split_physical_axes: bool = False,
) -> np.ndarray:
    """All the devices as a grid for a `Mesh`.

    The axes of a grid of TPUs follow their links where the sizes allow. Other devices keep their
    order.

    Args:
        mesh_shape: the size of each axis, with the axis that communicates most last.
        devices: by default all.
        contiguous_submeshes: the devices of each process must form a box in the grid.
        allow_split_physical_axes: several axes of the grid may share one axis of a TPU's links.

    Returns:
        A NumPy array of devices.
    """
    devices = runtime.devices() if devices is None else list(devices)
    if not devices or math.prod(mesh_shape) != len(devices):
        raise ValueError(f"{len(devices)} devices do not make a grid of shape {tuple(mesh_shape)}.")
    grids = [np.array(devices, object).reshape(mesh_shape)]
    if len(devices) > 1 and (wired := _as_wired(devices)) is not None:
        linked = _along_links(wired, mesh_shape, allow_split_physical_axes)
        grids = grids if linked is None else [linked, *grids]
    if not contiguous_submeshes:
        return grids[0]
    by_process = sorted(devices, key=lambda device: device.process_index)
    for grid in (*grids, np.array(by_process, object).reshape(mesh_shape)):
        if _has_a_box_per_process(grid):
            return grid
    raise ValueError(
        f"Found no grid of shape {tuple(mesh_shape)} in which the devices of each process form a "
        "box. Choose another shape, or leave contiguous_submeshes off."
    )


def create_hybrid_device_mesh(
    mesh_shape: Sequence[int],
    dcn_mesh_shape: Sequence[int],
    devices: Sequence[Any] | None = None,
    *,
    process_is_granule: bool = False,
    should_sort_granules_by_key: bool = True,
    allow_split_physical_axes: bool = False,
) -> np.ndarray:
    """A grid of devices that come in groups, with fast links inside each and slow ones between.

    Args:
        mesh_shape: the grid of one group, as for `create_device_mesh`.
        dcn_mesh_shape: the grid of the groups, along the same axes.
        devices: by default all.
        process_is_granule: a group is a process, and not the devices with one `slice_index`.
        should_sort_granules_by_key: the groups go by their numbers, and not by their first device
            in `devices`.
        allow_split_physical_axes: as for `create_device_mesh`.

    Returns:
        A NumPy array of devices, whose shape is the product of the two shapes.
    """
    if len(mesh_shape) != len(dcn_mesh_shape):
        raise ValueError(
            f"mesh_shape {tuple(mesh_shape)} and dcn_mesh_shape {tuple(dcn_mesh_shape)} need a "
            "size for each axis. Use 1 for an axis that does not span that network."
        )
    attribute = "process_index" if process_is_granule else "slice_index"
    groups: dict[int, list[Any]] = {}
    for device in runtime.devices() if devices is None else devices:
        if not hasattr(device, attribute):
            raise ValueError(f"{device!r} has no slice_index. Pass process_is_granule=True.")
        groups.setdefault(getattr(device, attribute), []).append(device)
    if len(groups) != math.prod(dcn_mesh_shape):
        raise ValueError(
            f"dcn_mesh_shape {tuple(dcn_mesh_shape)} needs {math.prod(dcn_mesh_shape)} groups of "
            f"devices, but by their {attribute} there are {len(groups)}."
        )
    numbers = sorted(groups) if should_sort_granules_by_key else list(groups)
    grid = np.empty(np.multiply(mesh_shape, dcn_mesh_shape).tolist(), object)
    for number, place in zip(numbers, np.ndindex(*dcn_mesh_shape), strict=True):
        box = tuple(slice(i * n, (i + 1) * n) for i, n in zip(place, mesh_shape, strict=True))
        grid[box] = create_device_mesh(
            mesh_shape, groups[number], allow_split_physical_axes=allow_split_physical_axes
        )
    return grid
