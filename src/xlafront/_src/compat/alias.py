"""The import hook that serves `jax` and its submodules.

Each is a module of its own, filled from xlafront's module of that name and from `names.py`. So what
imitates JAX, and what a library patches into `jax`, never shows in `xlafront`.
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
from xlafront._src.base.modules import load_submodule
from xlafront._src.compat import classes
from xlafront._src.compat.names import NAMES, PLACEHOLDERS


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


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] != "jax":
            return None
        listed = any(f"{known}.".startswith(f"{name}.") for known in (*NAMES, *PLACEHOLDERS))
        if not listed and not _counterpart(name):
            return None  # The parent's `__path__` is empty, so an installed JAX is not found.
        return importlib.machinery.ModuleSpec(name, self, origin="xlafront", is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        name, namespace = module.__name__, vars(module)
        namespace.update(PLACEHOLDERS.get(name, {}))
        if own := _counterpart(name):
            source = importlib.import_module(own)
            module.__doc__ = source.__doc__
            for key, value in vars(source).items():
                if not key.startswith("_") and not isinstance(value, ModuleType):
                    namespace[key] = value
        namespace.update(NAMES.get(name, {}), __getattr__=functools.partial(load_submodule, name))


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
