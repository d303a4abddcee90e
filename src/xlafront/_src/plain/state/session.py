"""One outermost call of a traceable function, and the journal that lets a block be taken back.

A block that a traced value steers is run as a `Region`, in a trace of its own. Every write to
something older than the region is noted there first. Afterwards the writes are undone, and the
notes say which state the staged branch or loop has to pass along.
"""

import collections
import contextlib
import dataclasses
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from types import CellType, FunctionType
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.errors import UntraceableError
from xlafront._src.base.source import Source, describe, text_of, user_source

T = TypeVar("T")
PlaceId = tuple[int, Hashable]


def refusal(message: str, kind: type[UntraceableError] = UntraceableError) -> UntraceableError:
    source = user_source()
    return kind(f"{message}\nAt {describe(source)}: {text_of(source):.120}")


def refuse(message: str) -> NoReturn:
    raise refusal(message)


class Unbound(NamedTuple):
    """What a variable holds before it is assigned."""

    name: str

    def error(self) -> Exception:
        if self is NO_RESULT:
            return UntraceableError(
                "The result is None for these arguments, but not for others. Compiled code has to "
                "return the same structure on all paths."
            )
        return UnboundLocalError(
            f"cannot access local variable {self.name!r} where it is not associated with a value"
        )


NO_RESULT = Unbound("the result")  # Of a function that has given up.


class Place(NamedTuple):
    """Somewhere that holds a value. It is as old as its `owner`, and has a `name` in messages."""

    owner: object
    key: Hashable
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], None]

    @property
    def id(self) -> PlaceId:
        return id(self.owner), self.key


def variable(cell: CellType, name: str) -> Place:
    def get() -> Any:
        try:
            return cell.cell_contents
        except ValueError:
            return Unbound(name)

    def put(value: Any) -> None:
        cell.cell_contents = value

    return Place(cell, None, f"`{name}`", get, put)


def variables(function: Callable[..., Any]) -> dict[str, CellType]:
    """The cells in the closure of a block's function."""
    assert isinstance(function, FunctionType)
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def entry(container: Any, key: Any, name: str) -> Place:
    """An item of a list or a dict."""
    get = lambda: container[key]
    return Place(container, ("item", key), name, get, lambda x: container.__setitem__(key, x))


def root_of(x: np.ndarray) -> np.ndarray:
    """The array whose memory it shares."""
    while isinstance(x.base, np.ndarray):
        x = x.base
    return x


@dataclasses.dataclass(eq=False)
class Region:
    """A block that is being traced.

    Attributes:
        is_optional: it is the body of a loop that can be unrolled instead.
        stacks: it is the body of a loop with a known count, so lists may grow in it.
        before: the older places that it has written, with what they held.
        born: the objects that were made in it, by id.
        appended: older lists, each with a value that goes at its end.
        lists_read: how often it has looked at each list, by id.
        written: the ids of the arrays' memory and the containers that it has changed.
    """

    source: Source
    is_optional: bool = False
    stacks: bool = False
    before: dict[PlaceId, tuple[Place, Any]] = dataclasses.field(default_factory=dict)
    born: dict[int, object] = dataclasses.field(default_factory=dict)
    appended: list[tuple[list[Any], Any]] = dataclasses.field(default_factory=list)
    lists_read: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    written: set[int] = dataclasses.field(default_factory=set)


class Session:
    """The state of one outermost call.

    Attributes:
        convert: rewrites a function, or gives None if it has no source.
        traceable: the decorator itself.
        package: the top-level package of the outermost function, which counts as the user's.
        trace: the trace that the innermost region, or else the call, runs under.
        shadows: by the id of a real array, the cell that takes over once a traced value is written.
        shadowed_at: by the same id, its name and the line where that first happened.
        views: by the id of such an array or of a view of it, what stands for it.
        borrowed: the real arrays that belong to the arguments, by id. They are never written.
        links: by the id of an array's or a container's memory, others that it may be on some path.
        stale: by such an id, the object and, after one of those others was written, a complaint.
        failure: the first error that has happened at run time; see `failures`.
        handlers: for each enclosing `try`, a function that gives the exceptions that it catches.
        stores: attributes, items and outer variables that have been given traced values.
        work: counts the reads of traced values. A loop that has none stays in Python.
        steps: counts the steps of loops that Python has run.
        unrolled: how many times the enclosing loops repeat the current statement.
    """

    def __init__(
        self,
        convert: Callable[[FunctionType], FunctionType | None],
        traceable: Callable[[Any], Any],
        package: str,
    ) -> None:
        self.convert, self.traceable, self.package = convert, traceable, package
        self.trace = self.root_trace = local.trace
        self.regions: list[Region] = []
        outer = _active.session
        self.outer = outer
        self.shadows: dict[int, Any] = {}
        if outer is not None:
            self.shadows = {key: x for key, x in outer.shadows.items() if x.value is not None}
        self.shadowed_at: dict[int, tuple[str, Source]] = {}
        self.views: dict[int, Any] = {}
        self.borrowed: dict[int, np.ndarray] = {}
        self.links: dict[int, dict[int, object]] = {}
        self.stale: dict[int, tuple[object, Any]] = {} if outer is None else dict(outer.stale)
        self.failure: dict[Hashable, Any] = {"code": 0}
        self.errors: list[Any] = []
        self.handlers: list[Callable[[], Any]] = []
        self.stores: dict[PlaceId, Place] = {}
        self.last_raised: object = None
        self.work, self.steps, self.unrolled = 0, 0, 1

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        _active.session = self
        try:
            yield
        finally:
            _active.session = self.outer

    @property
    def may_unroll(self) -> bool:
        """Whether a refusal makes some enclosing loop try again, with known values."""
        return any(region.is_optional for region in self.regions)

    def is_older(self, x: object) -> bool:
        """Whether a change to it has to be noted."""
        return bool(self.regions) and id(x) not in self.regions[-1].born

    def touch(self, place: Place) -> None:
        """Call this before writing."""
        if self.is_older(place.owner) and place.id not in self.regions[-1].before:
            self.regions[-1].before[place.id] = place, place.get()

    def write(self, place: Place, value: Any) -> None:
        self.touch(place)
        place.set(value)

    def staleness(self, memory: object) -> Place:
        get = lambda: self.stale.get(id(memory), (None, None))[1]
        put = lambda complaint: self.stale.update({id(memory): (memory, complaint)})
        return Place(memory, "stale", "an alias", get, put)

    def link(self, a: object, b: object) -> None:
        self.links.setdefault(id(a), {})[id(b)] = b
        self.links.setdefault(id(b), {})[id(a)] = a

    def unlink(self, key: int) -> dict[int, object]:
        others = self.links.pop(key, {})
        for other in others:
            self.links.get(other, {}).pop(key, None)
        return others


class _Active(threading.local):
    session: Session | None = None


_active = _Active()


def current_or_none() -> Session | None:
    return _active.session


def current() -> Session:
    session = _active.session
    if session is None:
        refuse("A generator or a value of a traceable function was used after it had returned.")
    return session


def new(x: T) -> T:
    """Note that an object has just been made."""
    session = _active.session
    if session is not None and session.regions:
        session.regions[-1].born[id(x)] = x
    return x


def note_births(box: list[Any]) -> None:
    """For the results of a library. What nothing but the box refers to must be new."""
    for position in range(len(box)):
        if sys.getrefcount(box[position]) > 2:
            continue
        x = new(box[position])
        if isinstance(x, np.ndarray) and sys.getrefcount(x.base) == 2:
            new(x.base)
        elif isinstance(x, (list, tuple)):
            note_births(x)  # type: ignore[arg-type]
