"""The public names of `jax`, with their parameters and members, as plain data.

Real JAX is described in the test's process. The alias cannot share a process with it, so it is
described by running this file, which reads the names as JSON and writes the description.
"""

import ast
import importlib
import inspect
import json
import sys
import types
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
    return {"callable": callable(value), "parameters": parameters(value)}


def describe_member(owner, name):
    """None if there is no such member, or if it exists only to raise an error, as `flat` does."""
    try:
        value = getattr(owner, name)
    except (AttributeError, RuntimeError, ValueError):
        return None
    return describe(value if inspect.isroutine(value) else None)


def _module(name):
    return importlib.import_module(f"jax.{name}".rstrip("."))


def held_objects():
    """One of each kind of object that users hold. A class does not show all that these have."""
    jax, sparse = _module(""), _module("experimental.sparse")
    x, mesh = jax.numpy.eye(2), jax.make_mesh((1,), ("x",))
    jitted, rotations = jax.jit(lambda x: x), _module("scipy.spatial.transform")
    lowered = jitted.lower(x)
    return {
        "AbstractMesh": mesh.abstract_mesh,
        "Array": x,
        "Array.at[]": x.at[0],
        "BCOO": sparse.BCOO.fromdense(x),
        "BCSR": sparse.BCSR.fromdense(x),
        "Compiled": lowered.compile(),
        "custom_jvp": jax.custom_jvp(lambda x: x),
        "custom_vjp": jax.custom_vjp(lambda x: x),
        "DotAlgorithmPreset": types.SimpleNamespace(**jax.lax.DotAlgorithmPreset.__members__),
        "Exported": _module("export").export(jitted)(x),
        "gaussian_kde": _module("scipy.stats").gaussian_kde(x[0]),
        "jit()": jitted,
        "Layout": _module("experimental.layout").Layout((0, 1)),
        "Lowered": lowered,
        "Mesh": mesh,
        "NamedSharding": jax.NamedSharding(mesh, jax.P("x")),
        "PartitionSpec": jax.P("x"),
        "Ref": jax.new_ref(x),
        "Rotation": rotations.Rotation.identity(),
        "ShapeDtypeStruct": jax.ShapeDtypeStruct((), "float32"),
        "Shard": x.addressable_shards[0],
        "SingleDeviceSharding": x.sharding,
        "Traced": jitted.trace(x),
        "ufunc": jax.numpy.add,
    }


def of_jax(is_left_out):
    """A description of each name in each module, and of each member of each held object.

    A module that is left out is not imported, since some need other packages. It gets None.
    """
    modules, members = {}, {}
    with warnings.catch_warnings(action="ignore"):
        for name, path in public_modules(Path(_module("").__file__).parent):
            if is_left_out(name):
                modules[name] = None
            else:
                module = _module(name)
                modules[name] = {
                    x: describe(getattr(module, x)) for x in public_names(module, path)
                }
        for kind, held in held_objects().items():
            found = {x: describe_member(held, x) for x in dir(held) if not x.startswith("_")}
            members[kind] = {x: member for x, member in found.items() if member}
    return {"modules": modules, "members": members}


def of_alias(wanted):
    """The same for those of the `wanted` names that the alias really has."""
    from xlafront import compat

    compat.install()
    modules, members = {}, {}
    for name, names in wanted["modules"].items():
        try:
            module = _module(name)
        except ModuleNotFoundError:
            modules[name] = {}
            continue
        if names is None:
            names = [x for x, value in vars(module).items() if x[0] != "_" and callable(value)]
        values = {x: getattr(module, x) for x in names if hasattr(module, x)}
        modules[name] = {x: describe(value) for x, value in values.items() if _is_real(value)}
    for kind, held in held_objects().items():
        members[kind] = {x: describe_member(held, x) for x in wanted["members"][kind]}
    return {"modules": modules, "members": members}


def _is_real(value):
    home = "xlafront._src.compat.placeholders"
    owners = [value, type(value), getattr(value, "__new__", None)]
    return all(getattr(owner, "__module__", None) != home for owner in owners)


def unlike_parameters(ours, theirs):
    """The parameters with which a call that JAX accepts would not mean the same here, and why."""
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
                yield name, "is missing"
        elif kind == kinds.POSITIONAL_OR_KEYWORD and (
            found[1] != kind or positional.index(found) != position
        ):
            yield name, f"is not both a keyword and at position {position}"
        elif kind == kinds.KEYWORD_ONLY and found[1] == kinds.POSITIONAL_ONLY:
            yield name, "is not a keyword"
        elif default != REQUIRED and found[2] == REQUIRED:
            yield name, "has no default"
        elif default not in (REQUIRED, COMPUTED) and found[2] != default:
            yield name, f"defaults to {found[2]}, not {default}"


def gaps(ours, theirs):
    """What is wrong, for each `owner.name` and `owner.name(parameter)` that is not as in JAX."""
    for part in "modules", "members":
        for owner, names in theirs[part].items():
            if names is None and not ours[part][owner]:
                yield owner, "is missing"
            for name, wanted in (names or {}).items():
                path, found = f"{owner}.{name}".lstrip("."), ours[part][owner].get(name)
                if found is None:
                    yield path, "is missing"
                elif part == "modules" and wanted["callable"] and not found["callable"]:
                    yield path, "is not callable"
                elif wanted["parameters"] and found["parameters"] is not None:
                    for x, why in unlike_parameters(found["parameters"], wanted["parameters"]):
                        yield f"{path}({x})", why


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(of_alias(json.load(sys.stdin)), sys.stdout)
