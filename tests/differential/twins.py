"""Runs one piece of code on xlafront and on JAX."""

import builtins
import functools
import importlib
import types
import warnings
from pathlib import Path

import jax
import numpy as np
from support.checks import assert_close

import xlafront

QUICK = {"xla_backend_optimization_level": 0}


def lookup(package, name):
    """The object with a dotted name, whose submodules may not be loaded yet."""
    found = package
    for part in name.split("."):
        if not hasattr(found, part) and isinstance(found, types.ModuleType):
            importlib.import_module(f"{found.__name__}.{part}")
        found = getattr(found, part)
    return found


def _import_jax_instead(name, *args):
    if name.startswith("support.optable."):
        return on_jax(importlib.import_module(name))
    if name.startswith("xlafront._src.library.numpy."):
        return jax.numpy
    if name.split(".")[0] == "xlafront" and "._src" not in name:
        name = name.replace("xlafront", "jax", 1)
    return builtins.__import__(name, *args)


@functools.cache
def on_jax(module):
    """A second copy of a module, in which `xlafront` means `jax`."""
    twin = types.ModuleType(module.__name__)
    twin.__builtins__ = vars(builtins) | {"__import__": _import_jax_instead}
    source = Path(module.__file__).read_text(encoding="utf-8")
    exec(compile(source, module.__file__, "exec"), vars(twin))
    return twin


def _is_weak(x):
    # JAX marks some booleans as weak, which has no effect on promotion.
    return getattr(x, "weak_type", False) and x.dtype != bool


def describe(library, result):
    """The shape, dtype and weakness of each array in a result."""
    return [
        f"{x.dtype}{list(x.shape)}{' weak' if _is_weak(x) else ''}"
        if hasattr(x, "dtype") and hasattr(x, "shape")
        else type(x).__name__
        for x in library.tree.leaves(result)
    ]


def numbers(library, result):
    is_key = lambda x: str(getattr(x, "dtype", "")).startswith("key")
    leaves = library.tree.leaves(result)
    return [np.asarray(library.random.key_data(x) if is_key(x) else x) for x in leaves]


def assert_same(ours, theirs, scale=1, note=""):
    assert describe(xlafront, ours) == describe(jax, theirs), note
    for position, pair in enumerate(zip(numbers(xlafront, ours), numbers(jax, theirs))):
        assert_close(*pair, scale=scale, note=f"{note} leaf {position}")


def types_on_jax(fun, *args):
    """`describe` of the result, or None if JAX refuses the call or has deprecated it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return describe(jax, jax.eval_shape(fun, *args))
        except Exception:
            return None


def compiles_on_jax(fun, *args):
    """JAX checks some dtypes only when it lowers."""
    try:
        jax.jit(fun, compiler_options=QUICK).lower(*args).compile()
    except Exception:
        return False
    return True
