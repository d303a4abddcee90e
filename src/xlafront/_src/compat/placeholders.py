"""Stand-ins that let a library be imported although it mentions something that xlafront lacks.

While a module loads, a placeholder serves as a base class, an annotation, a decorator or a
registry. Whatever would need the real thing raises `MissingFeatureError`.
"""

import abc
import functools
import re
from typing import Any, NoReturn

import numpy as np

from xlafront._src.compat.askers import Asker, asker
from xlafront._src.values.array import Array

# Modules of JAX's that xlafront lacks whole. Every name in or below them is a placeholder.
_MODULES = {
    "jax.experimental": (
        "array_serialization buffer_callback colocated_python compute_on custom_partitioning "
        "hijax jax2tf mosaic rnn roofline source_mapper transfer"
    ),
    "jax.experimental.pallas": "fuser mosaic_gpu ops triton",
    "jax.extend": "ifrt_programs mlir",
}
# Names that are placeholders for everybody, unless something real has the name.
_NAMES = {
    "jax.core": "Trace",
    "jax.extend.core": "DropVar take_current_trace",
    "jax.extend.core.primitives": "call_p closed_call_p",
    "jax.extend.linear_util": "transformation",
    "jax.interpreters.batching": "register_vmappable",
    "jax.interpreters.pxla": "global_avals_to_results_handler",
}
# Pickled keys name the functions of their generator, which nothing then calls.
_GENERATOR_STEP = re.compile(
    r"jax\._src\.(prng|random\.\w+)\.\w+_(seed|split|random_bits|fold_in|raw_bits)"
)
_ABSENT = tuple(f"{home}.{name}." for home, names in _MODULES.items() for name in names.split())
_INTERNALS = "jax._src.", "jax.interpreters.", "jax.extend."
_PLAIN_DATA = str, int, float, type(None)
_OPERATORS = (
    "add radd sub rsub mul rmul truediv rtruediv neg lt le gt ge iter len contains index float "
    "enter exit array"
)


class MissingFeatureError(Exception):
    """A placeholder was used. Libraries swallow `RuntimeError` and its kin, so this is none."""


def is_absent_module(name: str) -> bool:
    return f"{name}.".startswith(_ABSENT)


def is_class_name(name: str) -> bool:
    return re.fullmatch("_?[A-Z][A-Za-z0-9]*", name) is not None


def may_stand_in(module: str, name: str, who: Asker) -> bool:
    """Whether a name that xlafront lacks is served to this asker, as a placeholder."""
    if name.startswith("__"):
        return False
    if name in _NAMES.get(module, "").split() or _GENERATOR_STEP.fullmatch(f"{module}.{name}"):
        return True
    if is_absent_module(f"{module}.{name}"):
        return who.demands or not name.startswith("_")
    if who.module == "__main__" and not f"{module}.".startswith(_INTERNALS):
        return False  # It is more likely a slip, and the program's author can mend it.
    return who.demands and (who.imports or who.is_being_imported or is_class_name(name))


def _refuse(cls: Any, /, *args: object, **kwargs: object) -> NoReturn:
    raise MissingFeatureError(
        f"{cls._stands_for} is not available under xlafront. The name exists only so that "
        "libraries that mention it can be imported."
    )


def _declares(arguments: list[object]) -> bool:
    """Whether a call describes something for later, and does not ask for work now."""
    who = asker()
    if not who.is_being_imported or any(isinstance(x, (Array, np.ndarray)) for x in arguments):
        return False
    return not (who.discards_result and all(isinstance(x, _PLAIN_DATA) for x in arguments))


_Unusable: Any = type(
    "_Unusable", (abc.ABCMeta,), {f"__{name}__": _refuse for name in _OPERATORS.split()}
)


class _Placeholder(_Unusable):
    """The type of placeholders, which are classes, and of the classes derived from them."""

    _stands_for: str

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        if not _declares([*args, *kwargs.values()]):
            _refuse(cls)
        return placeholder(cls._stands_for)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__") or not asker().demands:
            raise AttributeError(f"{cls._stands_for}.{name} is not available under xlafront.")
        return placeholder(f"{cls._stands_for}.{name}")

    def __getitem__(cls, key: object) -> Any:
        return cls(key)

    def __setitem__(cls, key: object, value: object) -> None:
        cls(key, value)

    def __bool__(cls) -> bool:
        if not is_class_name(cls.__name__):  # It may stand for a flag.
            _refuse(cls)
        return True

    def __repr__(cls) -> str:
        return f"<not available under xlafront: {cls._stands_for}>"


@functools.cache
def placeholder(path: str) -> type:
    module, _, name = path.rpartition(".")
    bases = (Exception,) if name.endswith(("Error", "Exception")) else ()
    ignore = classmethod(lambda cls, **options: None)
    members = {"_stands_for": path, "__module__": module, "__init_subclass__": ignore}
    return _Placeholder(name, bases, members)  # type: ignore[no-any-return]


class Declaration:
    """Holds what a library declares, as it is imported, about a feature that is missing.

    Nothing reads it: every way into that feature is a placeholder.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(kwargs, args=args)
