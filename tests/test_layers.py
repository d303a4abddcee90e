"""Each folder imports only from those before it, and no modules import each other."""

import ast
import graphlib
import re
import sys
import tomllib
from pathlib import Path

import xlafront

LAYERS = [
    *[
        "base",
        "values",
        "core",
        "backend",
        "ops",
        "transforms",
        "control",
        "optimize",
        "run",
        "api",
    ],
    *["numpy", "linalg", "random", "nn", "scipy", "debug", "storage", "extend"],
]
ROOT = Path(xlafront.__file__).parent


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_folders_import_only_from_earlier_ones():
    for path in (ROOT / "_src").glob("*/**/*.py"):
        layer = path.relative_to(ROOT).parts[1]
        allowed = [f"xlafront._src.{name}." for name in LAYERS[: LAYERS.index(layer) + 1]]
        for name in imports(path):
            if name.split(".")[0] == "xlafront":
                assert f"{name}.".startswith(tuple(allowed)), f"{path} imports {name}"


def test_no_import_cycles():
    modules = {module_name(path): path for path in (ROOT / "_src").rglob("*.py")}
    owner = lambda name: name if name in modules else name.rpartition(".")[0]
    graph = {name: {owner(x) for x in imports(path)} for name, path in modules.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)


def test_only_the_adapter_imports_jaxlib_and_nothing_imports_jax():
    for path in ROOT.rglob("*.py"):
        roots = {name.split(".")[0] for name in imports(path)}
        assert "jax" not in roots, path
        assert "jaxlib" not in roots or path.match("base/xla*.py"), path


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT.parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["progress"] + extras["checkpoints"]
    declared = {re.match(r"\w+", line)[0] for line in requirements}
    imported = {name.split(".")[0] for path in ROOT.rglob("*.py") for name in imports(path)}
    assert imported - sys.stdlib_module_names - {"xlafront"} == declared
