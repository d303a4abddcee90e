"""Compile cases with one frontend, and print a line of JSON for each."""

import functools
import hashlib
import importlib
import json
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxlib.version
from support import optable

from h100 import hlo, programs
from h100.sizes import sized

_COMPILER = jaxlib.version.__version__ + programs._H100


def cases(frontend: str) -> Iterator[tuple[str, str, Callable[[], programs.Case]]]:
    """The table, the name and the maker of each case."""

    def load(module: ModuleType) -> Any:
        if frontend == "jax":
            return importlib.import_module("differential.twins").on_jax(module)
        return module

    own = load(programs)

    def operation(op: optable.Op, fun: Callable[..., Any]) -> programs.Case:
        shapes, dtypes, is_mapped = sized(op)
        args = [own.spec(*shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        fun = own.xf.vmap(fun) if is_mapped else fun
        # The last argument puts a row on the GPU even if it has no operands.
        return programs.Case(lambda args, _: fun(*args), (args, own.spec()))

    for name, make in own.CASES.items():
        yield "programs", name, make
    for found in pkgutil.iter_modules(optable.__path__):
        family = importlib.import_module(f"{optable.__name__}.{found.name}")
        for op, twin in zip(family.OPS, load(family).OPS, strict=True):
            yield "operations", op.name, functools.partial(operation, op, twin.fun)


def figures(frontend: str, case: programs.Case, folder: Path) -> dict[str, Any]:
    """What XLA makes of a case. A program that `folder` has seen is not compiled again."""
    jit = importlib.import_module(frontend).jit
    lowered = jit(case.fun, donate_argnums=tuple(case.donated), keep_unused=True).lower(*case.args)
    text = lowered.as_text()
    path = folder / f"{hashlib.sha256((_COMPILER + text).encode()).hexdigest()[:24]}.hlo"
    if not path.with_suffix(".scratch").exists():
        compiled = lowered.compile()
        path.write_text(compiled.as_text(), "utf-8")
        path.with_suffix(".mlir").write_text(text, "utf-8")
        path.with_suffix(".scratch").write_text(str(compiled.memory_analysis().temp_size_in_bytes))
    work = hlo.count_work(path.read_text("utf-8"))
    return {
        "launches": work.kernels.total(),
        "traffic": work.traffic,
        "scratch": int(path.with_suffix(".scratch").read_text()),
        "kernels": work.kernels,
        "hlo": str(path),
    }


def main(frontend: str, folder: str, *words: str) -> None:
    for table, name, make in cases(frontend):
        if not words or table in words or any(word in name for word in words):
            try:
                found = figures(frontend, make(), Path(folder))
            except Exception as error:
                found = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
            print(json.dumps({"table": table, "name": name, **found}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
