"""NumPy's functions that write to an argument, and `out=`."""

from typing import Any

import numpy as np

from xlafront._src.plain.calls import indexing
from xlafront._src.plain.calls.containers import set_item
from xlafront._src.plain.calls.namesakes import Handler, call_namesake, namesake
from xlafront._src.plain.calls.stacking import stacked
from xlafront._src.plain.state.reading import load
from xlafront._src.plain.state.values import Cell, Mutable, example, kind_of, wrap
from xlafront._src.values.convert import as_array

ARGUMENT = "an argument"
_KINDS = "buifc"  # NumPy casts a result to a kind that is no earlier.
_UPDATES = {"add": "add", "subtract": "subtract", "multiply": "multiply"}
_UPDATES |= {"maximum": "max", "minimum": "min"}


def _fill_diagonal(function: Any, x: Any, values: Any, wrap: bool = False) -> None:
    contents = namesake(function)(x.read(), indexing.cast(values, x.dtype), wrap, inplace=False)
    indexing.overwrite(x, contents, ARGUMENT)


def _copyto(_: Any, x: Any, values: Any, casting: str = "same_kind", where: Any = True) -> None:
    values = values if where is True else call_namesake(np.where, where, values, x)
    indexing.overwrite(x, values, ARGUMENT)


def _putmask(_: Any, x: Any, mask: Any, values: Any) -> None:
    _copyto(None, x, wrap(namesake(np.resize)(stacked(values), x.shape)), where=mask)


def _put(_: Any, x: Any, indices: Any, values: Any) -> None:
    flat, indices = Mutable(Cell(as_array(x).ravel())), wrap(stacked(indices).ravel())
    set_item(flat, indices, namesake(np.resize)(stacked(values), indices.shape), ARGUMENT)
    indexing.overwrite(x, flat.read().reshape(x.shape), ARGUMENT)


def update_at(function: Any, x: Any, index: Any, *values: Any) -> None:
    """A ufunc's `at`."""
    items = indexing.prepared(index, x.shape).items
    operands = [indexing.cast(value, x.dtype) for value in values]
    if method := _UPDATES.get(function.__self__.__name__):
        contents = getattr(as_array(x).at[items], method)(*operands)
    else:
        contents = namesake(function)(as_array(x), items, *operands, inplace=False)
    indexing.overwrite(x, contents, ARGUMENT)


def store_result(out: Any, result: Any, function: str, name: str) -> None:
    """Write the result of a ufunc to its `out`."""
    if _KINDS.index(kind_of(result)) > _KINDS.index(kind_of(out)):
        raise TypeError(
            f"Cannot cast ufunc '{function}' output from {np.result_type(example(result))!r} to "
            f"{out.dtype!r} with casting rule 'same_kind'"
        )
    if np.ndim(example(result)) > out.ndim:
        raise ValueError(f"non-broadcastable output operand with shape {out.shape}")
    if type(target := indexing.writable(load(out), result)) is Mutable:
        indexing.overwrite(target, result, name)
    else:
        set_item(out, ..., result, name)


IN_PLACE: dict[Any, Handler] = {
    np.fill_diagonal: _fill_diagonal,
    np.copyto: _copyto,
    np.putmask: _putmask,
    np.put: _put,
}
