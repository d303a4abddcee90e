"""The import hook that serves `jax` and its submodules.

Each is a module of its own, filled from xlafront's module of that name and from the tables in
`names.py` and `internals.py`. So what imitates JAX, and what a library patches into `jax`, never
shows in `xlafront`. Any other name is looked for by the rules of `paths.py`, and only then may it
be a placeholder.
"""

import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from xlafront._src.backend import callback_errors
from xlafront._src.base.modules import with_submodules
from xlafront._src.compat import classes, paths
from xlafront._src.compat.askers import asker
from xlafront._src.compat.internals import INTERNALS, made_on_demand
from xlafront._src.compat.names import NAMES
from xlafront._src.compat.placeholders import is_absent_module, may_stand_in, placeholder

_LISTED = [*NAMES, *INTERNALS, *paths.SHARED]
_NOTHING = object()
_HELP = "`jax` is xlafront in this process; its manual lists what is missing."


@functools.cache
def _counterpart(name: str) -> str | None:
    """The name of xlafront's public module that has the same API, if there is one."""
    path = name.split(".")[1:]
    if any(part.startswith("_") for part in path) or path[:1] in (["compat"], ["extend"]):
        return None
    own = ".".join(["xlafront", *path])
    try:
        return own if importlib.util.find_spec(own) else None
    except ModuleNotFoundError:
        return None


def _has_content(name: str) -> bool:
    return any(f"{known}.".startswith(f"{name}.") for known in _LISTED) or bool(_counterpart(name))


def _is_module(name: str) -> bool:
    """Whether this path, met as an attribute, is that of a module."""
    parent, _, short = name.rpartition(".")
    is_in_folder = parent in paths.FOLDERS and short.islower() and not short.startswith("__")
    return _has_content(name) or is_in_folder or (is_absent_module(name) > is_absent_module(parent))


def _own(module: str, name: str) -> object:
    """What a module holds, or its counterpart loads on first use. Submodules do not count."""
    found = vars(importlib.import_module(module)).get(name, _NOTHING)
    if found is _NOTHING and not name.startswith("_") and (own := _counterpart(module)):
        found = getattr(sys.modules[own], name, _NOTHING)
    return _NOTHING if isinstance(found, ModuleType) else found


def _elsewhere(module: str, name: str, seen: set[tuple[str, str]]) -> object:
    """The real object that has `module.name` as one of its other paths, or `_NOTHING`."""
    for path in paths.other_paths(module, name):
        if path in seen or not _has_content(path[0]):
            continue
        seen.add(path)
        if (found := _own(*path)) is _NOTHING:
            found = _elsewhere(*path, seen)
        if found is not _NOTHING:
            return found
    return _NOTHING


def _attribute(module: str, name: str) -> object:
    """The `__getattr__` of each module. Nothing is stored, so that later probes hear the truth."""
    path = f"{module}.{name}"
    if name.startswith("__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if _is_module(path):
        return importlib.import_module(path)
    if (found := made_on_demand(module, name)) is not None:
        return found
    if (found := _own(module, name)) is not _NOTHING:
        return found
    if (found := _elsewhere(module, name, set())) is not _NOTHING:
        return found
    who = asker()
    if may_stand_in(module, name, who):
        return placeholder(path)
    if who.instruction == "IMPORT_FROM":  # Python would replace the message of an AttributeError.
        raise ImportError(f"cannot import name {name!r} from {module!r}. {_HELP}", name=module)
    raise AttributeError(f"module {module!r} has no attribute {name!r}. {_HELP}")


def _listing(module: ModuleType) -> list[str]:
    name = module.__name__
    below = [known.removeprefix(f"{name}.").partition(".")[0] for known in _LISTED]
    if own := _counterpart(name):
        below += with_submodules(vars(sys.modules[own]))
    return sorted({*vars(module), *(x for x in below if _has_content(f"{name}.{x}"))})


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] != "jax":
            return None
        if not _is_module(name) and not self._stands_in(name):
            if asker().module == "importlib.util":
                return None  # The parent's `__path__` is empty, so an installed JAX is not found.
            raise ModuleNotFoundError(f"No module named {name!r}. {_HELP}", name=name)
        return importlib.machinery.ModuleSpec(name, self, origin="xlafront", is_package=True)

    def _stands_in(self, name: str) -> bool:
        parent, _, short = name.rpartition(".")
        who = asker()
        if short in getattr(sys.modules.get(parent), "__dict__", ()):
            return False  # The new module would take the place of that attribute.
        if who.imports and short not in who.imported_path:
            return False  # `from parent import short` tries a module when there is no such name.
        return paths.is_private(name) or may_stand_in(parent, short, who)

    def exec_module(self, module: ModuleType) -> None:
        name, namespace = module.__name__, vars(module)
        namespace.update(INTERNALS.get(name, {}))
        if own := _counterpart(name):
            source = importlib.import_module(own)
            module.__doc__, module.__file__ = source.__doc__, source.__file__
            for key, value in vars(source).items():
                is_public = not key.startswith("_") or key.startswith("__array_")
                if is_public and not isinstance(value, ModuleType):
                    namespace[key] = value
        namespace.update(
            NAMES.get(name, {}),
            __getattr__=functools.partial(_attribute, name),
            __dir__=functools.partial(_listing, module),
        )


_ALIAS = _Alias()


def install() -> None:
    """Make `import jax`, and the import of its submodules, give xlafront in this process.

    Call it before importing JAX or a library that uses it. JAX need not be installed.
    """
    if _ALIAS in sys.meta_path:
        return
    if sys.modules.get("jax") is not None:
        raise RuntimeError(
            "JAX was already imported, and the code that imported it would go on using it. Call "
            "xlafront.compat.install() before importing jax or a library that uses it, or run "
            "the program with: python -m xlafront script.py"
        )
    classes.add_attributes()
    callback_errors.imitate_jax.set()
    sys.modules.pop("jax", None)
    sys.meta_path.insert(0, _ALIAS)
