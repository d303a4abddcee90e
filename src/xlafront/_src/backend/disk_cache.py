"""Executables on disk. Whatever goes wrong here is a miss, never an error.

An entry is one file, named by its key: `_MAGIC`, the SHA-256 of the key and the payload, and the
payload. The format's version is in the magic and in the folder's name, so releases with different
formats never read each other's entries.
"""

import contextlib
import functools
import hashlib
import os
import platform
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xlafront._src.base.config import local, reporting
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.devices import backend_of, platform_named
from xlafront._src.runtime.xla_flags import libtpu_flags, parsed_flags, xla_flags

FORMAT_VERSION = 1
DEFAULT_MAX_BYTES = 1 << 30

_MAGIC = b"xlafront executable %d\n" % FORMAT_VERSION
_CPU_FIELDS = ("model name", "flags", "Features", "CPU part", "CPU implementer")
_room: dict[Path, int] = {}  # Bytes that this process may add to a folder before it looks again.


def folder() -> Path | None:
    """Where entries go, if the cache is on and that place belongs to this user alone."""
    root = os.environ.get("XLAFRONT_CACHE_DIR", local.settings.compilation_cache_dir)
    if not local.settings.enable_compilation_cache or root == "" or "://" in str(root):
        return None
    try:
        path = Path(root or _default_root()).expanduser() / f"executables-v{FORMAT_VERSION}"
        if not path.is_dir():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.mkdir(0o700, exist_ok=True)
        return path if _is_private(path.stat()) else None
    except (OSError, RuntimeError, ValueError):  # RuntimeError: there is no home directory.
        return None


def _default_root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(base if os.path.isabs(base) else usual, "xlafront")


def _is_private(info: os.stat_result) -> bool:
    """Entries are machine code, so nobody else may have written them."""
    if not hasattr(os, "geteuid"):
        return True
    return info.st_uid == os.geteuid() and not info.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def _processor() -> tuple[Any, ...]:
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as lines:
            features = sorted({line for line in lines if line.startswith(_CPU_FIELDS)})
    except OSError:  # Without the features, entries are tied to this host.
        features = [platform.processor(), platform.node()]
    # XLA divides loops by the number of cores while it compiles.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return platform.machine(), cores, *features


def instruction_set() -> list[str]:
    """The processor's architecture, and the extensions that it says it has."""
    machine, _, *lines = _processor()
    lists = [line.partition(":")[2] for line in lines if line.startswith(("flags", "Features"))]
    vectors = (
        "sse",
        "ssse",
        "avx",
        "amx",
        "fma",
        "f16c",
        "bmi",
        "asimd",
        "sve",
        "sme",
        "bf16",
        "i8mm",
    )
    return [machine, *sorted({x for x in " ".join(lists).split() if x.startswith(vectors)})]


def _positions(devices: Sequence[Any], target: str) -> list[tuple[int, int]]:
    """Each device's process and number, alike for the processes that can share an executable."""
    if len({device.process_index for device in devices}) > 1 or target == "tpu":
        return [(device.process_index, device.id) for device in devices]
    own = devices[0].client.local_devices()
    return [(0, own.index(device)) for device in devices]


def _accelerators(devices: Sequence[Any], target: str) -> tuple[Any, ...]:
    return xla_plugins.software_versions(target), xla.topology_fingerprint(devices)


def key_for(digest: bytes, devices: Sequence[Any], options: Any) -> str:
    """Covers the program's digest and everything else that decides what XLA makes of it."""
    target = platform_named(backend_of(devices[0]))
    kinds = [(d.platform, d.client.platform_version, d.device_kind) for d in devices]
    machine = _processor() if target == "cpu" else _accelerators(devices, target)
    hardware = kinds, _positions(devices, target), machine
    flags = xla_flags(target), parsed_flags(), libtpu_flags() if target == "tpu" else ""
    described = repr((digest, xla.jaxlib_version, hardware, options, flags))
    return hashlib.sha256(described.encode(errors="backslashreplace")).hexdigest()


def _header(key: str, payload: bytes) -> bytes:
    checksum = hashlib.sha256(key.encode())
    checksum.update(payload)
    return _MAGIC + checksum.digest()


def read(where: Path, key: str) -> bytes | None:
    try:
        with open(where / key, "rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            header, payload = file.read(len(_MAGIC) + hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    if header != _header(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(where / key)  # Eviction goes by this time.
    return payload


def write(where: Path, key: str, payload: bytes) -> None:
    limit, contents = _max_bytes(), _header(key, payload) + payload
    if not reporting("persistent_cache_min_entry_size_bytes") <= len(contents) <= limit // 2:
        return
    partial = where / f"{key}.{os.urandom(8).hex()}.partial"
    try:
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(contents)
        os.replace(partial, where / key)
        _room[where] = _room.get(where, 0) - len(contents)
        if _room[where] < 0:
            _room[where] = min(limit - _evict(where, limit), limit // 16)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()


def _max_bytes() -> int:
    option = reporting("compilation_cache_max_size")
    text = os.environ.get("XLAFRONT_CACHE_MAX_BYTES") or str(
        DEFAULT_MAX_BYTES if option < 0 else option
    )
    if not text.isdecimal():
        raise ValueError(f"XLAFRONT_CACHE_MAX_BYTES must be a number of bytes, got {text!r}.")
    return int(text)


def _evict(where: Path, limit: int) -> int:
    """If the folder is too full, delete what was used longest ago. Returns the bytes left."""
    entries = []
    for entry in os.scandir(where):
        with contextlib.suppress(OSError):  # Another process may be evicting too.
            info = entry.stat(follow_symlinks=False)
            entries.append((info.st_mtime_ns, info.st_size, entry.path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries) if total > limit else ():
        if total <= limit * 7 // 8:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        total -= size
    return total
