"""Counting and logging the traces and compilations of each function."""

import dataclasses
import logging
import time
from collections.abc import Sequence

from xlafront._src.base.config import reporting

logger = logging.getLogger("xlafront")


@dataclasses.dataclass
class Stats:
    """What a jitted function has cost so far.

    Attributes:
        traces, trace_seconds: the runs of its Python body, with the functions that it calls.
        lower_seconds: the time taken to rewrite its programs and write them as StableHLO.
        compilations, compile_seconds: XLA's work on it, and on its derivatives and batches.
        disk_loads, load_seconds: the executables that came from the disk cache instead.
    """

    traces: int = 0
    trace_seconds: float = 0.0
    lower_seconds: float = 0.0
    compilations: int = 0
    compile_seconds: float = 0.0
    disk_loads: int = 0
    load_seconds: float = 0.0


class CountedName(str):
    """A function's name. It follows the function through every pass, and so do its `stats`."""

    stats: Stats


_STEPS = {
    "trace": ("traces", "Traced %s in %.1f ms"),
    "lower": (None, "Lowered %s in %.1f ms"),
    "compile": ("compilations", "Compiled %s in %.1f ms"),
    "load": ("disk_loads", "Loaded %s from the disk cache in %.1f ms"),
}


def record(step: str, name: str, start: float, avals: Sequence[object]) -> None:
    """Note that a step, begun at `start` by `perf_counter`, is done for inputs of these types."""
    seconds, (counter, message) = time.perf_counter() - start, _STEPS[step]
    if isinstance(name, CountedName):
        fields = vars(name.stats)
        fields[f"{step}_seconds"] += seconds
        if counter:
            fields[counter] += 1
    if reporting("log_compiles"):
        more = [f"and {len(avals) - 6} more"] * (len(avals) > 6)
        logger.warning(
            message, f"{name}({', '.join([*map(str, avals[:6]), *more])})", seconds * 1e3
        )
