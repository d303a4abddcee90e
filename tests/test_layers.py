"""Each folder depends only on those before it: by import, and by no hidden route."""

import ast
import functools
import graphlib
import re
import sys
import tomllib
from pathlib import Path

import pytest

import xlafront

LAYERS = [
    *["base", "runtime", "values", "core", "backend", "ops", "transforms", "control", "memory"],
    *["optimize", "run", "api", "library/numpy", "library/linalg", "library/random", "library/nn"],
    *["library/scipy", "kernels", "debug", "storage", "export", "extend", "plain", "compat"],
]
ROOT = Path(xlafront.__file__).parent
SOURCES = sorted(path for path in (ROOT / "_src").glob("*/**/*.py*") if path.suffix != ".pyc")
# A jaxpr draws itself in a notebook. The import is inside that method.
UPWARDS = {("core/jaxpr.py", "xlafront._src.debug.picture.fragment")}


def short_name(path):
    return path.relative_to(ROOT / "_src").as_posix()


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


@functools.cache
def parsed(path):
    return ast.parse(path.read_text(encoding="utf-8"))


unparsed = functools.cache(ast.unparse)


def imports(path):
    for node in ast.walk(parsed(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_folders_import_only_from_earlier_ones():
    for path in SOURCES:
        own = short_name(path)
        if own == "library/__init__.py":
            continue
        (position,) = [i for i, layer in enumerate(LAYERS) if own.startswith(f"{layer}/")]
        allowed = [f"xlafront._src.{name.replace('/', '.')}." for name in LAYERS[: position + 1]]
        if own.startswith("compat/"):  # It stands on the public modules too.
            continue
        for name in imports(path):
            if name.split(".")[0] == "xlafront" and (own, name) not in UPWARDS:
                assert f"{name}.".startswith(tuple(allowed)), f"{path} imports {name}"


def test_no_import_cycles():
    modules = {module_name(path): path for path in (ROOT / "_src").rglob("*.py")}
    owner = lambda name: name if name in modules else name.rpartition(".")[0]
    graph = {
        name: {owner(x) for x in imports(path) if (short_name(path), x) not in UPWARDS}
        for name, path in modules.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)


def is_name_of_primitive(node):
    return bool(re.fullmatch(r"([\w.]*\.)?(prim|primitive|\w+_p)\.name", ast.unparse(node)))


def compares_names(tree):
    """Whether a primitive's name is compared, matched or looked up, itself or by a variable."""
    for scope in (x for x in ast.walk(tree) if isinstance(x, (ast.FunctionDef, ast.Lambda))):
        nodes, copies = list(ast.walk(scope)), set()
        for node in (x for x in nodes if isinstance(x, ast.Assign)):
            sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
            copies |= {ast.unparse(a) for a, b in zip(*sides) if is_name_of_primitive(b)}
        tested = [x for n in nodes if isinstance(n, ast.Compare) for x in (n.left, *n.comparators)]
        tested += [node.subject for node in nodes if isinstance(node, ast.Match)]
        tested += [node.slice for node in nodes if isinstance(node, ast.Subscript)]
        if any(is_name_of_primitive(x) or ast.unparse(x) in copies for x in tested):
            return True
    return False


def uses(pattern):
    """A test of a module's code, in which comments and docstrings do not count."""

    def search(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        return bool(re.search(pattern, unparsed(tree), re.MULTILINE))

    return search


# For each route, its test, an example, and the files that may take it.
HIDDEN_ROUTES = {
    "a primitive's name": (compares_names, "def f(e): n = e.primitive.name; return n in X", []),
    "a guess from the parameters": (
        uses(r"'\w+' (not )?in eqn\.params|eqn\.params\.get\("),
        "'team' in eqn.params",
        [],
    ),
    "the call stack": (
        uses(r"_getframe|currentframe|inspect\.stack|extract_stack"),
        "sys._getframe()",
        [
            # These tell the user's frames from ours, to report a line.
            *["base/source.py", "core/boundary.py", "debug/breakpoint.py"],
            "compat/askers.py",  # It decides only when a missing name is an error: now, or on use.
        ],
    ),
    # The operators and methods of arrays and refs, and what only JAX's libraries read.
    "attributes set on a class": (
        uses(r"(?<![\w.])setattr\(|^\s*[A-Z]\w*[a-z]\w*\.\w+ = |= [A-Z]\w*[a-z]\w*\.\w+ = "),
        "Run.execute = wrapped",
        [
            *["library/numpy/operators.py", "library/numpy/methods.py", "api/effects/refs.py"],
            *["library/numpy/index/operators.py", "compat/classes.py"],
            "library/numpy/selections/selected.py",
            "plain/calls/protocols.py",
            *["base/config.py", "run/eager.py"],  # The defaults of all threads, and the root trace.
            "values/assigned_fields.py",  # It sets the fields of an instance.
        ],
    ),
    "importlib": (
        uses(r"importlib|__import__"),
        "importlib.import_module(name)",
        [
            *["base/modules.py", "compat/alias.py", "storage/released.py"],
            *["runtime/xla_imports.py", "runtime/xla_plugins.py", "base/scipy_kernels.py"],
            "library/numpy/dtype_queries.py",  # The Array API's namespace is the public module.
            "compat/askers.py",  # It skips the frames of the import system, by their names.
        ],
    ),
    "jaxlib's own names": (
        uses(r"xla\.(VERSION|native|xla_client)|xla import .*(VERSION|native|xla_client)"),
        "xla.VERSION < (0, 12)",
        ["runtime/"],
    ),
    "a search of our own StableHLO": (
        uses(r"' (not )?in \S*(code|program)\.text|text\.count\('\w|\(\S*(code|program)\.text\)"),
        "'lapack_' in program.text",
        ["backend/lower.py"],  # It hands the text to the parser.
    ),
}


@pytest.mark.parametrize("route", HIDDEN_ROUTES)
def test_no_hidden_routes(route):
    takes, example, exceptions = HIDDEN_ROUTES[route]
    assert takes(ast.parse(example))
    found = [short_name(p) for p in SOURCES if takes(parsed(p))]
    assert [name for name in found if not name.startswith(tuple(exceptions))] == []


def test_the_folders_of_the_tests_are_those_of_the_source():
    folders = lambda root: {path.name for path in root.iterdir() if any(path.glob("**/*.py"))}
    across = {"accelerator", "differential", "ecosystem", "examples", "extended", "static_types"}
    tested = folders(Path(__file__).parent) - across - {"stress", "support"}
    assert tested == folders(ROOT / "_src")


def test_only_the_adapter_imports_jaxlib_and_nothing_imports_jax():
    for path in ROOT.rglob("*.py"):
        roots = {name.split(".")[0] for name in imports(path)}
        assert "jax" not in roots, path
        assert "jaxlib" not in roots or path.match("runtime/xla*.py"), path


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT.parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = sum(
        (extras[x] for x in ("progress", "checkpoints", "export")), project["dependencies"]
    )
    declared = {re.match(r"\w+", line)[0] for line in requirements}
    imported = {name.split(".")[0] for path in ROOT.rglob("*.py") for name in imports(path)}
    assert imported - sys.stdlib_module_names - {"xlafront"} == declared
