"""`save` and `load`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xlafront._src.api.effects.refs import new_ref
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.ops.parallel.placement import place
from xlafront._src.storage import files
from xlafront._src.storage.functions import held_numbers, is_function
from xlafront._src.storage.leaves import Record, decode, encode, to_array
from xlafront._src.storage.names import leaf_names
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import PYTHON_SCALARS, from_numpy, typeof
from xlafront._src.values.tree import flatten_with_path
from xlafront._src.values.types import ShapeDtypeStruct

FORMAT_VERSION = 1
_VERSION_KEY, _LEAVES_KEY = "xlafront.version", "xlafront.leaves"
_NUMPY = (np.ndarray, np.generic)


def _named_leaves(tree: Any) -> tuple[dict[str, Any], Any]:
    keyed, treedef = flatten_with_path(tree)
    names = leaf_names([path for path, _ in keyed])
    return {name: leaf for name, (_, leaf) in zip(names, keyed, strict=True)}, treedef


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Write a pytree to a safetensors file. A crash leaves the previous file whole.

    Args:
        path: the file to write or replace.
        tree: its leaves may be arrays, keys, refs, NumPy values, Python numbers, strings and bytes.
            Of a function only the name is kept, and `load` takes it from `like`. One that holds
            arrays, as a layer's bound method does, is refused.

    Example:
        >>> params = {"w": xnp.arange(3.0), "step": 7}
        >>> xf.save("params.safetensors", params)
        >>> loaded = xf.load("params.safetensors", like=params)
        >>> print(loaded["w"], loaded["step"])
        [0. 1. 2.] 7
    """
    file, records, tensors = Path(path), {}, {}
    for name, leaf in _named_leaves(tree)[0].items():
        try:
            records[name], tensor = encode(leaf)
        except (TypeError, ValueError, RuntimeError) as error:
            raise type(error)(f"Cannot save the leaf {name!r}: {error}") from None
        if tensor is not None:
            tensors[name] = tensor
    files.write(
        file, tensors, {_VERSION_KEY: str(FORMAT_VERSION), _LEAVES_KEY: json.dumps(records)}
    )


def _records(file: files.Reader) -> dict[str, Record | None]:
    """By name, with None for a tensor that another library wrote."""
    plain: dict[str, Record | None] = dict.fromkeys(file.names)
    version = file.metadata.get(_VERSION_KEY)
    if version is None:
        return plain
    if version != str(FORMAT_VERSION):
        raise ValueError(
            f"Cannot load {file.path}: it has format version {version}, and this release of "
            f"xlafront reads up to version {FORMAT_VERSION}. Upgrade xlafront."
        )
    try:
        records = json.loads(file.metadata[_LEAVES_KEY])
    except (KeyError, ValueError, RecursionError):
        records = None
    if not isinstance(records, dict) or not all(isinstance(x, dict) for x in records.values()):
        raise ValueError(f"Cannot load {file.path}: its list of leaves is damaged.")
    return records | plain | records


def _read(file: files.Reader, name: str, record: Record | None) -> Any:
    if record is None:
        tensor = file.tensor(name)
        return to_array(tensor, tensor.dtype)
    try:
        if "dtype" in record and name not in file.names:
            raise ValueError("it has no tensor")
        return decode(record, file.tensor(name) if "dtype" in record else None)
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"Cannot load {file.path}: {name!r} is damaged ({error}).") from None


def _has_shape(x: Any) -> bool:
    return isinstance(x, (Array, Ref, ShapeDtypeStruct, *_NUMPY))


def _describe(x: Any) -> str:
    if _has_shape(x):
        return f"{x.dtype.name}{list(x.shape)}"
    return f"the function {x.__name__}" if is_function(x) else f"a Python {type(x).__name__}"


def _fits(saved: Any, like: Any) -> bool:
    if _has_shape(saved) and _has_shape(like):
        return saved.shape == tuple(like.shape) and saved.dtype.name == like.dtype.name
    if _has_shape(saved) or _has_shape(like):
        # A counter that starts as a Python number comes out of `jit` as an array.
        array, number = (saved, like) if _has_shape(saved) else (like, saved)
        return (
            type(number) in PYTHON_SCALARS
            and not array.shape
            and typeof(array).kind.replace("u", "i") == np.dtype(type(number)).kind
        )
    return type(saved) is type(like)


def _number_as(number: complex, dtype: dtypes.DType) -> np.ndarray:
    """A Python number in a dtype that holds it, to the 32 bits that `jit` gives a float."""
    with np.errstate(all="ignore"):
        value = np.array(number, dtype)
    if isinstance(number, int):
        fits = value.item() == number
    else:
        stored, exact = complex(value.item()), complex(number)
        parts = [stored.real, stored.imag], [exact.real, exact.imag]
        fits = np.allclose(*parts, rtol=2.0**-24, atol=0, equal_nan=True)
    if not fits:
        raise ValueError(f"the number {number} would become {value} in {dtype}.")
    return value


def _in_form_of(like: Any, saved: Any) -> Any:
    if not _has_shape(like):
        return saved
    value: Any = saved[...] if isinstance(saved, Ref) else saved
    if not _has_shape(value):
        value = _number_as(value, like.dtype)
    if isinstance(like, _NUMPY):
        value = np.array(value, like.dtype)
        return value if isinstance(like, np.ndarray) else value[()]
    if not _has_shape(saved):
        value = from_numpy(value, like.dtype, weak_type=type(saved) is not bool)
    elif not isinstance(value, Array):
        value = from_numpy(np.asarray(value), dtypes.as_dtype(like.dtype))
    model = like[...] if isinstance(like, Ref) else like
    if isinstance(model, ShapeDtypeStruct) or getattr(model, "committed", False):
        value = place(value, model.sharding)
    return new_ref(value) if isinstance(like, Ref) else value


def _restore(file: files.Reader, name: str, record: Record | None, like: Any) -> Any:
    saved = _read(file, name, record)
    if record is not None and record["type"] == "function":
        if is_function(like) and like.__name__ == saved:
            numbers = held_numbers(like)
            if record.get("holds", numbers) == numbers:
                return like
            raise ValueError(
                f"The leaf {name!r} is a function that holds the numbers {record['holds']!s:.200} "
                f"in {file.path}, but {numbers!s:.200} in like."
            )
        found = f"the function {saved}"
    elif _fits(saved, like):
        try:
            return _in_form_of(like, saved)
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"Cannot load the leaf {name!r} of {file.path}: {error}") from None
    else:
        found = _describe(saved)
    raise ValueError(f"The leaf {name!r} is {found} in {file.path}, but {_describe(like)} in like.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def load(path: str | os.PathLike[str], like: Any = None) -> Any:
    """Read a safetensors file, whichever library wrote it.

    Args:
        path: the file to read.
        like: a pytree with the same leaves, as arrays or `ShapeDtypeStruct`s, which gives the
            result its structure and shardings.

    Returns:
        A pytree like `like`. Without that, a flat dict of the leaves by name.
    """
    with files.reading(Path(path)) as file:
        records = _records(file)
        if like is None:
            return {name: _read(file, name, record) for name, record in records.items()}
        wanted, treedef = _named_leaves(like)
        differences = {
            "the file": [name for name in records if name not in wanted],
            "like": [name for name in wanted if name not in records],
        }
        if found := [f"only {k} has {_listed(names)}" for k, names in differences.items() if names]:
            raise ValueError(f"{path} and like have different leaves: {'; '.join(found)}.")
        return treedef.unflatten([_restore(file, k, records[k], x) for k, x in wanted.items()])
