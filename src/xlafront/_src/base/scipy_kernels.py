"""SciPy's compiled functions, without the wait for its packages. SciPy comes with jaxlib.

Importing `scipy.special` or `scipy.linalg` takes as long as ten small compilations. The extensions
in which most of their functions live load in a tenth of that.
"""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

_EXTENSIONS = {
    "scipy.special": "scipy.special._special_ufuncs",
    "scipy.linalg.lapack": "scipy.linalg._flapack",
    "scipy.linalg.blas": "scipy.linalg._fblas",
}


@functools.cache
def scipy_function(module: str, name: str) -> Callable[..., Any]:
    """A function of a public module, which is imported only if its extension lacks the name."""
    found = None if module in sys.modules else getattr(_load(_EXTENSIONS[module]), name, None)
    return found or getattr(importlib.import_module(module), name)


@functools.cache
def _load(name: str) -> ModuleType | None:
    import scipy

    folders = [os.path.join(folder, name.split(".")[1]) for folder in scipy.__path__]
    spec = PathFinder.find_spec(name, folders)
    if name in sys.modules or spec is None or spec.loader is None:
        return sys.modules.get(name)
    extension = module_from_spec(spec)
    spec.loader.exec_module(extension)
    sys.modules.pop(name, None)  # Listed there, it would never become an attribute of its package.
    return extension
