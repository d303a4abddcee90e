"""Safetensors files: writing one atomically, and saying why one cannot be read."""

import contextlib
import errno
import functools
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

# The library's NumPy reader cannot name these.
_FLOAT8 = {
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}
_PACKED = ("F4", "F6_E2M3", "F6_E3M2")
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, as torch.save and numpy.savez write",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"GGUF": "a GGUF file",
    b"\x1f\x8b": "compressed with gzip",
    b"version https://git-lfs": "a Git LFS pointer, which `git lfs pull` replaces by the file",
    **{bytes([0x80, protocol]): "a pickle, which is never loaded" for protocol in range(2, 6)},
}


def _library() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(
            "save and load need the safetensors library: pip install 'xlafront[checkpoints]'"
        ) from error
    return safetensors


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    """Write beside `path`, then rename. Links are followed, and permissions are kept."""
    library, target = _library(), path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Expected a file name, got a folder", str(path))
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}, which is not a regular file.")
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial")
    partial.touch(exist_ok=False)
    try:
        mode = stat.S_IMODE((target if target.exists() else partial).stat().st_mode)
        library.numpy.save_file(tensors, partial, metadata)
        _flush(partial)
        partial.chmod(mode)
        os.replace(partial, target)
    except library.SafetensorError as error:
        raise OSError(f"Cannot save to {path}, which is left as it was: {error}") from None
    finally:
        partial.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Some file systems cannot flush a folder.
        _flush(target.parent)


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
    """An open file, whose tensors are read one at a time."""

    def __init__(self, path: Path, handle: Any) -> None:
        self.path, self._handle = path, handle
        self.names: dict[str, None] = dict.fromkeys(handle.keys())
        self.metadata: dict[str, str] = handle.metadata() or {}

    @functools.cached_property
    def _raw(self) -> dict[str, Any]:
        tensors = _library().deserialize(self.path.read_bytes())
        return {name: tensor["data"] for name, tensor in tensors if tensor["dtype"] in _FLOAT8}

    def tensor(self, name: str) -> np.ndarray:
        view = self._handle.get_slice(name)
        if (code := view.get_dtype()) in _PACKED:
            raise ValueError(f"{name!r} in {self.path} has the unsupported packed dtype {code}.")
        try:
            if code in _FLOAT8:
                return np.frombuffer(self._raw[name], _FLOAT8[code]).reshape(view.get_shape())
            return self._handle.get_tensor(name)
        except (_library().SafetensorError, ValueError, OverflowError) as error:
            raise ValueError(f"The tensor {name!r} in {self.path} is damaged: {error}") from None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Reader]:
    library = _library()
    path.open("rb").close()  # Python's errors name the path and the cause; the library's do not.
    try:
        handle = library.safe_open(path, framework="numpy")
    except (library.SafetensorError, OSError) as error:
        raise ValueError(f"Cannot load {path}: {_diagnosis(path, error)}.") from None
    with handle:
        yield Reader(path, handle)
