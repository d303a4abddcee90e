"""Print the path of a Python that gets the newest jaxlib: 3.12 or later, on PATH or from pyenv."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def is_recent(python: str) -> bool:
    check = "import sys, ensurepip; sys.exit(sys.version_info < (3, 12))"
    return subprocess.run([python, "-c", check], capture_output=True).returncode == 0


def main() -> None:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    on_path = [shutil.which(f"python3.{minor}") for minor in (12, 13, 14)]
    installed = sorted(map(str, pyenv.glob("versions/3.1[2-9]*/bin/python")))
    found = next(filter(is_recent, filter(None, [sys.executable, *on_path, *installed])), None)
    if found is None:
        sys.exit("No Python 3.12 or later was found. Name one: make NEWEST_PYTHON=/path/to/python")
    print(found)


if __name__ == "__main__":
    main()
