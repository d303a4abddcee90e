"""Functions that JAX has dropped or is dropping, and that libraries still call."""

import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import xlafront
from xlafront._src.base.config import Switch, config, enable_x64
from xlafront._src.values import tree
from xlafront._src.values.mesh import Mesh, get_mesh


def shard_map(
    f: Callable[..., Any],
    mesh: Any,
    in_specs: Any,
    out_specs: Any,
    check_rep: bool = True,
    auto: frozenset[str] = frozenset(),
) -> Callable[..., Any]:
    manual = frozenset(mesh.axis_names) - auto
    return xlafront.shard_map(
        f, mesh=mesh, in_specs=in_specs, out_specs=out_specs, axis_names=manual, check_vma=check_rep
    )


def pjit(*args: Any, **options: Any) -> Any:
    """`jit`, with any of its arguments by position."""
    given = _PJIT.bind(*args, **options).arguments
    fun = given.pop("fun", None)
    return xlafront.jit(**given) if fun is None else xlafront.jit(fun, **given)


_PJIT = vars(pjit)["__signature__"] = inspect.Signature(
    [
        parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD)
        for parameter in inspect.signature(xlafront.jit).parameters.values()
    ]
)


def device_put_sharded(shards: Sequence[Any], devices: Sequence[Any]) -> Any:
    """Stack pytrees along a new first axis, with each one on its device."""
    if len(shards) != len(devices):
        raise ValueError(f"Got {len(shards)} shards for {len(devices)} devices.")
    rows = xlafront.NamedSharding(Mesh(np.array(devices), ("rows",)), xlafront.P("rows"))

    def stack(*parts: Any) -> Any:
        pieces = [xlafront.device_put(x, to)[None] for x, to in zip(parts, devices, strict=True)]
        shape = len(pieces), *pieces[0].shape[1:]
        return xlafront.make_array_from_single_device_arrays(shape, rows, pieces)

    return tree.tree_map(stack, *shards)


def device_put_replicated(x: Any, devices: Sequence[Any]) -> Any:
    return device_put_sharded([x] * len(devices), devices)


def disable_x64() -> Switch:
    return enable_x64(False)


def set_cache_dir(path: str) -> None:
    config.update("compilation_cache_dir", path)


def reset_cache() -> None:
    """JAX needs this before it heeds a new folder. xlafront reads the option at each use."""


class _ThreadResources:
    """Where libraries look for the mesh of an enclosing `with mesh:`."""

    @property
    def env(self) -> types.SimpleNamespace:
        return types.SimpleNamespace(physical_mesh=get_mesh())


thread_resources = _ThreadResources()
