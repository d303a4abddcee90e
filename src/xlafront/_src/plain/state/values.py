"""What stands for a traced number or array inside a traceable function.

Known values stay what they are: Python's numbers and NumPy's arrays. A real array is shadowed by a
cell once something traced is written to it, and from then on `load` hands out a view of that cell.
`calls/protocols.py` attaches the operators.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.errors import UntraceableError
from xlafront._src.base.source import describe, user_source
from xlafront._src.core.trace import Tracer, under
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.plain.state.failures import fail
from xlafront._src.plain.state.session import Place, current, new, refusal, refuse, root_of
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array

Bounds = tuple[int, int]
Fact = tuple["Scalar", Bounds]
NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_FEW = 64  # A known array with more elements, all equal, is not made a constant of the program.


class Unsettled(UntraceableError):
    """A `Conflict` was read. Running a loop's first step by itself may resolve that."""


class Conflict(NamedTuple):
    """What a place holds if its paths left values that cannot be merged. Reading it is refused."""

    message: str

    def refuse(self) -> NoReturn:
        raise refusal(self.message, Unsettled)


class Traced:
    __slots__ = ()
    __array_priority__ = 1000

    def read(self) -> Any:
        """The present contents: an `Array`, or a selection."""
        raise NotImplementedError

    def __jax_array__(self) -> Array:
        return as_array(self.read())

    def __repr__(self) -> str:
        return f"Traced<{np.result_type(example(self))}{list(np.shape(example(self)))}>"


class Scalar(Traced):
    """A number.

    Attributes:
        is_python: it behaves as one of Python's numbers, and else as one of NumPy's.
        bounds: the least and the greatest value of an integer, if they are known.
        implies: of a truth value, the bounds that hold if it is false, and if it is true.
        taped: where a loop's `Tape` has its formula, if it follows from known numbers.
    """

    __slots__ = ("bounds", "implies", "is_python", "taped", "value")

    def __init__(self, value: Array, is_python: bool = False, bounds: Bounds | None = None) -> None:
        self.value, self.is_python, self.bounds = value, is_python, bounds
        self.implies: tuple[tuple[Fact, ...], tuple[Fact, ...]] = (), ()
        self.taped: tuple[Any, int] | None = None

    def read(self) -> Array:
        return self.value


class Row(Scalar):
    """An element of what a loop has stacked. It costs no operation until it is read."""

    __slots__ = ("position", "stack")

    def __init__(self, stack: Array, position: int, is_python: bool) -> None:
        self.stack, self.position, self.is_python = stack, position, is_python
        self.bounds, self.implies, self.taped = None, ((), ()), None

    @property
    def value(self) -> Array:  # type: ignore[override]
        return self.stack[self.position]


class Wide(Scalar):
    """One of Python's integers that may not fit its dtype, such as `i * i` or a factorial.

    Its `value` has wrapped around. Beside it goes a float, which serves where one is wanted.
    """

    __slots__ = ("rough",)

    def __init__(self, value: Array, rough: Array) -> None:
        super().__init__(value, True)
        self.rough = rough

    def fits(self) -> Array:
        return abs(self.rough - self.value) < dtypes.iinfo(self.value.dtype).max / 2

    def as_float(self) -> Array:
        return select(self.fits(), convert(self.value, self.rough.dtype, True), self.rough)

    def read(self) -> Array:
        message = f"An integer of about {{:.3g}} does not fit in {self.value.dtype}, at "
        message += describe(user_source()).replace("{", "{{").replace("}", "}}")
        advice = "" if local.settings.enable_x64 else ". Turn on jax_enable_x64."
        error = lambda x: OverflowError(message.format(x) + advice)
        fail(OverflowError, ~self.fits(), error, self.rough)
        return self.value


def constant(x: np.ndarray) -> Array:
    """A real array's present contents. All regions share one copy."""
    if isinstance(x, np.matrix):
        refuse("A `matrix` cannot be combined with traced values. Use an array, and `@`.")
    if x.size > _FEW and x.dtype.kind in "biuf":
        first = x[(0,) * x.ndim]
        if x[(-1,) * x.ndim] == first and np.all(
            (x == first) & (np.signbit(x) == np.signbit(first))
        ):
            return broadcast_to(as_array(first), x.shape)
    with under(current().root_trace):
        return as_array(x)


class Cell:
    """The memory of an array.

    Attributes:
        value: an `Array` or a selection. None means that the real array is still the truth.
        ndarray: the real array that it shadows, if any.
        is_in_order: NumPy would surely keep it in row-major order.
        is_widened: on some paths it holds integers, to which NumPy would round what is written.
    """

    def __init__(
        self, value: Any, real: np.ndarray | None = None, is_in_order: bool = True
    ) -> None:
        self.value, self.ndarray, self.is_in_order = value, real, is_in_order
        self.trace, self.is_widened = current().root_trace, False
        if real is None:
            new(self)

    @property
    def memory(self) -> object:
        """The object by which its age and its aliases are known."""
        return self if self.ndarray is None else root_of(self.ndarray)

    def contents(self, value: Any) -> Any:
        if type(value) is Conflict:
            value.refuse()
        return constant(self.ndarray) if value is None and self.ndarray is not None else value

    def place(self, name: str) -> Place:
        put = lambda value: vars(self).update(value=value)
        return Place(self.memory, self, name, lambda: self.value, put)


class Step(NamedTuple):
    """From an array to a view of it.

    Attributes:
        write: takes the array and the view's new contents, and gives the array's.
        on_numpy: the same view of a real array, at any position, to learn about its layout.
        items: those of the index, if it is one.
        is_always_view: whatever the order of the elements in memory.
    """

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], Any]
    on_numpy: Callable[[np.ndarray], np.ndarray]
    items: tuple[Any, ...] | None = None
    is_always_view: bool = True


class Mutable(Traced):
    """An array that can be written: a cell, seen through some steps."""

    __slots__ = ("_last", "cell", "ndarray", "steps")

    def __init__(
        self, cell: Cell, steps: tuple[Step, ...] = (), real: np.ndarray | None = None
    ) -> None:
        self.cell, self.steps, self.ndarray = cell, steps, real
        self._last: tuple[Any, Any, Any] | None = None

    def seen(self, value: Any) -> Any:
        """Its contents if the cell had this value."""
        value = self.cell.contents(value)
        for step in self.steps:
            value = step.read(value)
        return value

    def read(self) -> Any:
        value, last = self.cell.value, self._last
        if value is None or last is None or last[0] is not value or last[1] is not local.trace:
            last = self._last = value, local.trace, self.seen(value)
        return last[2]

    def write(self, contents: Any, name: str) -> None:
        """Replace all its elements by others of the same shape and dtype."""
        session, cell = current(), self.cell
        if cell.trace is not session.root_trace:
            refuse(f"`{name}` is written inside a transformation, but was made outside it.")
        if cell.is_widened:
            Conflict(f"`{name}` has integers on one path and floats on another.").refuse()
        if self.ndarray is not None and not self.ndarray.flags.writeable:
            raise ValueError("assignment destination is read-only")
        parents = [cell.contents(cell.value)] if self.steps else []
        for step in self.steps[:-1]:
            parents.append(step.read(parents[-1]))
        for step, parent in zip(self.steps[::-1], parents[::-1], strict=True):
            contents = step.write(parent, contents)
        session.write(cell.place(f"`{name}`"), contents)
        if cell.ndarray is not None:
            session.shadowed_at.setdefault(id(cell.memory), (name, user_source()))
        spoil_aliases(cell.memory, name)


def spoil_aliases(memory: object, name: str) -> None:
    """After a write: whatever is the same object on some paths only has become unknown."""
    session = current()
    for region in session.regions:
        region.written.add(id(memory))
    for other in session.links.get(id(memory), {}).values():
        message = (
            f"This value cannot be read, because `{name}` was changed at "
            f"{describe(user_source())}, and whether the two share their memory depends on "
            "the path through a traced branch or a rolled loop. Assign a copy where they come to "
            "share it."
        )
        session.write(session.staleness(other), Conflict(message))


def memory_of(x: Any) -> object:
    if type(x) is Mutable:
        return x.cell.memory
    return root_of(x) if isinstance(x, np.ndarray) else x


def identity(x: Any) -> object:
    """What `is` compares."""
    return x.ndarray if type(x) is Mutable and x.ndarray is not None else x


def is_traced(x: Any) -> bool:
    return isinstance(x, (Traced, Tracer, Selected))


def wrap(x: Any, is_python: bool = False, bounds: Bounds | None = None) -> Any:
    """A new value of the plain program, with the contents of an `Array` or a selection."""
    if type(x) is Selected:
        return Mutable(Cell(x))
    if not isinstance(x, Array) or x.aval.kind not in "biufc":
        return x
    if (x.aval.kind in "biu" or not isinstance(x, Tracer)) and (known := x._known()) is not None:
        return new(np.array(known)) if x.ndim else known.item() if is_python else known[()]
    if x.ndim:
        return Mutable(Cell(convert(x, x.dtype) if x.weak_type else x))
    if is_python and x.aval.kind != "b":
        default = dtypes.canonicalize_dtype(dict(f=float, c=complex).get(x.aval.kind, int))
        x = x if x.weak_type and x.dtype == default else convert(x, default, True)
    return Scalar(x, is_python, bounds)


def raw(x: Any) -> Any:
    """A value that has been loaded, as the array library takes it."""
    if isinstance(x, Traced):
        return x.read()
    if isinstance(x, np.ndarray) and x.dtype.kind not in "OSUmM":
        return constant(x)
    return x


def kind_of(x: Any) -> str:
    """Of a number or an array, as in a NumPy dtype."""
    x = data_of(x)
    return dtypes.KINDS[x.dtype] if hasattr(x, "dtype") else as_array(type(x)()).aval.kind


def data_of(x: Any) -> Any:
    """The contents of a value, with no check. For a selection, the whole array."""
    value = x.value if isinstance(x, Scalar) else x.read() if type(x) is Mutable else x
    return value.data if type(value) is Selected else value


def example(x: Any) -> Any:
    """A real value of the type that `x` stands for. Do not write to it."""
    if not isinstance(x, Traced):
        return x
    value = data_of(x)
    zero = np.zeros((), value.dtype)
    if isinstance(x, Scalar):
        return zero.item() if x.is_python else zero[()]
    return np.broadcast_to(zero, value.shape)


def is_python(x: Any) -> bool:
    """Whether it is one of Python's numbers."""
    if isinstance(x, Scalar):
        return x.is_python
    return isinstance(x, (int, float, complex)) and not isinstance(x, np.generic)


def fitting(low: int, high: int) -> Bounds | None:
    limits = dtypes.iinfo(dtypes.default_int())
    return (low, high) if limits.min <= low and high <= limits.max else None


def bounds_of(x: Any) -> Bounds | None:
    if isinstance(x, Scalar):
        return x.bounds
    return fitting(int(x), int(x)) if isinstance(x, (int, np.integer)) else None


def widened(x: Any) -> Wide:
    """Any of Python's integers, with its float."""
    if type(x) is Wide:
        return x
    whole, real = dtypes.default_int(), dtypes.default_float()
    if isinstance(x, Scalar):
        return Wide(convert(x.value, whole, True), convert(x.value, real, True))
    half = 1 << (8 * whole.itemsize - 1)
    return Wide(as_array((x + half) % (2 * half) - half), as_array(float(x)))
