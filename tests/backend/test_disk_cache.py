"""The persistent cache of executables."""

import os
import stat

import numpy as np
import pytest
from support.checks import run_script

import xlafront as xf
from xlafront._src.backend import disk_cache
from xlafront._src.base.config import override
from xlafront._src.runtime import xla

X = np.float32([1, 2, 3])


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of entries, which does not exist yet."""
    monkeypatch.setenv("XLAFRONT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "executables-v1"


@pytest.fixture
def compiles(monkeypatch):
    """Runs a function as a new process would, and says whether XLA had to compile it."""
    parsed = []
    parse = xla.parse_module
    monkeypatch.setattr(xla, "parse_module", lambda text: parsed.append(text) or parse(text))

    def run(factor=2.0, **options):
        xf.clear_caches()
        parsed.clear()
        assert xf.jit(lambda x: x * factor, **options)(X).tolist() == (X * factor).tolist()
        return bool(parsed)

    return run


def test_a_program_is_compiled_once_for_its_text_and_options(cache, compiles, monkeypatch):
    assert [compiles(), compiles(), compiles(3.0)] == [True, False, True]
    assert compiles(compiler_options={"xla_backend_optimization_level": 0})
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")  # Too late for XLA.
    assert not compiles()
    monkeypatch.setattr(xla, "jaxlib_version", "0.0.1")
    assert compiles()
    monkeypatch.setattr(disk_cache, "_processor", lambda: ("another",))
    assert [compiles(), compiles()] == [True, False]


FAST_MATH = "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false"


@pytest.mark.parametrize("in_a_file", [False, True])
def test_the_key_has_the_flags_that_xla_read(cache, tmp_path, monkeypatch, in_a_file):
    script = """
        import os, numpy as np, xlafront as xf
        xf.devices()
        os.environ.pop("XLA_FLAGS")
        print(xf.jit(lambda x: x != x)(np.float32([np.nan, 1]))[0])
    """
    for flags, want in [(FAST_MATH, "False"), ("--xla_cpu_enable_fast_math=false", "True")]:
        (tmp_path / "flags").write_text(flags)
        monkeypatch.setenv("XLA_FLAGS", str(tmp_path / "flags") if in_a_file else flags)
        assert run_script(script).strip() == want


def test_damaged_entries_are_misses_and_are_replaced(cache, compiles):
    compiles(3.0)
    (other,) = cache.iterdir()
    compiles()
    (entry,) = set(cache.iterdir()) - {other}
    good = entry.read_bytes()
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    for damaged in [b"", good[:-1], flipped, other.read_bytes()]:
        entry.write_bytes(damaged)
        assert [compiles(), compiles()] == [True, False]
    disk_cache.write(cache, entry.name, b"checksummed, but no executable")
    assert [compiles(), compiles()] == [True, False]


def test_the_cache_is_private(cache, compiles):
    compiles()
    (entry,) = cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)] == [0o700, 0o600]
    for path in entry, cache:
        path.chmod(0o777)
        assert compiles()


def test_a_folder_that_cannot_be_made_is_a_miss(cache, compiles):
    cache.parent.write_text("a file is in the way")
    assert [compiles(), compiles()] == [True, True]


def test_a_failed_write_leaves_nothing(cache, monkeypatch):
    def disk_full(*paths):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", disk_full)
    disk_cache.write(disk_cache.folder(), "key", b"payload")
    assert not list(cache.iterdir())


def test_what_was_used_longest_ago_is_evicted(cache, monkeypatch):
    monkeypatch.setenv("XLAFRONT_CACHE_MAX_BYTES", "5000")
    folder = disk_cache.folder()
    for age, key in enumerate("abcd"):
        disk_cache.write(folder, key, bytes(1000))
        os.utime(folder / key, (age, age))
    assert disk_cache.read(folder, "a") == bytes(1000)
    disk_cache.write(folder, "e", bytes(1000))
    disk_cache.write(folder, "huge", bytes(6000))
    assert sorted(path.name for path in cache.iterdir()) == ["a", "c", "d", "e"]


def test_where_the_cache_lives(tmp_path, monkeypatch):
    assert disk_cache.folder() is None  # The tests' own setting: an empty XLAFRONT_CACHE_DIR.
    monkeypatch.delenv("XLAFRONT_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with override(compilation_cache_dir=None):
        assert disk_cache.folder().parent == tmp_path / "xlafront"
    with override(compilation_cache_dir=str(tmp_path / "chosen")):
        assert disk_cache.folder().parent == tmp_path / "chosen"
    with override(enable_compilation_cache=False):
        assert disk_cache.folder() is None


def test_analyses_work_on_a_stored_executable(cache):
    def analyses():
        xf.clear_caches()
        compiled = xf.jit(lambda x: x * 2).lower(X).compile()
        memory = compiled.memory_analysis().output_size_in_bytes
        return compiled.cost_analysis()["flops"], memory, "multiply" in compiled.as_text()

    assert analyses() == analyses() == (3, 12, True)


def test_a_new_process_loads_callbacks_lapack_and_several_devices(cache):
    script = """
        import os
        os.dup2(1, 2)  # XLA must log nothing.
        import numpy as np
        import xlafront as xf
        from xlafront._src.runtime import xla
        from xlafront.sharding import Mesh, NamedSharding, PartitionSpec

        xf.config.update("num_cpu_devices", 2)
        if WARM:
            xla.parse_module = None

        @xf.jit
        def f(x):
            xf.debug.callback(lambda x: print(WARM, x[0, 0]), x)
            return xf.numpy.linalg.eigvalsh(x)

        values = f(np.diag(np.float32([4, 9]))).tolist()
        xf.effects_barrier()
        rows = NamedSharding(Mesh(np.array(xf.devices()), ("i",)), PartitionSpec("i"))
        y = xf.jit(lambda x: x + x.sum())(xf.device_put(np.arange(4), rows))
        print(values, y.tolist(), y.sharding == rows)
    """
    for warm in "False", "True":
        printed = run_script(script.replace("WARM", warm))
        assert printed == f"{warm} 4.0\n[4.0, 9.0] [6, 7, 8, 9] True\n"
