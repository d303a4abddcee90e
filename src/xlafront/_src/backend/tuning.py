"""The options of XLA's CPU compiler that suit a program. docs/compilation.md has the reasons."""

import os
from typing import Any

from xlafront._src.backend.lower import Program
from xlafront._src.base.config import local


def tuned_options(program: Program) -> dict[str, Any]:
    """Those that the user has set in `XLA_FLAGS` are left alone."""
    if program.devices[0].platform != "cpu" or not local.settings.rewrites:
        return {}
    options: dict[str, Any] = {}
    flags = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if name not in flags}
