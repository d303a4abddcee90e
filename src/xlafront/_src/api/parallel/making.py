"""Making a large array where it is to live."""

from collections.abc import Callable
from typing import Any

from xlafront._src.api.staging.jit import jit
from xlafront._src.base.config import local
from xlafront._src.ops.parallel.placement import place
from xlafront._src.values import tree
from xlafront._src.values.sharding import as_sharding


def made_in_place(make: Callable[[], Any], where: Any) -> Any:
    """`place(make(), where)` for each result. Outside `jit` the two steps are one program, so that
    no device holds more than its block.
    """
    if where is None:
        return make()
    placed = lambda results: tree.tree_map(lambda x: place(x, where), results)
    if local.trace.parent is not None or len(as_sharding(where)._devices) < 2:
        return placed(make())
    program = jit(lambda: placed(make()), out_shardings=where)
    program._reports = False
    return placed(program())
