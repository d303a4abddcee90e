"""The alias's rules and xlafront's options, held against the installed JAX."""

import importlib
import json
import subprocess
import sys

import jax

import xlafront as xf

# For each private path, the public one that has the same object under the alias, if any.
RESOLVE = """
import importlib, json, sys
from xlafront._src.compat import alias, internals, names, paths
alias.install()
found = {}
for module, name in json.load(sys.stdin):
    if name in vars(importlib.import_module(module)):
        continue
    if (ours := getattr(sys.modules[module], name, None)) is not None:
        for home, public in paths.other_paths(module, name):
            if getattr(sys.modules.get(home), public, None) is ours:
                found[f"{module}.{name}"] = home, public
                break
json.dump(found, sys.stdout)
"""


def is_from(module, x):
    """Whether a private module defines `x`, which may go by a public module's name."""
    home = str(getattr(x, "__module__", ""))
    return home == module or (home.partition(".")[0] == "jax" and "._src" not in home)


def test_every_option_of_jax_takes_its_default():
    for name, default in jax.config.values.items():
        before = xf.config.read(name)
        xf.config.update(name, default)
        xf.config.update(name, before)
    assert jax.config.values.keys() <= xf.config.values.keys()


def test_the_rule_for_private_paths_finds_what_jax_has_there():
    for public in [
        "scipy.stats",
        "scipy.signal",
        "extend",
        "flatten_util",
        "experimental.checkify",
    ]:
        importlib.import_module(f"jax.{public}")
    defined = {
        (name, key): x
        for name, module in list(sys.modules.items())
        for key, x in vars(module).items()
        if name.startswith("jax._src.")
        and callable(x)
        and not key.startswith("_")
        and is_from(name, x)
    }
    command = [sys.executable, "-c", RESOLVE]
    done = subprocess.run(command, input=json.dumps([*defined]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found, wrong = json.loads(done.stdout), []
    for path, (home, name) in found.items():
        theirs = getattr(sys.modules.get(home), "__dict__", {}).get(name)
        if theirs is not None and theirs is not defined[tuple(path.rsplit(".", 1))]:
            wrong.append(f"{path} is not {home}.{name}")
    assert len(found) > 500 and not wrong, "\n".join(wrong)
