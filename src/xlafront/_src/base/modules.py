"""Submodules that load on first use, to keep `import xlafront` quick."""

import importlib
from types import ModuleType


def load_submodule(package: str, name: str) -> ModuleType:
    """The body of a package's `__getattr__`."""
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{package}.{name}":
            raise
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
