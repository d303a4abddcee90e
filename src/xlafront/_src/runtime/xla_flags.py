"""The flags that XLA took from the environment. It reads them once, as a client starts."""

import contextlib
import functools
import os
from pathlib import Path

from xlafront._src.runtime import xla


@functools.cache
def xla_flags(platform: str) -> str:
    """`XLA_FLAGS` as it was at the first call, which must come as the platform's client starts.

    Each plugin has its own copy of XLA, which reads the variable for itself. A value that does not
    start with a dash names a file of flags.
    """
    text = os.environ.get("XLA_FLAGS", "")
    if text.strip() and not text.lstrip().startswith("-"):
        with contextlib.suppress(OSError):  # XLA reports that itself.
            return Path(text).read_text(encoding="utf-8", errors="replace")
    return text


@functools.cache
def libtpu_flags() -> str:
    """`LIBTPU_INIT_ARGS` as it was at the first call, which must come as libtpu is loaded."""
    return os.environ.get("LIBTPU_INIT_ARGS", "")


@functools.cache
def parsed_flags() -> bytes:
    """XLA's own record of its flags. It is right even if another library started XLA first."""
    return xla.xla_client.CompileOptions().SerializeAsString()
