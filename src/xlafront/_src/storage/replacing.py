"""Replacing a file, so that whatever stops the process or the machine leaves the old or the new."""

import contextlib
import errno
import glob
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path

_DESCRIPTORS = "/proc/self/fd"  # Only through here can a file without a name be given one.
_TAG_BYTES = 6


def _hidden_name(target: Path, tag: str) -> str:
    return f".{target.name[:40]}.{tag}.partial"


def _lock(file: io.IOBase) -> None:
    """Hold the file until it is closed, or raise `OSError` if somebody else does."""
    import fcntl  # Not every system has it, and `import xlafront` must not need it.

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned(target: Path) -> None:
    """Delete what killed writers of `target` left. A live one locks its file before it grows."""
    pattern = glob.escape(_hidden_name(target, "/")).replace("/", "[0-9a-f]" * 2 * _TAG_BYTES)
    for partial in target.parent.glob(pattern):
        with contextlib.suppress(OSError), partial.open("r+b") as file:
            if os.fstat(file.fileno()).st_size:
                _lock(file)
                partial.unlink()


def _open_nameless(folder: Path) -> io.FileIO | None:
    """A file that vanishes with the process. Linux has those, on most local file systems."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with contextlib.suppress(OSError):
            return io.FileIO(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+")
    return None


def _give_name(file: io.FileIO, path: Path) -> None:
    descriptors = os.open(_DESCRIPTORS, os.O_RDONLY)
    try:  # Python follows the link from the descriptor's number only if it is given a folder.
        os.link(str(file.fileno()), path, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)


def _flush_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some file systems cannot flush a folder, and some folders may be written but not read.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[io.FileIO]:
    """An empty file, which takes the place of `path` once the block has ended and it is on disk.

    Links are followed, and permissions are kept.
    """
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Expected a file name, got a folder", str(path))
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}, which is not a regular file.")
    _remove_abandoned(target)
    partial = target.with_name(_hidden_name(target, os.urandom(_TAG_BYTES).hex()))
    try:
        nameless = _open_nameless(target.parent)
        with nameless or io.FileIO(partial, "x+") as file:
            with contextlib.suppress(OSError):  # Where there are no locks, nobody deletes it.
                _lock(file)
            if target.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            yield file
            os.fsync(file.fileno())
            if nameless:
                _give_name(file, partial)
            os.replace(partial, target)
    except OSError as error:
        cause = error.strerror or error
        raise OSError(
            error.errno, f"Cannot save to {path}, which is left as it was: {cause}"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    try:
        _flush_folder(target.parent)
    except OSError as error:
        raise OSError(
            error.errno, f"{path} was replaced, but a power loss could undo that: {error.strerror}"
        ) from None
