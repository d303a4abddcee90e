"""Each of JAX's options takes effect, or says that it does not."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import xlafront as xf
from xlafront._src.base import options
from xlafront._src.base.config import switched

PAGE = (Path(__file__).parents[2] / "docs" / "options.md").read_text()


def other_than(value):
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else "x"


def test_every_option_takes_its_own_value():
    before = xf.config.values
    for name, value in before.items():
        xf.config.update(name, value)
        assert getattr(xf.config, name) == value
    assert xf.config.values == before


def test_the_manual_has_each_option_in_its_section():
    sections = [set(re.findall(r"`(\w+)`", text)) for text in PAGE.split("\n## ")[1:]]
    names = {name.removeprefix("jax_") for name in xf.config.values}
    tables = [options.IDLE.keys(), options.UNHEEDED.keys(), options.FIXED.keys()]
    assert [found & names for found in sections] == [names.difference(*tables), *map(set, tables)]


def test_what_is_not_heeded_is_kept_or_warns_or_raises():
    for name, default in options.IDLE.items():
        with switched(name, other_than(default)):
            assert xf.config.read(name) == other_than(default)
    for name, default in options.UNHEEDED.items():
        with pytest.warns(UserWarning, match=f"{name}=.* no effect"):
            switched(name, other_than(default))
    for name, default in options.FIXED.items():
        with pytest.raises(ValueError, match=f"cannot honour {name}"):
            xf.config.update(name, other_than(default))
        assert xf.config.read(name) == default


def test_a_slip_gets_a_suggestion_and_a_bad_number_its_option():
    with pytest.raises(AttributeError, match="Did you mean debug_nans"):
        xf.config.update("jax_debug_nan", True)
    with pytest.raises(ValueError, match="compile_time_secs takes a number"):
        xf.config.update("jax_persistent_cache_min_compile_time_secs", "soon")


def test_the_environment_is_read_for_all_of_them():
    def run(**variables):
        code = "from xlafront import config as c; print(c.platforms, c.scan3, c.dump_ir_to)"
        env = {k: v for k, v in os.environ.items() if not k.endswith("_PLATFORMS")} | variables
        return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)

    done = run(JAX_PLATFORM_NAME="cpu", JAX_SCAN3="y", JAX_DUMP_IR_TO="a", XLAFRONT_DUMP_IR_TO="b")
    assert done.stdout == "cpu True b\n"
    assert "cannot honour cpu_flush_subnormals" in run(JAX_CPU_FLUSH_SUBNORMALS="0").stderr


def compiled(scale):
    xf.clear_caches()
    return xf.jit(lambda x: x * scale).lower(1.0).compile()


@pytest.mark.parametrize(
    "name, too_strict, lenient",
    [
        ("persistent_cache_min_compile_time_secs", 1000, 0),
        ("persistent_cache_min_entry_size_bytes", 1 << 30, -1),
        ("compilation_cache_max_size", 0, 1 << 30),
    ],
)
def test_limits_on_what_the_disk_cache_keeps(name, too_strict, lenient, tmp_path, monkeypatch):
    monkeypatch.setenv("XLAFRONT_CACHE_DIR", str(tmp_path))
    for count, value in enumerate([too_strict, lenient]):
        with switched("enable_compilation_cache", True), switched(name, value):
            compiled(3)
        assert len(list(tmp_path.glob("*/*"))) == count


def test_efforts_reach_the_compiler(monkeypatch):
    from xlafront._src.backend import compile

    seen, original = [], compile.compile_options
    monkeypatch.setattr(compile, "compile_options", lambda *a: seen.append(a[1]) or original(*a))
    with switched("optimization_level", "O1"), switched("disable_most_optimizations", True):
        assert compiled(5)(2.0) == 10
    assert {("optimization_level", "O1"), ("xla_backend_optimization_level", 0)} <= set(seen[0])


def test_programs_are_dumped(tmp_path):
    with switched("dump_ir_to", tmp_path / "new"):
        compiled(7)
    (file,) = (tmp_path / "new").iterdir()
    assert "stablehlo.multiply" in file.read_text()


def test_no_tracing_allows_only_known_signatures():
    double = xf.jit(lambda x: 2 * x)
    double(1.0)
    with xf.no_tracing():
        assert double(2.0) == 4 and xf.numpy.linspace(0, 1, 11)[-1] == 1
        with pytest.raises(RuntimeError, match="no_tracing"):
            double(1)
