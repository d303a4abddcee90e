"""A description of the installation, for bug reports."""

import os
import platform
import sys

import numpy as np

from xlafront._src.base.version import __version__
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import devices


def print_environment_info(return_string: bool = False) -> str | None:
    """Print the versions, devices and options that a bug report needs.

    With `return_string`, it returns that text and prints nothing.
    """
    found = devices()
    facts = {
        "xlafront": __version__,
        "jaxlib": xla.jaxlib_version,
        "numpy": np.__version__,
        "python": sys.version.replace("\n", " "),
        "devices": f"{len(found)} of kind {found[0].device_kind}",
        "platform": platform.platform(),
        **{
            k: v
            for k, v in sorted(os.environ.items())
            if k.startswith(("JAX_", "XLA_", "XLAFRONT_"))
        },
    }
    text = "\n".join(f"{name}: {value}" for name, value in facts.items())
    if return_string:
        return text
    print(text)
    return None
