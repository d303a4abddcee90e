"""Merges the states that several paths leave: the sides of a branch, or the steps of a loop."""

import contextlib
import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.base.source import describe
from xlafront._src.core.trace import Tracer, under
from xlafront._src.library.numpy.selections.selected import Selected
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.plain.flow.layouts import (
    Filling,
    Fixed,
    Layout,
    Leaf,
    Object,
    Partial,
    Parts,
    Reference,
)
from xlafront._src.plain.flow.paths import Path
from xlafront._src.plain.flow.signals import ANY, NORMAL, Outcome, Signal, simplified, surely
from xlafront._src.plain.state.failures import NoWayOut
from xlafront._src.plain.state.owners import is_users_class
from xlafront._src.plain.state.reading import Maybe
from xlafront._src.plain.state.session import Place, Unbound, current, root_of
from xlafront._src.plain.state.text import Late
from xlafront._src.plain.state.values import (
    NUMBERS,
    Cell,
    Conflict,
    Mutable,
    Scalar,
    Wide,
    bounds_of,
    constant,
    identity,
    is_python,
    memory_of,
    widened,
)
from xlafront._src.plain.state.views import shadow
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, literal
from xlafront._src.values.types import ShapedArray

Column = Sequence[Any]  # A value for each path.
_NUMERIC = (*NUMBERS, Scalar, Mutable, np.ndarray, Array)


class Slot(NamedTuple):
    """One traced part of the state. `sources` are the program's values, and `arrays` theirs."""

    aval: ShapedArray
    kind: str
    sources: Column
    arrays: Column

    @property
    def is_number(self) -> bool:
        return self.kind in ("python", "numpy")


class _Differ(Exception):
    """Its argument is a `Conflict` that a path had already, or the end of a sentence."""


def _shown(x: Any) -> str:
    if isinstance(x, (Array, np.ndarray)) and x.ndim:
        return f"an array of shape {x.shape}"
    if isinstance(x, _NUMERIC):
        return "an array" if type(x) is Mutable else "a number"
    if isinstance(x, (list, tuple)):
        return f"a {type(x).__name__} of length {len(x)}"
    return f"{x!r:.40}" if x is None or isinstance(x, str) else f"a {type(x).__name__}"


def _differ(a: Any, b: Any) -> _Differ:
    first, second = _shown(a), _shown(b)
    second = "a different one" if first == second else second
    return _Differ(f"is {first} on one path and {second} on another")


def _key(x: Any) -> Any:
    """Equal for values that the program cannot tell apart."""
    if isinstance(x, (*NUMBERS, str, bytes, range, Unbound)) and not hasattr(x, "__dict__"):
        return type(x), repr(x)
    if type(x) is Mutable and x.ndarray is None and not x.steps:
        return id(x.cell)
    return id(identity(x))


def _taken_apart(x: Any) -> tuple[Any, list[Any], Callable[[list[Any]], Any]] | None:
    """The form of a container, its contents, and a function that makes another like it."""
    kind = type(x)
    if kind in (list, tuple):
        return (kind, len(x)), list(x), kind
    if kind is dict:
        return (
            (kind, keys := list(x)),
            list(x.values()),
            lambda xs: dict(zip(keys, xs, strict=True)),
        )
    if kind is slice:
        return kind, [x.start, x.stop, x.step], lambda xs: slice(*xs)
    if kind in tree.node_types or (isinstance(x, tuple) and hasattr(x, "_fields")):
        children, treedef = tree.flatten(x, lambda y: y is not x)
        return treedef, children, treedef.unflatten
    is_plain = is_users_class(kind) or kind.__name__ == "SimpleNamespace"
    if not is_plain or isinstance(x, type) or hasattr(kind, "__members__"):
        return None
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    names = sorted(
        {*getattr(x, "__dict__", ()), *(n for n in slots if n[:2] != "__" and hasattr(x, n))}
    )

    def make(values: list[Any]) -> Any:
        made = copy.copy(x)
        for name, value in zip(names, values, strict=True):
            object.__setattr__(made, name, value)
        return made

    return (kind, names), [getattr(x, name) for name in names], make


class Join:
    """The state after any one of the `paths`. A loop's first path is the state before it."""

    def __init__(self, paths: Sequence[Path], is_loop: bool = False) -> None:
        self.paths, self.is_loop = paths, is_loop
        self.slots: list[Slot] = []
        self.objects: list[Object] = []
        self._numbers: dict[Hashable, int | None] = {}
        places = {key: place for path in paths for key, (place, _) in path.after.items()}
        self.parts = [(place, self._place(place)) for place in places.values()]
        signals = [None if p.has_raised else p.signal or surely(NORMAL) for p in paths]
        self.kinds = frozenset().union(*[signal.kinds for signal in signals if signal])
        self.dead = max([signal.dead for signal in signals if signal], key=len, default=())
        self.code = self.column([s.code if s else ANY for s in signals], "The way out")
        self.value = self.column([s.value if s else ANY for s in signals], "The result")
        self.find_peers()

    @property
    def signature(self) -> object:
        parts = [(place.id, layout) for place, layout in self.parts]
        types = [slot.aval for slot in self.slots]
        return parts, types, self.objects, self.kinds, self.code, self.value

    def outputs(self, position: int, slots: Sequence[Slot]) -> list[Array]:
        """What one path passes on for each slot. Call it under that path's trace."""

        def output(x: Any, aval: ShapedArray) -> Array:
            if x is ANY:
                return filled(aval, 0)
            if isinstance(x, Array):
                return convert(x, aval.dtype, aval.weak_type)
            return literal(x, aval.dtype, aval.weak_type)

        return [output(slot.arrays[position], slot.aval) for slot in slots]

    def install_state(self, filling: Filling) -> None:
        for place, layout in self.parts:
            if (value := layout.fill(filling)) is not ANY:
                current().write(place, value)

    def install(self, filling: Filling) -> Outcome:
        """Write the merged state, and give the merged signal."""
        self.install_state(filling)
        if not self.kinds:
            raise NoWayOut
        code, value = self.code.fill(filling), self.value.fill(filling)
        filling.link()
        if not isinstance(code, Scalar):
            return simplified(surely(int(code), value, self.dead))
        return simplified(Signal(self.kinds, code, value, self.dead))

    def start_afresh(self) -> None:
        """Later columns share no object with the earlier ones. They only become peers."""
        self._numbers = {}

    def find_peers(self) -> None:
        for position, path in enumerate(self.paths):
            holders: dict[int, list[int]] = {}
            for number, found in enumerate(self.objects):
                holders.setdefault(id(found.sources[position]), []).append(number)
            for number, found in enumerate(self.objects):
                if (source := found.sources[position]) is not ANY:
                    found.peers |= {n for key in path.aliases(source) for n in holders.get(key, ())}
                    found.peers.discard(number)

    def _place(self, place: Place) -> Layout:
        values = [path.needed_value(place) for path in self.paths]
        if type(cell := place.key) is Cell and not all(x is None or x is ANY for x in values):
            for position, path in enumerate(self.paths):
                if values[position] is None:
                    with under(path.trace):
                        values[position] = cell.contents(None)
        return self.column(values, place.name, may_start_late=place.key != "stale")

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        slots, objects, numbers = len(self.slots), len(self.objects), dict(self._numbers)
        try:
            yield
        except _Differ:
            del self.slots[slots:], self.objects[objects:]
            self._numbers = numbers
            raise

    def column(self, values: Column, name: str, may_start_late: bool = False) -> Layout:
        try:
            with self._attempt():
                return self._merge(values)
        except _Differ as difference:
            conflict = difference.args[0]
        if type(conflict) is not Conflict:
            construct = "loop" if self.is_loop else "branch"
            conflict = Conflict(
                f"{name} {conflict} through the {construct} at "
                f"{describe(self.paths[-1].region.source)}, which depends on a traced value. Give "
                "it the same shape and structure on all paths."
            )
        if self.is_loop and may_start_late:  # What it was before does not matter after one step.
            with contextlib.suppress(_Differ), self._attempt():
                return self._partial([conflict, *values[1:]], conflict)
        return Fixed(Conflict, conflict)

    def _partial(self, values: Column, otherwise: Unbound | Conflict) -> Layout:
        flags, inner = [], []
        for position, x in enumerate(values):
            if type(x) is Conflict and position:
                raise _Differ(x)
            if type(x) is Maybe and type(x.otherwise) is Conflict:
                otherwise = x.otherwise
            is_missing = type(x) in (Unbound, Conflict)
            flags.append(x.is_set if type(x) is Maybe else x if x is ANY else not is_missing)
            inner.append(x.value if type(x) is Maybe else ANY if is_missing else x)
        is_unbound = type(otherwise) is Unbound
        return Partial(self._merge(flags), self._merge(inner), is_unbound, otherwise)

    def _is_older(self, x: Any, path: Path) -> bool:
        """Whether it can be used as it is after the path."""
        if isinstance(x, Scalar):
            return type(x) is Scalar and self._is_older(x.value, path)
        if isinstance(x, Tracer):
            return x._trace is not path.trace
        if isinstance(x, (tuple, slice, Late, Maybe, Selected)) or (type(x) is Mutable and x.steps):
            return False
        is_spoiled = any(other.value(current().staleness(memory_of(x))) for other in self.paths)
        return id(memory_of(x)) not in path.region.born and not is_spoiled

    def _merge(self, values: Column) -> Layout:
        live = [(x, path) for x, path in zip(values, self.paths, strict=True) if x is not ANY]
        if not live:
            return Fixed(None, ANY)
        first, key = live[0][0], _key(live[0][0])
        if conflict := next((x for x, _ in live if type(x) is Conflict), None):
            raise _Differ(conflict)
        is_same = all(_key(x) == key for x, _ in live)
        if is_same and (len(live) > 1 or type(first) is Unbound or self._is_older(*live[0])):
            return Fixed(key, first)
        for x, path in live:
            if type(x) in (Unbound, Maybe):
                return self._partial(values, x if type(x) is Unbound else x.otherwise)
            if complaint := path.value(current().staleness(memory_of(x))):
                raise _Differ(complaint)
            if type(x) is Late:
                raise _Differ("is a string with traced values, made on a path")
        if all(isinstance(x, _NUMERIC) for x, _ in live):
            if any(type(x) is Mutable or isinstance(x, np.ndarray) for x, _ in live):
                return self._object(values, self._leaf)
            return self._leaf(values)
        if is_same and _taken_apart(first) is None and type(first) is not Selected:
            return Fixed(key, first)
        is_frozen = isinstance(first, (tuple, slice))
        return self._container(values) if is_frozen else self._object(values, self._container)

    def _object(self, values: Column, merge: Callable[[Column], Layout]) -> Layout:
        key = tuple(map(_key, values))
        if key not in self._numbers:
            self._numbers[key] = None
            layout = merge(values)
            older: dict[int, object] = {}
            sources = [memory_of(x) if _is_mutable(x) else ANY for x in values]
            for source, path in zip(sources, self.paths, strict=True):
                aliases = {} if source is ANY else path.aliases(source)
                older |= {i: x for i, x in aliases.items() if i not in path.region.born}
            self._numbers[key] = len(self.objects)
            self.objects.append(Object(layout, sources, older, frozenset(older), set()))
        if (number := self._numbers[key]) is None:
            raise _Differ("contains itself on a path")
        return Reference(number)

    def _container(self, values: Column) -> Layout:
        live = [x for x in values if x is not ANY]
        found = [None if x is ANY else _taken_apart(x) for x in values]
        model = next(parts for x, parts in zip(values, found, strict=True) if x is not ANY)
        for x, parts in zip(values, found, strict=True):
            if x is not ANY and (model is None or parts is None or parts[0] != model[0]):
                raise _differ(live[0], live[-1] if x is live[0] else x)
        assert model is not None
        rows = [parts[1] if parts else [ANY] * len(model[1]) for parts in found]
        return Parts(
            model[0], [self._merge(column) for column in zip(*rows, strict=True)], model[2]
        )

    def _contents(self, x: Any, path: Path) -> Any:
        """An `Array`, or one of Python's numbers."""
        if isinstance(x, np.ndarray):
            if x.dtype not in dtypes.KINDS:
                raise _Differ(f"is an array of {x.dtype} that is not the same on all paths")
            x = shadow(x) if id(root_of(x)) in current().shadows else x
        with under(path.trace):
            if type(x) is Mutable:
                if type(value := path.value(x.cell.place(""))) is Conflict:
                    raise _Differ(value)
                x = x.seen(value)
            if type(x) is Selected:
                raise _Differ("is a selection, with a size of its own on each path")
            if isinstance(x, np.ndarray):
                return constant(x)
            return (
                x.value
                if isinstance(x, Scalar)
                else as_array(x)
                if isinstance(x, np.generic)
                else x
            )

    def _leaf(self, values: Column) -> Leaf:
        live = [x for x in values if x is not ANY]
        pairs = list(zip(values, self.paths, strict=True))
        arrays = [x if x is ANY else self._contents(x, path) for x, path in pairs]
        given = [x for x in arrays if x is not ANY]
        for x in given:
            if np.shape(x) != np.shape(given[0]):
                raise _differ(given[0], x)
        types = [dtypes.dtype_and_weakness(x) for x in given]
        if len({dtype for dtype, _ in types}) > 1 and any(d.kind == "k" for d, _ in types):
            raise _Differ("is a key of one kind on some paths only")
        dtype, is_weak = types[0] if len(set(types)) == 1 else dtypes.join(*types)
        kind = "python" if all(map(is_python, live)) else "numpy"
        if any(type(x) is Mutable or isinstance(x, np.ndarray) for x in live):
            kind, is_weak = "array", False
        elif any(isinstance(x, Array) for x in live) and not any(
            isinstance(x, Scalar) for x in live
        ):
            kind = "raw"
        avals = [x.aval for x in given if isinstance(x, Array)] or [ShapedArray((), dtype)]
        vma = frozenset().union(*[aval.vma for aval in avals])
        aval = avals[-1].update(dtype=dtype, weak_type=is_weak, vma=vma)
        leaf = Leaf(len(self.slots), kind)
        leaf.is_widened = kind == "array" and (
            any(map(_is_widened, live)) or len({d.kind in "biu" for d, _ in types}) > 1
        )
        leaf.is_in_order = all(map(_is_in_order, live))
        roughs = None
        if any(type(x) is Wide or (type(x) is int and not bounds_of(x)) for x in live):
            leaf.is_wide = kind == "python" and aval.kind == "i"
            roughs = []
            for position, (x, path) in enumerate(pairs):
                with under(path.trace):
                    wide = widened(x) if is_python(x) and (leaf.is_wide or _is_int(x)) else None
                    roughs.append(ANY if wide is None else wide.as_float())
                if wide is not None:
                    arrays[position] = roughs[-1] if aval.kind in "fc" else wide.value
        elif not self.is_loop and all(found := [bounds_of(x) for x in live]):
            leaf.bounds = min(x[0] for x in found if x), max(x[1] for x in found if x)
        self.slots.append(Slot(aval, "wide" if leaf.is_wide else kind, values, arrays))
        if leaf.is_wide and roughs:
            self.slots.append(
                Slot(aval.update(dtype=dtypes.default_float()), "raw", roughs, roughs)
            )
        return leaf


def _is_int(x: Any) -> bool:
    return type(x) in (int, Wide)


def _is_mutable(x: Any) -> bool:
    return x is not ANY and not isinstance(x, (*NUMBERS, Scalar, Array))


def _is_in_order(x: Any) -> bool:
    if type(x) is Mutable:
        return x.cell.is_in_order and not x.steps
    return not isinstance(x, np.ndarray) or x.flags.c_contiguous


def _is_widened(x: Any) -> bool:
    return type(x) is Mutable and x.cell.is_widened
