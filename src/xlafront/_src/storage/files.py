"""Safetensors files: laying one out, finding its tensors, and saying why one cannot be read.

The safetensors library checks every header that is read. The tensors' bytes do not pass through it,
since it writes a file only from whole tensors that are all in memory at once.
"""

import contextlib
import io
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from xlafront._src.storage.extents import Extent, everything, read_block, write_block
from xlafront._src.storage.replacing import replacing
from xlafront._src.values import dtypes
from xlafront._src.values.sharding import Slices
from xlafront._src.values.types import Shape

_DTYPES: dict[str, np.dtype] = {
    "BOOL": np.dtype(bool),
    **{
        f"{kind.upper()}{8 * size}": np.dtype(f"{kind}{size}")
        for kind, sizes in {"i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8,)}.items()
        for size in sizes
    },
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_AS_BYTES = {*dtypes.NARROW_INTS, *dtypes.NARROW_FLOATS}
_MAX_HEADER_BYTES = 100_000_000  # The library reads no longer one.
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, as torch.save and numpy.savez write",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"GGUF": "a GGUF file",
    b"\x1f\x8b": "compressed with gzip",
    b"version https://git-lfs": "a Git LFS pointer, which `git lfs pull` replaces by the file",
    **{bytes([0x80, protocol]): "a pickle, which is never loaded" for protocol in range(2, 6)},
}


class Tensor(NamedTuple):
    """An array to write. `blocks` cover it, and are asked for only when their turn comes."""

    shape: Shape
    dtype: np.dtype
    blocks: Iterable[tuple[Slices, np.ndarray]]


def _as_stored(shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
    """The shape and dtype of the same bytes, in terms that every release of safetensors has."""
    if dtype.kind == "c":
        return (*shape, 2), dtypes.to_real(dtype)
    return shape, dtypes.uint8 if dtype in _AS_BYTES else dtype


def write(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Replace `path` by a file of these tensors, holding one block in memory at a time."""
    entries: dict[str, Any] = {}
    end = 0
    # The widest come first, so that each is aligned for readers that map the file.
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize):
        shape, dtype = _as_stored(tensor.shape, tensor.dtype)
        start, end = end, end + math.prod(shape) * dtype.itemsize
        entries[name] = {"dtype": _CODES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps({"__metadata__": metadata} | entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MAX_HEADER_BYTES:
        raise OSError(
            f"Cannot save to {path}, which is left as it was: the leaves' names, strings and bytes "
            f"take {len(text):,} bytes, and safetensors allows {_MAX_HEADER_BYTES:,}. Make long "
            "strings and bytes arrays of uint8."
        )
    header = np.frombuffer(len(text).to_bytes(8, "little") + text, np.uint8)
    with replacing(path) as file:
        file.truncate(header.size + end)
        write_block(file, Extent(0, header.shape, header.dtype), everything(header.shape), header)
        for name, entry in entries.items():
            shape, dtype, blocks = tensors[name]
            extent = Extent(header.size + entry["data_offsets"][0], shape, dtype)
            for index, block in blocks:
                write_block(file, extent, index, block)
                del block  # Or it would still be held while the next one is fetched.


def _library() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(
            "load needs the safetensors library: pip install 'xlafront[checkpoints]'"
        ) from error
    return safetensors


def _diagnosis(path: Path, error: Exception) -> str:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(32)
        if start[8:9] != b"{":
            for signature, kind in _SIGNATURES.items():
                if start.startswith(signature):
                    return f"it is not a safetensors file, but {kind}"
            if size > 8:
                return f"it is not a safetensors file; it starts with {start[:16]!r}"
            return f"it is truncated, at {size} bytes" if size else "it is empty"
        length = int.from_bytes(start[:8], "little")
        if 8 + length > size:
            return f"it is truncated inside its header, at {size:,} bytes"
        file.seek(8)
        with contextlib.suppress(
            ValueError, TypeError, LookupError, AttributeError, RecursionError
        ):
            header = json.loads(file.read(length))
            header.pop("__metadata__", None)
            whole = 8 + length + max(entry["data_offsets"][1] for entry in header.values())
            if size < whole:
                return f"it is truncated: it has {size:,} of its {whole:,} bytes"
            if size > whole:
                return f"it has {size - whole:,} stray bytes after its last tensor"
    return f"its header is damaged ({error})"


class Reader:
    """An open file with a sound header, whose tensors are read a block at a time."""

    def __init__(self, path: Path, file: io.FileIO) -> None:
        self.path, self._file = path, file
        length = int.from_bytes(file.read(8), "little")
        self._start = 8 + length
        text = read_block(file, Extent(8, (length,), dtypes.uint8), (slice(None),))
        self._entries: dict[str, Any] = json.loads(text.tobytes())
        self.metadata: dict[str, str] = self._entries.pop("__metadata__", None) or {}
        self.names: dict[str, None] = dict.fromkeys(sorted(self._entries))

    def extent(self, name: str, dtype: np.dtype | None = None) -> Extent:
        """Where a tensor is, as an array of its own dtype or of one that `write` stores as that."""
        if name not in self._entries:
            raise ValueError("it has no tensor")
        entry = self._entries[name]
        if entry["dtype"] not in _DTYPES:
            raise NotImplementedError(f"has the unsupported packed dtype {entry['dtype']}")
        offset, stored = self._start + entry["data_offsets"][0], _DTYPES[entry["dtype"]]
        shape = stored_shape = tuple(entry["shape"])
        if dtype is None:
            return Extent(offset, shape, stored)
        if dtype.kind == "c":
            shape = shape[:-1]
        if _as_stored(shape, dtype) != (stored_shape, stored):
            raise ValueError(f"a tensor of {stored}{list(stored_shape)} cannot hold {dtype}")
        return Extent(offset, shape, dtype)

    def read(self, extent: Extent, index: Slices | None = None) -> np.ndarray:
        return read_block(self._file, extent, everything(extent.shape) if index is None else index)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Reader]:
    library = _library()
    with io.FileIO(path) as file:
        try:
            with library.safe_open(path, framework="numpy"):
                reader = Reader(path, file)
        except (library.SafetensorError, OSError, ValueError) as error:
            raise ValueError(f"Cannot load {path}: {_diagnosis(path, error)}.") from None
        yield reader
