"""A function written for one signature, which takes a call straight to its executable.

Working out a call's key and looking it up costs more than XLA takes to start a small program. So
once a signature has been called often, we write Python source that only confirms, argument by
argument, that a call is like the last one. For `f(x, 0.1)` it is, in outline:

    def call(owner, args, kwargs):
        a0, a1 = args
        if a0._form != form or type(a1) is not float:
            return miss(owner, args, kwargs)
        (b0,) = execute([a0._buffer, upload(a1)]).consume_with_handlers(handlers)
        return ConcreteArray(aval, form, b0, None)

Whatever it does not expect, it leaves to the general path, which also reports every mistake.
"""

import types
from collections.abc import Callable, Mapping, Sequence
from sys import getrefcount
from typing import Any, NamedTuple, cast

import numpy as np

from xlafront._src.api.arguments import static_key
from xlafront._src.backend.execute import Executable
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import ever_used, local, reporting
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.run.eager import EVAL
from xlafront._src.run.host import QUIET
from xlafront._src.run.hot import CALLS_ON_NUMPY, Warming, executable_in
from xlafront._src.runtime import xla
from xlafront._src.values import tree
from xlafront._src.values.array import SMALL, ConcreteArray
from xlafront._src.values.convert import PYTHON_SCALARS, as_array, sent_directly
from xlafront._src.values.sharding import Sharding

CALLS_BEFORE_WRITING = 50  # Writing a path costs what about this many calls save by it.
_MOST_PATHS = 3  # For one function. Each that misses costs a call some 0.3 µs.

_IMMUTABLE = type(None), bool, int, str
_FILE = f"{PACKAGE_ROOT}<call path>"  # Among the library's files, so that tracebacks hide it.
_TEMPLATE = """
def call(owner, args, kwargs):
    while True:  # A check leaves by `break`, which is cheaper than an exception.
        try:
            {checks}
        except Exception:
            break
        {body}
    return miss(owner, args, kwargs)
"""

Runner = Callable[[Sequence[Any]], list[Any]]
Path = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Entry:
    """All that a jitted function needs in order to run for one signature."""

    __slots__ = ("calls", "consts", "due", "out_tree", "run")

    def __init__(self, run: Runner, consts: Sequence[Any], out_tree: tree.PyTreeDef) -> None:
        self.run, self.consts, self.out_tree = run, consts, out_tree
        self.calls, self.due = 0, CALLS_BEFORE_WRITING
        if isinstance(run, Warming):  # Its path is for what it turns into.
            self.due = CALLS_ON_NUMPY + 2

    def has_earned_path(self) -> bool:
        """Count a call that no path took. Each further path takes longer to earn."""
        self.calls += 1
        if self.calls < self.due:
            return False
        self.due *= 4
        return True


class Entries(Cache[Any, Entry]):
    """A function's entries by key, and the paths of those that were last called often.

    A call starts at `first(owner, args, kwargs)`, which is the newest path. If it misses that, it
    goes to the next, and at last to `general`.
    """

    __slots__ = ("_general", "_paths", "first")
    _paths: list[types.FunctionType]
    first: Path

    def __init__(self, general: Path) -> None:
        super().__init__(1024)
        self._general = general
        self.clear()

    def add_path(self, path: types.FunctionType) -> None:
        self._paths = paths = [path, *self._paths[: _MOST_PATHS - 1]]
        for earlier, later in zip(paths, [*paths[1:], self._general], strict=True):
            earlier.__globals__["miss"] = later
        self.first = path

    def clear(self) -> None:
        super().clear()
        self._paths, self.first = [], self._general


class _Leaf(NamedTuple):
    """An operand: its variable in the source, and its value in the call that is the model."""

    name: str
    value: Any


class _Source:
    """Lines of Python, and the objects that they name.

    Attributes:
        checks: they change nothing that users see, and any exception in them is a miss.
    """

    def __init__(self) -> None:
        self.checks: list[str] = []
        self.body: list[str] = []
        self.objects: dict[str, Any] = {"local": local, "Array": ConcreteArray}
        self._names: dict[int, str] = {}

    def name(self, x: object) -> str:
        if id(x) not in self._names:
            self._names[id(x)] = f"_{len(self._names)}"
            self.objects[self._names[id(x)]] = x
        return self._names[id(x)]

    def miss_if(self, condition: str) -> None:
        self.checks.append(f"if {condition}: break")

    def compiled(self) -> types.FunctionType:
        checks, body = "\n            ".join(self.checks), "\n        ".join(self.body)
        text = _TEMPLATE.format(checks=checks, body=body)
        exec(compile(text, _FILE, "exec"), self.objects)
        return self.objects.pop("call")


def write_call_path(
    entry: Entry, args: Sequence[Any], kwargs: Mapping[str, Any], statics: Mapping[int | str, Any]
) -> types.FunctionType:
    """The path for calls like this one, which has just found `entry`."""
    source = _Source()
    settings, root = source.name(local.settings), source.name(EVAL)
    source.miss_if(f"local.settings is not {settings} or local.trace is not {root}")
    source.miss_if(f"len(kwargs) != {len(kwargs)}" if kwargs else "kwargs")
    source.checks.append(f"[{', '.join(f'a{i}' for i in range(len(args)))}] = args")
    leaves = []
    for number, (where, value) in enumerate([*enumerate(args), *sorted(kwargs.items())]):
        if isinstance(where, str):
            source.checks.append(f"a{number} = kwargs[{source.name(where)}]")
        if where in statics:
            _check_static(source, f"a{number}", value)
        else:
            leaves += _unpack(source, f"a{number}", value)
    _check_leaves(source, leaves)
    if not all(map(_is_array, leaves)):  # The general path reports the transfer.
        is_guarded = f"{source.name(reporting)}('transfer_guard_host_to_device') != 'allow'"
        source.miss_if(f"{source.name(ever_used)}.transfer_guard and {is_guarded}")
    leaves = [_Leaf(source.name(x), x) for x in entry.consts] + leaves
    executable = executable_in(entry.run)
    if executable is not None and _is_plain(executable, leaves):
        results = _execute(source, executable, leaves)
    else:
        convert = source.name(as_array)
        operands = [x.name if _is_array(x) else f"{convert}({x.name})" for x in leaves]
        source.checks.append(f"operands = [{', '.join(operands)}]")
        run = entry.run.settled() if isinstance(entry.run, Warming) else entry.run
        source.body.append(f"results = {source.name(run)}(operands)")
        results = [f"results[{i}]" for i in range(entry.out_tree.num_leaves)]
    if entry.out_tree == tree.LEAF:
        source.body.append(f"return {results[0]}")
    else:
        unflatten = source.name(entry.out_tree.unflatten)
        source.body.append(f"return {unflatten}([{', '.join(results)}])")
    return source.compiled()


def _check_static(source: _Source, name: str, value: object) -> None:
    """A key holds the object itself, so only its hash shows that the object has been changed."""
    key = static_key(value)
    is_another = f"{name} is not {source.name(value)}"
    if type(value) not in _IMMUTABLE:
        is_another += f" or hash({name}) != {hash(value)}"
    found, same = f"key := {source.name(static_key)}({name})", source.name(key)
    source.miss_if(f"({is_another}) and (hash({found}) != {hash(key)} or key != {same})")


def _unpack(source: _Source, name: str, value: object) -> list[_Leaf]:
    values, treedef = tree.flatten(value)
    if treedef == tree.LEAF:
        return [_Leaf(name, value)]
    leaves = [_Leaf(f"{name}_{i}", x) for i, x in enumerate(values)]
    targets = ", ".join(leaf.name for leaf in leaves)
    source.checks.append(f"[{targets}] = {source.name(treedef.flatten_up_to)}({name})")
    return leaves


def _check_leaves(source: _Source, leaves: Sequence[_Leaf]) -> None:
    """One comparison of two lists, whose items are nearly always identical."""
    facts: dict[str, object] = {}
    for x, model in leaves:
        if isinstance(model, (ConcreteArray, Ref)):
            facts[f"{x}._form"] = model._form
            continue
        facts[f"type({x})"] = type(model)
        if type(model) is np.ndarray:
            facts |= {f"{x}.shape": model.shape, f"{x}.dtype": model.dtype}
        elif type(model) not in PYTHON_SCALARS:  # Its class says too little about its type.
            array = cast(ConcreteArray, as_array(model))
            facts[f"{source.name(as_array)}({x})._form"] = array._form
    source.miss_if(f"[{', '.join(facts)}] != {source.name(list(facts.values()))}")


def _is_array(leaf: _Leaf) -> bool:
    return isinstance(leaf.value, (ConcreteArray, Ref))


def _is_plain(executable: Executable, leaves: Sequence[_Leaf]) -> bool:
    """Whether XLA can be called on the operands' own buffers, with nothing to wait for."""
    donates_arrays = all(type(leaves[i].value) is ConcreteArray for i in executable.donated)
    return donates_arrays and not executable.moves and executable.callbacks is None


def _execute(source: _Source, executable: Executable, leaves: Sequence[_Leaf]) -> list[str]:
    """Write the call of XLA. Returns the variables of its results."""
    source.miss_if(f"not {source.name(executable)}.runs")
    buffers = [_buffer_of(source, leaf) for leaf in leaves]
    source.checks.append(f"buffers = [{', '.join(buffers)}]")
    if executable.donated:
        donors = ", ".join(leaves[i].name for i in executable.donated)
        source.miss_if(f"not {source.name(_give_up)}([{donors}])")
    results = [f"y{i}" for i in range(len(executable.out_avals))]
    execute, handlers = map(source.name, (executable.loaded.execute_sharded, executable.handlers))
    targets = "".join(f"b{y}, " for y in results)
    source.body.append(f"[{targets}] = {execute}(buffers).consume_with_handlers({handlers})")
    new = source.name(object.__new__)
    for y, aval, form in zip(results, executable.out_avals, executable.out_forms, strict=True):
        fields = f"{y}.aval = {source.name(aval)}; {y}._form = {source.name(form)}"
        source.body.append(f"{y} = {new}(Array); {fields}; {y}._buffer = b{y}; {y}._host = None")
    return results


def _give_up(donors: Sequence[ConcreteArray]) -> bool:
    """Delete the arrays, unless an alias, a view or another operand has one of their buffers."""
    for x in donors:
        # The three are the array, the list of buffers and the argument. Literals are shared.
        if getrefcount(x._buffer) != 3 or type(x) is not ConcreteArray:
            return False
    for x in donors:
        x._host = x._buffer = None
    return True


def _converted(x: object) -> xla.Buffer:
    return cast(ConcreteArray, as_array(x))._on_device()


def _sent(x: object, sharding: Sharding) -> xla.Buffer:
    buffer = sent_directly(x, sharding)
    return _converted(x) if buffer is None else buffer


def _buffer_of(source: _Source, leaf: _Leaf) -> str:
    """An expression for the operand's buffer."""
    x, model = leaf
    if _is_array(leaf):
        return f"{x}._on_device() if {x}._buffer is None else {x}._buffer"
    array: Any = as_array(model)
    aval, converted = array.aval, f"{source.name(_converted)}({x})"
    is_number = type(model) in PYTHON_SCALARS
    # Integers that are narrowed have to be checked, and large arrays aligned.
    is_simple = type(model) is np.ndarray and (model.dtype == aval.storage or aval.kind in "fc")
    if is_simple and aval.size > SMALL and array._form is aval:
        return f"{source.name(_sent)}({x}, {source.name(array.sharding)})"
    if not (is_number or is_simple) or array._form is not aval:
        return converted
    send, rest = array.sharding._putter(aval)
    put = f"{source.name(send)}([{{}}], {', '.join(map(source.name, rest))})".format
    if is_simple and model.dtype == aval.storage:
        return put(x)
    if is_simple:
        return put(f"{source.name(QUIET.copy)}().run({x}.astype, {source.name(aval.storage)})")
    # A number that comes again, such as a rate, keeps its buffer. `as_array` checks large ones.
    last, upload = source.name([(None, None)]), f"{put(x)} if abs({x}) < 2**31 else {converted}"
    source.checks.append(f"{x}_sent = {last}[0]")
    source.checks.append(f"if {x}_sent[0] is not {x}: {x}_sent = {last}[0] = {x}, ({upload})")
    return f"{x}_sent[1]"
