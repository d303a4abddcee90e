"""The public names of `jax`, with their parameters and members, as plain data.

Real JAX is described in the test's process. The alias cannot share a process with it, so it is
described by running this file, which reads the names as JSON and writes the description.
"""

import ast
import importlib
import inspect
import json
import sys
import warnings
from pathlib import Path

LITERALS = (bool, int, float, str, tuple, type(None))
REQUIRED, COMPUTED = "<required>", "<computed>"  # In place of the `repr` of a literal default.


def public_modules(root):
    """The dotted names and files of the modules in JAX's folder, without importing any."""
    for path in sorted(Path(root).rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if not any(part.startswith("_") for part in parts):
            yield ".".join(parts), path


def public_names(module, path):
    """What a module defines or exports, and not what it imports for its own use."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]
    for_itself = {x.asname or x.name for node in imports for x in node.names if x.asname != x.name}
    for_itself -= {x.name for node in imports for x in node.names if x.asname == x.name}
    is_helper = lambda x: inspect.ismodule(x) or type(x).__name__ in ("TypeVar", "Logger")
    found = vars(module).get("__all__") or [
        name
        for name, value in vars(module).items()
        if not (name.startswith("_") or name in for_itself or is_helper(value))
    ]
    deprecated = vars(module).get("_deprecations", {})
    return sorted({*found, *(name for name, (_, x) in deprecated.items() if x is not None)})


def parameters(function):
    """For each parameter its name, its kind and its default. None if they cannot be read."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    shown = lambda x: repr(x) if isinstance(x, LITERALS) else COMPUTED
    return [
        [p.name, int(p.kind), REQUIRED if p.default is p.empty else shown(p.default)]
        for p in found
        if not p.name.startswith("_")
    ]


def describe(value):
    if isinstance(value, type):
        return {"callable": True, "parameters": None}
    return {"callable": callable(value), "parameters": parameters(value)}


def _module(name):
    return importlib.import_module(f"jax.{name}".rstrip("."))


def of_jax(left_out):
    """For each module of the installed JAX, a description of each name."""
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for name, path in public_modules(Path(_module("").__file__).parent):
            if not left_out(name):
                module = _module(name)
                found[name] = {x: describe(getattr(module, x)) for x in public_names(module, path)}
    return found


def of_alias(wanted):
    """The same for those of the `wanted` modules and names that the alias really has."""
    from xlafront import compat

    compat.install()
    found = {}
    for name, names in wanted.items():
        try:
            module = _module(name)
        except ModuleNotFoundError:
            continue
        values = {x: getattr(module, x) for x in names if hasattr(module, x)}
        found[name] = {x: describe(value) for x, value in values.items() if _is_real(value)}
    return found


def _is_real(value):
    home = "xlafront._src.compat.placeholders"
    owners = [value, type(value), getattr(value, "__new__", None)]
    return all(getattr(owner, "__module__", None) != home for owner in owners)


def problems(ours, theirs):
    """The calls that JAX accepts and that would not mean the same here."""
    kinds = inspect.Parameter
    by_name = {p[0]: p for p in ours}
    positional = [p for p in ours if p[1] <= kinds.POSITIONAL_OR_KEYWORD]
    takes_any_number = any(p[1] == kinds.VAR_POSITIONAL for p in ours)
    for position, (name, kind, default) in enumerate(theirs):
        if kind in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD):
            continue
        if kind == kinds.POSITIONAL_ONLY:
            found = positional[position] if position < len(positional) else None
        else:
            found = by_name.get(name)
        if found is None:
            if not (takes_any_number and kind == kinds.POSITIONAL_ONLY):
                yield f"no parameter {name}"
        elif kind == kinds.POSITIONAL_OR_KEYWORD and (
            found[1] != kind or positional.index(found) != position
        ):
            yield f"{name} is not both a keyword and at position {position}"
        elif kind == kinds.KEYWORD_ONLY and found[1] == kinds.POSITIONAL_ONLY:
            yield f"{name} is not a keyword"
        elif default != REQUIRED and found[2] == REQUIRED:
            yield f"{name} has no default"
        elif default not in (REQUIRED, COMPUTED) and found[2] != default:
            yield f"{name} defaults to {found[2]}, not {default}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(of_alias(json.load(sys.stdin)), sys.stdout)
