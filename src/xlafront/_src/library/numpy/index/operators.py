"""Attaches square brackets, iteration and `.at` to `Array`."""

from collections.abc import Iterator
from typing import Any, NoReturn

from xlafront._src.base.tracebacks import with_line
from xlafront._src.core.trace import Tracer
from xlafront._src.library.numpy.index.reads import getitem
from xlafront._src.library.numpy.index.updates import At
from xlafront._src.library.numpy.selections import selected
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.shapes import reshape_p
from xlafront._src.ops.shape.slicing import split
from xlafront._src.values.array import Array
from xlafront._src.values.convert import is_array_like


def _refuse_assignment(x: Array, index: Any, value: Any) -> NoReturn:
    raise with_line(
        TypeError(
            "Arrays are immutable and do not support in-place item assignment. Instead of "
            "`x[index] = y`, write `x = x.at[index].set(y)`, or keep the array in a Ref."
        )
    )


def _rows(x: Array) -> Iterator[Array]:
    if not x.aval.ndim:
        raise TypeError("iteration over a 0-d array")
    count, shape = x.aval.shape[0], x.aval.shape[1:]
    if isinstance(x, Tracer) and count > 1:
        return (reshape_p.bind(row, new_sizes=shape) for row in split(x, (1,) * count))
    return (getitem(x, i) for i in range(count))


def _contains(x: Array, value: Any) -> bool:
    if not is_array_like(value):
        return False
    matches = x == value
    return bool(reduce_or(matches, range(matches.ndim)))


def install() -> None:
    selected.install()
    members = {
        "__getitem__": getitem,
        "__setitem__": _refuse_assignment,
        "__iter__": _rows,
        "__reversed__": lambda x: (getitem(x, i) for i in reversed(range(len(x)))),
        "__contains__": _contains,
        "at": property(At, doc=At.__doc__),
    }
    for name, member in members.items():
        setattr(Array, name, member)
