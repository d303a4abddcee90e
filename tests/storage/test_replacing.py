"""A save that is cut short leaves the previous file, and as little else as it can."""

import errno
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import xlafront as xf
from xlafront._src.storage import files, replacing


@pytest.fixture
def path(tmp_path):
    xf.save(file := tmp_path / "state [1].safetensors", [1])
    return file


@pytest.fixture(params=["nameless", "named"])
def kind(request, monkeypatch, tmp_path):
    """Both ways of holding the new file: Linux's own, and that of other systems and of NFS."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif (probe := replacing._open_nameless(tmp_path)) is None:
        pytest.skip("This file system has no nameless files.")
    else:
        probe.close()
    return request.param


def assert_untouched(path):
    assert (xf.load(path), os.listdir(path.parent)) == ({"0": 1}, [path.name])


def save_elsewhere(path, kind, setup):
    program = "import os, resource, signal, sys, numpy, xlafront\n"
    program += "vars(os).pop('O_TMPFILE', None)\n" if kind == "named" else ""
    program += f"{setup}\nxlafront.save(sys.argv[1], numpy.ones(10_000))"
    return subprocess.run([sys.executable, "-Bc", program, path], capture_output=True, text=True)


def test_a_full_disk(path, kind):
    done = save_elsewhere(path, kind, "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))")
    assert f"OSError: [Errno {errno.EFBIG}]" in done.stderr and "left as it was" in done.stderr
    assert_untouched(path)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
@pytest.mark.parametrize("owner, step", [(files, "write_block"), (os, "fsync"), (os, "replace")])
def test_an_exception_at_any_step(path, kind, monkeypatch, owner, step, error):
    def fail(*args):
        raise error

    monkeypatch.setattr(owner, step, fail)
    with pytest.raises(type(error)):
        xf.save(path, np.ones(3))
    assert_untouched(path)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_what_a_kill_leaves_is_gone_after_the_next_save(path, kind, step):
    done = save_elsewhere(path, kind, f"os.{step} = lambda *_: signal.raise_signal(signal.SIGKILL)")
    assert done.returncode == -signal.SIGKILL and xf.load(path) == {"0": 1}
    assert len(os.listdir(path.parent)) == (1 if (kind, step) == ("nameless", "fsync") else 2)
    xf.save(path, [1])
    assert_untouched(path)


def test_a_save_that_is_under_way_and_other_files_are_left_alone(path, kind):
    (other := path.with_name(f".{path.name}.backup.partial")).write_text("mine")
    with replacing.replacing(path) as file:
        file.write(b"slow")
        xf.save(path, [2])
    assert (path.read_text(), other.read_text()) == ("slow", "mine")


def test_the_file_is_on_disk_before_it_is_renamed_and_the_folder_after(path, kind, monkeypatch):
    flushed, fsync = [], os.fsync

    def record(descriptor):
        status = os.fstat(descriptor)
        flushed.append((status.st_ino, xf.load(path)["0"]))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    xf.save(path, [2])
    assert flushed == [(path.stat().st_ino, 1), (path.parent.stat().st_ino, 2)]


def test_a_folder_that_fails_to_flush_is_reported_unless_it_never_can(path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    code = errno.EINVAL
    xf.save(path, [2])
    code = errno.EIO
    with pytest.raises(OSError, match="was replaced, but a power loss"):
        xf.save(path, [3])
