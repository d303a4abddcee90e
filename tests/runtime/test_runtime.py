import os

import pytest
from support.checks import run_script

import xlafront as xf
from xlafront._src.base.caches import Cache
from xlafront._src.runtime.xla import check_version


@pytest.mark.parametrize("version", ["0.4.35", "0.10.1", "0.11.0", "0.13.0", "1.0.0"])
def test_an_unsupported_jaxlib_is_refused(version):
    with pytest.raises(ImportError, match=f"does not support jaxlib {version}.*pip install"):
        check_version(version)


def test_importing_is_light_and_starts_nothing():
    program = """
        import sys
        from jaxlib import xla_client
        xla_client.make_cpu_client = None
        import xlafront.numpy
        print([m for m in ("jax", "scipy", "opt_einsum", "jaxlib.mlir") if m in sys.modules])
    """
    assert run_script(program) == "[]\n"


def test_each_public_module_can_be_the_first_to_be_imported():
    program = """
        import importlib, os, pkgutil, xlafront
        for module in pkgutil.iter_modules(xlafront.__path__, "xlafront."):
            if module.name.startswith("xlafront._"):
                continue
            if not os.fork():
                importlib.import_module(module.name)
                os._exit(0)
            assert os.wait()[1] == 0, module.name
        print("all")
    """
    assert run_script(program) == "all\n"


def test_options_take_jax_names_with_or_without_the_prefix():
    try:
        xf.config.update("jax_enable_x64", True)
        assert xf.config.enable_x64 and xf.numpy.ones(1).dtype == "float64"
        with xf.enable_x64(False):
            assert not xf.config.jax_enable_x64
    finally:
        xf.config.update("enable_x64", False)
    with pytest.raises(AttributeError, match="Unknown option 'jax_enable_x65'"):
        xf.config.update("jax_enable_x65", True)
    with pytest.raises(ValueError, match="True or False"):
        xf.config.update("enable_x64", "maybe")


def test_options_come_from_the_environment():
    program = "import xlafront; print(xlafront.numpy.ones(1).dtype)"
    assert run_script(program, env={**os.environ, "JAX_ENABLE_X64": "true"}) == "float64\n"


def test_a_cache_forgets_its_oldest_entries():
    cache = Cache(8)
    for key in range(100):
        cache.put(key, -key)
    assert len(cache) <= 8 and (cache.get(0), cache.get(99)) == (None, -99)
