"""Install the package outside the checkout, from a wheel and from a git URL, and use it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = """
import importlib.util, pathlib, sys
import xlafront as xf, xlafront.numpy as xnp
folder = pathlib.Path(xf.__file__).parent
assert folder.is_relative_to(sys.prefix) and (folder / "py.typed").exists(), folder
assert importlib.util.find_spec("jax") is None
gradient = xf.jit(xf.grad(lambda x: xnp.sum(x**3)))(xnp.arange(3.0))
assert gradient.tolist() == [0, 3, 12], gradient
"""


def main() -> None:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: object) -> None:
            subprocess.run(list(map(str, command)), cwd=folder, env=env, check=True)

        env["XLAFRONT_CACHE_DIR"] = ""
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", "wheels", ROOT)
        run(sys.executable, "-m", "venv", "venv")
        python = Path(folder, "venv/bin/python")
        for source in (*Path(folder, "wheels").glob("*.whl"), f"git+{ROOT.as_uri()}"):
            run(python, "-m", "pip", "install", "-q", source)
            run(python, "-c", PROGRAM)
            run(python, "-m", "pip", "uninstall", "-q", "-y", "xlafront")
            print("installed and ran:", source)


if __name__ == "__main__":
    main()
