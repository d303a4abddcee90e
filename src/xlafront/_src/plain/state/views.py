"""Views: the steps other than an index, and those that lead to a view of a real array."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.shape.creation import iota
from xlafront._src.plain.state.session import current, refuse, root_of
from xlafront._src.plain.state.values import Cell, Mutable, Step, wrap
from xlafront._src.values import dtypes
from xlafront._src.values.convert import as_array

TRANSPOSED = Step(lambda x: x.T, lambda _, new: new.T, np.transpose)


def reshaping(read: Callable[[Any], Any], on_numpy: Callable[[Any], Any]) -> Step:
    """For a function that keeps all elements in their order."""
    return Step(read, lambda old, new: as_array(new).reshape(old.shape), on_numpy)


def rearranging(read: Callable[[Any], Any], on_numpy: Callable[[Any], Any]) -> Step:
    """For any function that picks elements."""

    def write(old: Any, new: Any) -> Any:
        old = as_array(old)
        positions = read(iota(dtypes.int32, old.size).reshape(old.shape))
        return old.ravel().at[positions].set(new).reshape(old.shape)

    return Step(read, write, on_numpy)


def layout_of(x: Mutable) -> np.ndarray:
    """A real array of bytes that lies in memory as NumPy would have `x`."""
    layout = np.empty(x.cell.contents(x.cell.value).shape, bool)
    for step in x.steps:
        layout = step.on_numpy(layout)
    return layout


def view_or_copy(x: Mutable, step: Step) -> Any:
    """Whichever NumPy gives."""
    result = step.read(x.read())
    if type(x.read()) is Selected:
        return perhaps_shared(x, result)
    if not result.ndim or not np.may_share_memory(
        after := step.on_numpy(before := layout_of(x)), before
    ):
        return wrap(result)
    if x.cell.is_in_order or step.is_always_view:
        return Mutable(
            x.cell, (*x.steps, step if after.flags.writeable else step._replace(write=_read_only))
        )
    return perhaps_shared(x, result)


def _read_only(*_: Any) -> NoReturn:
    raise ValueError("assignment destination is read-only")


def perhaps_shared(x: Mutable, contents: Any) -> Any:
    """A copy, where NumPy may or may not have made one. Only one of the two can then be written."""
    copy = wrap(contents)
    if type(copy) is Mutable:
        current().link(x.cell.memory, copy.cell)
    return copy


def _address(x: np.ndarray) -> int:
    return int(x.__array_interface__["data"][0])


def _covers(x: np.ndarray, root: np.ndarray) -> bool:
    return x.flags.c_contiguous and x.nbytes == root.nbytes


def _positions(x: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Where the elements of a view are in the flattened `whole`."""
    if x.dtype != whole.dtype or not (whole.flags.c_contiguous or whole.flags.f_contiguous):
        refuse("A traced value cannot be written to memory that is also seen as another dtype.")
    numbers: np.ndarray = np.arange(whole.size, dtype=np.int32).reshape(whole.shape)
    numbers = numbers.ravel("C" if whole.flags.c_contiguous else "F")
    scaled = lambda size: size // whole.itemsize * numbers.itemsize
    offset = scaled(_address(x) - _address(whole))
    return np.ndarray(x.shape, numbers.dtype, numbers, offset, [*map(scaled, x.strides)])


def shadow(x: np.ndarray) -> Mutable:
    """What stands for a real array. Writing to it leaves the real one as it is."""
    session, root = current(), root_of(x)
    if id(x) in session.views:
        return session.views[id(x)]  # type: ignore[no-any-return]
    if type(x) is not np.ndarray or x.dtype not in dtypes.KINDS:
        refuse(f"A {type(x).__name__} of {x.dtype} cannot be combined with traced values.")
    if id(root) not in session.shadows:
        whole = x if _covers(x, root) else root
        session.shadows[id(root)] = Cell(None, whole, whole.flags.c_contiguous)
    cell = session.shadows[id(root)]
    whole, steps = cell.ndarray, []
    if x.__array_interface__ != whole.__array_interface__:
        if _covers(x, root) and _covers(whole, root) and x.dtype == whole.dtype:
            reshape = lambda y, shape=x.shape: y.reshape(shape)
            steps = [reshaping(reshape, reshape)]
        else:
            positions = _positions(x, whole)
            steps = [rearranging(lambda y: y.ravel()[positions], lambda _: x)]
            cell.is_in_order = False  # `view_or_copy` cannot follow this step.
    view = session.views[id(x)] = Mutable(cell, tuple(steps), x)
    return view
