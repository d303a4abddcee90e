"""`python -m xlafront script.py`: run a program that was written for JAX."""

import os as _os
import runpy as _runpy
import sys as _sys

from xlafront.compat import install as _install

_USAGE = """\
usage: python -m xlafront (script.py | -m module) [argument ...]

Runs the script or module with `import jax` resolving to xlafront."""


def _main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return
    is_module = arguments[:1] == ["-m"]
    _sys.argv = arguments[is_module:]
    if not _sys.argv or _sys.argv[0].startswith("-"):
        _sys.exit(_USAGE)
    target = _sys.argv[0]
    if not is_module and not _os.path.exists(target):
        _sys.exit(f"xlafront: there is no file {target!r}. To run a module, put -m before it.")
    _install()
    if is_module:
        _runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    if not _sys.flags.safe_path:  # As Python does, import from beside the script.
        _sys.path[0] = _os.path.dirname(_os.path.realpath(target))
    _runpy.run_path(target, run_name="__main__")


if __name__ == "__main__":
    _main(_sys.argv[1:])
