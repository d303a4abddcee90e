"""Check the package as its users' files see it, with pyright and with `mypy --strict`.

The files are the examples, the tour, `tests/static_types/programs`, and one that reveals the type
of every public function. Each must pass, and only those listed here may return `Any`.
"""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from api_reference import public_modules, public_names

import xlafront

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "build" / "types"

# These are written against `jax`, under the alias, so checkers would see the types of JAX.
FOR_OTHER_LIBRARIES = "equinox_training.py", "jax_md_melting.py", "keras_digits.py"
_TREES = [
    "broadcast",
    "map",
    "map_with_path",
    "reduce",
    "reduce_associative",
    "transpose",
    "unflatten",
]
RETURNING_ANY = {
    # A pytree whose leaves have changed type, or that a user's function made.
    *(f"{prefix}{name}" for prefix in ("tree.", "tree_util.tree_") for name in _TREES),
    *("device_get", "eval_shape", "custom_derivatives.zero_from_primal", "load", "numpy.load"),
    *("pure_callback", "experimental.io_callback", "lax.platform_dependent"),
    *("lax.custom_linear_solve", "lax.custom_root"),
    "experimental.multihost_utils.broadcast_one_to_all",
    "experimental.multihost_utils.global_array_to_host_local_array",
    "experimental.multihost_utils.host_local_array_to_global_array",
    "experimental.multihost_utils.process_allgather",
    *("export.symbolic_args_specs", "experimental.pallas.empty_like"),
    *("custom_derivatives.custom_vjp_primal_tree_values", "experimental.ode.odeint", "lax.nd_loop"),
    # Dense or one of the sparse formats, by the operands or by a format's name.
    *(f"experimental.sparse.{x}" for x in ("bcoo_dot_general", "bcsr_dot_general", "empty", "eye")),
    # An integer or an array, by the kind of grid.
    "experimental.pallas.num_programs",
    # Each is also a decorator or a context manager.
    *("smap", "sharding.explicit_axes", "experimental.xla_metadata.set_xla_metadata"),
    *(f"experimental.xla_metadata.xla_metadata_call{suffix}" for suffix in ("", "2")),
    # No array: a decorator or None, a dataclass's field, or an object from ml_dtypes.
    *("debug.breakpoint", "debug.callback", "debug.log", "debug.print", "sharding.auto_axes"),
    *("tree.static", "numpy.finfo", "numpy.iinfo"),
}
MYPY_SETTINGS = f"""[mypy]
strict = True
mypy_path = {ROOT / "src"}
cache_dir = {ROOT / ".mypy_cache" / "users"}

# As with an installed package, only its interface counts.
[mypy-xlafront.*]
follow_imports = silent
"""
PYRIGHT_SETTINGS = {
    "extraPaths": [str(ROOT / "src")],
    "reportUnnecessaryTypeIgnoreComment": "error",
}


REVEALED = re.compile('(?:Revealed type|Type of ".*?") is "(.*)"', re.S)
FIRST_REVEAL = 2  # The line in revealed.py.


class Finding(NamedTuple):
    checker: str
    file: str
    line: int
    message: str


def public_functions() -> Iterator[str]:
    for module in public_modules(xlafront):
        for name, value in public_names(module).items():
            is_ours = str(getattr(value, "__module__", "")).startswith("xlafront")
            if is_ours and callable(value) and not inspect.isclass(value):
                yield f"{module.__name__}.{name}"


def write_files(functions: list[str]) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    for source in ("examples", "tests/static_types/programs"):
        shutil.copytree(ROOT / source, FOLDER, dirs_exist_ok=True)
    for name in FOR_OTHER_LIBRARIES:
        (FOLDER / name).unlink()
    tour = (ROOT / "docs" / "tour.md").read_text(encoding="utf-8")
    imports = f"import {', '.join(module.__name__ for module in public_modules(xlafront))}\n"
    files = {
        "tour.py": "".join(re.findall(r"^```python\n(.*?)^```", tour, re.M | re.S)),
        "revealed.py": "".join([imports, *(f"reveal_type({name})\n" for name in functions)]),
        "mypy.ini": MYPY_SETTINGS,
        "pyrightconfig.json": json.dumps(PYRIGHT_SETTINGS),
    }
    for name, text in files.items():
        (FOLDER / name).write_text(text, encoding="utf-8")


def run(*command: str) -> str:
    # mypy finds the source through its settings, and must not meet it twice.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=FOLDER, env=env, stdout=subprocess.PIPE, text=True
    )
    if done.returncode not in (0, 1):  # 1 says that it found errors.
        raise SystemExit(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


def mypy() -> Iterator[Finding]:
    for line in filter(None, run("mypy", "--output=json", ".").splitlines()):
        found = json.loads(line)
        yield Finding("mypy", found["file"], found["line"], found["message"])


def pyright() -> Iterator[Finding]:
    report = json.loads(run("pyright", "--outputjson", "--pythonpath", sys.executable))
    for found in report["generalDiagnostics"]:
        line = found["range"]["start"]["line"] + 1
        yield Finding("pyright", Path(found["file"]).name, line, found["message"])


def returns_any(revealed: str) -> bool:
    """Whether a type, as either checker prints it, is `Any` or a function that always returns it.

    One overload of several may: it serves calls whose flags are not constants.
    """
    revealed = re.sub(r"^Overload\((.*)\)$", r"\1", revealed)
    while (shorter := re.sub(r"\([^()]*\)", "", revealed)) != revealed:
        revealed = shorter  # Parameters may be functions, with results of their own.
    results = re.findall(r"-> (\w+)", revealed)
    return set(results or [revealed]) <= {"Any", "Unknown"}


def main() -> None:
    functions = list(public_functions())
    write_files(functions)
    problems = []
    for check in (mypy, pyright):
        revealed = {}
        for found in check():
            if found.file == "revealed.py" and (shown := REVEALED.match(found.message)):
                revealed[functions[found.line - FIRST_REVEAL]] = shown[1]
            else:
                problems.append(f"{found.checker}: {found.file}:{found.line}: {found.message}")
        if unseen := set(functions) - set(revealed):
            problems.append(f"{check.__name__} revealed no type for {sorted(unseen)}")
        untyped = {name for name in revealed if returns_any(revealed[name])}
        for name in sorted(untyped ^ {f"xlafront.{name}" for name in RETURNING_ANY}):
            fault = "returns Any" if name in untyped else "is listed as returning Any, but does not"
            problems.append(f"{check.__name__}: {name} {fault}")
    if problems:
        raise SystemExit("\n".join([*problems, f"The files are in {FOLDER}."]))
    print(f"mypy and pyright accept the users' files, and the types of {len(functions)} functions.")


if __name__ == "__main__":
    main()
