"""What checkers are told agrees with what runs. `make lint` runs the checkers themselves."""

import __future__

import ast
import importlib
import inspect
import pkgutil
import runpy
import typing
from pathlib import Path

import pytest

import xlafront as xf
from xlafront._src.library.numpy.index.updates import At, Selection
from xlafront._src.runtime import xla
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray

SOURCE = Path(xf.__file__).parent
PROGRAMS = Path(__file__).parent / "programs"


def declared_in(stub):
    path, namespace = next(SOURCE.rglob(stub)), {}
    flags = __future__.annotations.compiler_flag
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec", flags), namespace)
    return namespace


def members(*classes):
    """What users may call: public names and Python's protocols."""
    is_public = lambda name: not name.startswith("_") or name.endswith("__")
    return {
        name: member
        for cls in classes
        for name, member in vars(cls).items()
        if is_public(name) and (inspect.isfunction(member) or isinstance(member, property))
    }


def parameters(method):
    found = list(inspect.signature(method).parameters.values())[1:]
    return [(p.name, p.kind, p.default) for p in found]


DECLARED = declared_in("array_members.pyi")
CLASSES = {"ArrayMembers": (xf.Array, ConcreteArray), "At": (At,), "Selection": (Selection,)}
# Checkers find these in `object`, or have no use for them. Assignment only raises an error.
UNDECLARED = {
    *("__init__", "__repr__", "__str__", "__format__", "__reduce__", "__copy__", "__deepcopy__"),
    "__setitem__",
}


@pytest.mark.parametrize("name", CLASSES)
def test_declared_members_are_the_real_ones(name):
    declared, real = members(DECLARED[name]), members(*CLASSES[name])
    is_in_body = lambda member: getattr(member, "fget", member).__qualname__.startswith("Array.")
    assert set(declared) == {key for key in real if not is_in_body(real[key])} - UNDECLARED
    for key, member in declared.items():
        assert isinstance(member, property) == isinstance(real[key], property), key
        if not isinstance(member, property) and not key.startswith("_"):
            assert parameters(member) == parameters(real[key]), key


@pytest.mark.parametrize(
    "value",
    [
        xla.Device,
        tree.structure([1]),
        tree.SequenceKey(0),
        tree.DictKey("a"),
        tree.GetAttrKey("a"),
        tree.FlattenedIndexKey(0),
    ],
    ids=str,
)
def test_classes_of_jaxlib_have_their_declared_members(value):
    name = value.__name__ if inspect.isclass(value) else type(value).__name__
    declared = declared_in("xla_classes.pyi")[name]
    names = {*declared.__annotations__, *members(declared)} - {"__getattr__"}
    assert names and [name for name in names if not hasattr(value, name)] == []


@pytest.mark.parametrize("package", ["", ".numpy", ".lax", ".nn", ".scipy"])
def test_checkers_see_every_submodule_that_loads_on_first_use(package):
    module = importlib.import_module(f"xlafront{package}")
    nodes = ast.walk(ast.parse(Path(module.__file__).read_text(encoding="utf-8")))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == module.__name__]
    found = {m.name for m in pkgutil.iter_modules(module.__path__) if not m.name.startswith("_")}
    assert {alias.asname for node in imports for alias in node.names} == found


@pytest.mark.parametrize("program", ["arrays.py", "transformations.py"])
def test_values_have_the_types_that_checkers_give_them(program, monkeypatch):
    checked = []

    def assert_type(value, kind):
        origin, parts = getattr(kind, "__origin__", kind), getattr(kind, "__args__", ())
        assert kind is typing.Any or isinstance(value, origin), (value, kind)
        if origin is tuple and ... not in parts:
            for item, part in zip(value, parts, strict=True):
                assert_type(item, part)
        checked.append(kind)

    monkeypatch.setattr(typing, "assert_type", assert_type)
    runpy.run_path(str(PROGRAMS / program))
    assert checked
