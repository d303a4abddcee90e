"""Print docs/api.md: every public name, with its signature and the start of its docstring."""

import importlib
import inspect
import pkgutil
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import xlafront

INTRODUCTION = """# API reference

`make api` writes this page from the docstrings. `help()` shows each in full. A name without a
description does what its namesake in JAX, NumPy or SciPy does, apart from the
[differences](differences.md)."""


def public_modules(package: ModuleType) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def public_names(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or [name for name in dir(module) if name[0] != "_"]
    values = {name: getattr(module, name) for name in sorted(names)}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


def summary(value: Any) -> str:
    """The first paragraph of a docstring that was written for this very object."""
    is_ours = str(getattr(value, "__module__", "")).startswith("xlafront")
    if not is_ours or not (inspect.isclass(value) or inspect.isroutine(value)):
        return ""
    text = inspect.cleandoc(value.__doc__ or "")
    is_generated = text.startswith(f"{value.__name__}(")
    return "" if is_generated else " ".join(text.partition("\n\n")[0].split())


def parameters(value: Any) -> str:
    """Without annotations, and with only such defaults as print the same everywhere."""
    if inspect.isclass(value):
        return ""

    class Elided:
        __repr__ = lambda self: "..."

    def plain(p: inspect.Parameter) -> inspect.Parameter:
        prints_well = p.default in (p.empty, None) or type(p.default) in (bool, int, float, str)
        return p.replace(annotation=p.empty, default=p.default if prints_well else Elided())

    return str(inspect.Signature(list(map(plain, inspect.signature(value).parameters.values()))))


def section(module: ModuleType) -> str:
    values = public_names(module)
    described = [
        f"- `{name}{parameters(value)}`: {summary(value)}"
        for name, value in values.items()
        if summary(value)
    ]
    rest = ", ".join(f"`{name}`" for name, value in values.items() if not summary(value))
    parts = [f"## {module.__name__}", "\n".join(described), textwrap.fill(rest, 100)]
    return "\n\n".join(filter(None, parts)) if values else ""


def reference() -> str:
    sections = map(section, public_modules(xlafront))
    return "\n\n".join(filter(None, [INTRODUCTION, *sections]))


if __name__ == "__main__":
    print(reference())
