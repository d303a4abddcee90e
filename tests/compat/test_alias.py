"""The alias changes its process for good, so each test has a process of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


def python(*arguments, cwd=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)


def check(program, cwd=None):
    done = python("-c", "import pytest, xlafront.compat\n" + textwrap.dedent(program), cwd=cwd)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def folder_with_jax(tmp_path):
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax" / "__init__.py").write_text("installed = True")
    (tmp_path / "jax" / "executor.py").touch()
    return tmp_path


def test_it_shadows_an_installed_jax_and_leaves_xlafront_as_it_was(folder_with_jax):
    program = """
        xlafront.compat.install()
        import jax, jax.numpy as jnp, jaxlib.version
        from jax.scipy.special import erf
        xlafront.compat.install()
        assert jax.jit is xlafront.jit and jnp.sin is xlafront.numpy.sin
        assert erf is xlafront.scipy.special.erf and jax.lax.linalg.qr is xlafront.lax.linalg.qr
        assert jax.__version__ == jaxlib.version.__version__
        assert not hasattr(jax, "installed") and not hasattr(jax, "executor")
        with pytest.raises(ModuleNotFoundError, match="jax.executor"):
            import jax.executor
        jax.jit = None
        assert xlafront.jit and not hasattr(xlafront, "interpreters") and jax.interpreters.ad
    """
    check(program, folder_with_jax)


def test_it_is_refused_once_jax_is_imported(folder_with_jax):
    program = """
        import jax
        with pytest.raises(RuntimeError, match="already imported"):
            xlafront.compat.install()
        import jax.executor
        assert jax.installed
    """
    check(program, folder_with_jax)


def test_what_imitates_the_internals_of_jax():
    paths = Path(__file__).parent.glob("under_alias*.py")
    done = python("-m", "xlafront", "-m", "pytest", "-q", "-p", "no:cacheprovider", *paths)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_command_runs_a_script_as_python_would(tmp_path):
    (tmp_path / "beside.py").write_text("import jax; slope = jax.grad(lambda x: x * x)")
    script = "import sys, beside; print(__name__, sys.argv[1:], beside.slope(3.0)); sys.exit(7)"
    (tmp_path / "script.py").write_text(script)
    done = python("-m", "xlafront", tmp_path / "script.py", "-h", "x")
    assert (done.returncode, done.stdout) == (7, "__main__ ['-h', 'x'] 6.0\n"), done.stderr


@pytest.mark.parametrize("arguments, message", [(["-m"], "usage:"), (["absent.py"], "no file")])
def test_the_command_explains_bad_arguments(arguments, message):
    done = python("-m", "xlafront", *arguments)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_a_program_that_calls_xlafront_jax_is_pointed_to_the_alias(folder_with_jax, monkeypatch):
    monkeypatch.setenv("XLAFRONT_TRACEBACK_FILTERING", "auto")
    program = """
        import xlafront as jax
        with pytest.warns(UserWarning, match="compat.install"):
            import jax as real
        with pytest.raises(AttributeError, match="compat.install"):
            jax.numpy.ones(2).sharding._is_concrete  # As JAX's `zeros_like` does.
        raise TypeError(f"{type(jax.numpy.ones(2))} is not a valid JAX type.")
    """
    done = python("-c", "import pytest\n" + textwrap.dedent(program), cwd=folder_with_jax)
    assert "not a valid JAX type.\nA library that imports jax gets the real JAX" in done.stderr
