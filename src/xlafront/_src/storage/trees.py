"""`save` and `load`."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xlafront._src.api.effects.refs import new_ref
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.ops.parallel.placement import place
from xlafront._src.storage import files
from xlafront._src.storage.functions import held_numbers, is_function
from xlafront._src.storage.leaves import (
    Record,
    adopt,
    contents_of,
    decode,
    dtype_of,
    encode,
    to_array,
)
from xlafront._src.storage.names import leaf_names, names_among, outside
from xlafront._src.storage.shards import from_blocks, splitting
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import PYTHON_SCALARS, from_numpy, typeof
from xlafront._src.values.sharding import Sharding
from xlafront._src.values.tree import flatten_with_path
from xlafront._src.values.types import ShapeDtypeStruct

FORMAT_VERSION = 1
_VERSION_KEY, _LEAVES_KEY = "xlafront.version", "xlafront.leaves"
_NUMPY = (np.ndarray, np.generic)


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Write a pytree to a safetensors file. A crash leaves the previous file whole.

    Arrays are fetched and written one shard at a time. All the shards must be in this process.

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
    keyed, _ = flatten_with_path(tree)
    for name, (_, leaf) in zip(leaf_names([keys for keys, _ in keyed]), keyed, strict=True):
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


@contextlib.contextmanager
def _naming_damage(file: files.Reader, name: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise ValueError(f"{name!r} in {file.path} {error}.") from None
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"Cannot load {file.path}: {name!r} is damaged ({error}).") from None


def _read(file: files.Reader, name: str, record: Record | None) -> Any:
    with _naming_damage(file, name):
        if record is None:
            tensor = file.read(file.extent(name))
            return to_array(tensor, tensor.dtype)
        if "dtype" not in record:
            return decode(record, None)
        return decode(record, file.read(file.extent(name, dtypes.storage_dtype(dtype_of(record)))))


def _holds_array(record: Record | None) -> bool:
    match record:
        case None | {"type": "numpy"} | {"type": "array" | "ref", "weak": bool()}:
            return True
    return False


def _read_shards(
    file: files.Reader, name: str, record: Record | None, like: Any, sharding: Sharding
) -> Array | Ref:
    """Read only the blocks that `sharding` puts on this process's devices."""
    with _naming_damage(file, name):
        dtype = file.extent(name).dtype if record is None else dtype_of(record)
        extent = file.extent(name, None if record is None else dtypes.storage_dtype(dtype))
    if not _fits(saved := ShapeDtypeStruct(extent.shape, dtype), like):
        raise _mismatch(file, name, _describe(saved), like)
    is_weak = record is not None and record.get("weak") is True
    with _naming_leaf(file, name):
        read = functools.partial(file.read, extent)
        value = from_blocks(extent.shape, dtype, is_weak, sharding, read)
    return new_ref(value) if isinstance(like, Ref) else value


def _has_shape(x: Any) -> bool:
    return isinstance(x, (Array, Ref, ShapeDtypeStruct, *_NUMPY))


def _describe(x: Any) -> str:
    if _has_shape(x):
        return f"{x.dtype.name}{list(x.shape)}"
    return f"the function {x.__name__}" if is_function(x) else f"a Python {type(x).__name__}"


def _mismatch(file: files.Reader, name: str, found: str, like: Any) -> ValueError:
    return ValueError(
        f"The leaf {name!r} is {found} in {file.path}, but {_describe(like)} in like."
    )


@contextlib.contextmanager
def _naming_leaf(file: files.Reader, name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"Cannot load the leaf {name!r} of {file.path}: {error}") from None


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


def _placement(like: Any) -> Any:
    """Where a leaf of `like` asks for its array to be put, or None."""
    model = contents_of(like) if isinstance(like, Ref) else like
    if isinstance(model, ShapeDtypeStruct) or getattr(model, "committed", False):
        return model.sharding
    return None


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
        value = adopt(np.asarray(value), dtypes.as_dtype(like.dtype))
    value = place(value, _placement(like))
    return new_ref(value) if isinstance(like, Ref) else value


def _restore(file: files.Reader, name: str, record: Record | None, like: Any) -> Any:
    with _naming_leaf(file, name):
        sharding = splitting(_placement(like))
    if sharding is not None and _holds_array(record):
        return _read_shards(file, name, record, like, sharding)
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
        with _naming_leaf(file, name):
            return _in_form_of(like, saved)
    else:
        found = _describe(saved)
    raise _mismatch(file, name, found, like)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def load(path: str | os.PathLike[str], like: Any = None) -> Any:
    """Read a safetensors file, whichever library wrote it.

    Args:
        path: the file to read.
        like: a pytree with the same leaves, as arrays or `ShapeDtypeStruct`s, which gives the
            result its structure and shardings. Only this process's shards are read. None in place
            of a leaf or a subtree skips it.

    Returns:
        A pytree like `like`. Without that, a flat dict of the leaves by name.
    """
    with files.reading(Path(path)) as file:
        records = _records(file)
        if like is None:
            return {name: _read(file, name, record) for name, record in records.items()}
        keyed, treedef = flatten_with_path(like)
        names = names_among([keys for keys, _ in keyed], records)
        wanted = {name: leaf for name, (_, leaf) in zip(names, keyed, strict=True)}
        with_nones, _ = flatten_with_path(like, lambda _, node: node is None)
        skipped = [keys for keys, node in with_nones if node is None]
        differences = {
            "the file": outside(skipped, [name for name in records if name not in wanted]),
            "like": [name for name in wanted if name not in records],
        }
        if found := [f"only {k} has {_listed(names)}" for k, names in differences.items() if names]:
            raise ValueError(f"{path} and like have different leaves: {'; '.join(found)}.")
        return treedef.unflatten([_restore(file, k, records[k], x) for k, x in wanted.items()])
