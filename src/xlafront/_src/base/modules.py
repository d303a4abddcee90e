"""Submodules that load on first use, to keep `import xlafront` quick."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any


def load_submodule(package: str, name: str) -> ModuleType:
    """The body of a package's `__getattr__`."""
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{package}.{name}":
            raise
    raise AttributeError(f"module {package!r} has no attribute {name!r}")


def with_submodules(namespace: dict[str, Any]) -> list[str]:
    """The body of a module's `__dir__`, given its globals."""
    below = (module.name for module in pkgutil.iter_modules(namespace.get("__path__", [])))
    return sorted({*namespace, *(name for name in below if not name.startswith("_"))})
