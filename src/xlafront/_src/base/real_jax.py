"""Pointing to the alias when a library runs on the real JAX and its caller on xlafront."""

import sys
from typing import Any

from xlafront._src.base.source import warn

ADVICE = (
    "A library that imports jax gets the real JAX, which cannot use xlafront's arrays. To run it "
    "on xlafront, call xlafront.compat.install() before importing it, or start the program with: "
    "python -m xlafront script.py"
)


def is_loaded() -> bool:
    spec = getattr(sys.modules.get("jax"), "__spec__", None)
    return spec is not None and spec.origin != "xlafront"


class _ImportWatch:
    """A finder that finds nothing. It warns a program whose own `jax` or `jnp` is xlafront."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "jax":
            names = getattr(sys.modules.get("__main__"), "__dict__", {})
            bound = (getattr(names.get(short), "__name__", None) for short in ("jax", "jnp"))
            if any(module in ("xlafront", "xlafront.numpy") for module in bound):
                warn(f"`import xlafront as jax` does not reach other modules. {ADVICE}")


def watch_imports() -> None:
    sys.meta_path.insert(0, _ImportWatch())
