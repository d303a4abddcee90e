"""Where the modules of earlier releases are now, so that the pickles that name them still load.

A module that moves after a release gets an entry here, and its old name is never used again.
"""

import functools
import importlib
import importlib.abc
import importlib.machinery
import pkgutil
import sys
import types
from collections.abc import Sequence

from xlafront._src.values.exports import exported

_PRIVATE = "xlafront._src."
# From an old folder and a new one to the modules that went from the one to the other.
_MOVED = {
    ("base", "runtime"): "xla xla_dlpack xla_plugins",
    ("values", "runtime"): "devices cluster distributed",
    ("base", "values"): "tree tree_functions tree_nodes partial",
    ("core", "debug"): "picture",
    ("api", "debug"): "check_grads environment residuals",
    ("ops", "ops.pointwise"): (
        "elementwise arithmetic bessel bits complex_parts incomplete logic narrow rounding "
        "series special transcendental"
    ),
    ("ops", "ops.shape"): "shapes broadcasting slicing layout creation",
    ("ops", "ops.index"): "dynamic_slicing gather scatter index_maps index_checks sort ordering",
    ("ops", "ops.reduce"): "reductions arg_reductions cumulative window pooling",
    ("ops", "ops.products"): (
        "dot dot_algorithms precision ragged convolution convolution_forms convolution_layout fft"
    ),
    ("ops", "ops.parallel"): "collectives collective_functions named_axes variance placement",
    ("ops", "ops.effects"): "callbacks refs",
    ("api", "api.staging"): "jit stages tracing recompiles composite compile_time",
    ("api", "api.derivatives"): (
        "autodiff jacobians custom_function custom_jvp custom_vjp closures implicit jarrett "
        "checkpoint policies"
    ),
    ("api", "api.flow"): "cond scan while_loop loops carry",
    ("api", "api.parallel"): "shard_map pmap assembly multihost fetching",
    ("api", "api.effects"): "callbacks printing refs",
    ("numpy", "library.numpy.index"): "applying taking masks editing",
    ("numpy", "library.numpy.reduce"): (
        "reductions nan_reductions extrema moments quantiles running segments statistics histograms"
    ),
}
_RENAMED = {
    "numpy.indexing": "library.numpy.index.operators",
    "numpy.index_expressions": "library.numpy.index.expressions",
    "numpy.index_reads": "library.numpy.index.reads",
    "numpy.index_sets": "library.numpy.index.sets",
    "numpy.index_updates": "library.numpy.index.updates",
    "nn.attention": "library.nn.attention.dot_product",
    "control.custom_call": "control.custom_rule",
    "control.reduce": "api.flow.reduce",
    "control.reduce_window": "api.flow.reduce_window",
}
# From today's module and an old name in it to where that is.
_MOVED_NAMES = {
    ("api.parallel.pmap", "_Plan"): ("api.parallel.pmap", "_Mapping"),
    ("ops.parallel.placement", "auto_axes"): ("api.parallel.axis_types", "auto_axes"),
}
_NOW_IN_LIBRARY = "numpy", "linalg", "random", "nn", "scipy"
_OF_THE_ALIAS = "_alias", "_optimizers", "_stax"


def _successor(name: str) -> str | None:
    """The module that has what the module of this name had."""
    package, _, short = name.rpartition(".")
    if package == "xlafront.compat" and short in _OF_THE_ALIAS:
        return f"{_PRIVATE}compat.{short[1:]}"
    if not name.startswith(_PRIVATE):
        return None
    path, folder = name.removeprefix(_PRIVATE), package.removeprefix(_PRIVATE)
    for (old, new), modules in _MOVED.items():
        if old == folder and short in modules.split():
            return f"{_PRIVATE}{new}.{short}"
    if path in _RENAMED:
        return _PRIVATE + _RENAMED[path]
    return f"{_PRIVATE}library.{path}" if path.partition(".")[0] in _NOW_IN_LIBRARY else None


@functools.cache
def _import_public_modules(package: str = "xlafront") -> None:
    for _, name, has_children in pkgutil.iter_modules(sys.modules[package].__path__):
        if not name.startswith("_") and name != "compat":
            importlib.import_module(f"{package}.{name}")
            if has_children:
                _import_public_modules(f"{package}.{name}")


def _attribute(successor: types.ModuleType, name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(name)
    path = successor.__name__.removeprefix(_PRIVATE)
    path, name = _MOVED_NAMES.get((path, name), (path, name))
    found = getattr(importlib.import_module(_PRIVATE + path), name)
    if not isinstance(found, types.FunctionType):
        return found
    _import_public_modules()  # Users have its wrapper, which a public module makes.
    return exported.get(found, found)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if _successor(name) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: types.ModuleType) -> None:
        successor = importlib.import_module(str(_successor(module.__name__)))
        vars(module)["__getattr__"] = functools.partial(_attribute, successor)


def install() -> None:
    """It comes last, so it is asked only for modules that do not exist."""
    sys.meta_path.append(_Finder())
