"""XLA's profiler, and the user's scopes and lines on the events that it records."""

import contextlib
import functools
import gzip
import json
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from xlafront._src.base.generics import P, R
from xlafront._src.base.source import function_name
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.devices import client, default_backend

ProfileOptions: Any = xla.profiler().ProfileOptions
_TraceMe: Any = xla.profiler().TraceMe

_STRING = r'"((?:[^"\\]|\\.)*)"'
_INSTRUCTION = re.compile(rf"%(\S+) = .*metadata={{op_name={_STRING}(?: stack_frame_id=(\d+))?")
_FILE = re.compile(rf"^(\d+) {_STRING}$", re.MULTILINE)
_LOCATION = re.compile(r"^(\d+) {file_name_id=(\d+) \S+ line=(\d+)", re.MULTILINE)
_FRAME = re.compile(r"^(\d+) {file_location_id=(\d+)", re.MULTILINE)


class _Recording(NamedTuple):
    session: Any
    folder: Path
    for_perfetto: bool


_lock = threading.Lock()
_recordings: list[_Recording] = []  # At most one: XLA's profiler belongs to the process.


class TraceAnnotation(_TraceMe):
    """Context manager: a named span of Python time. Keywords become the event's details."""


class StepTraceAnnotation(TraceAnnotation):
    """A span that TensorBoard takes for one training step. Pass `step_num`."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        super().__init__(name, _r=1, **kwargs)  # XProf's mark for the root of a step.


def annotate_function(
    func: Callable[P, R], name: str | None = None, **details: Any
) -> Callable[P, R]:
    """Make each call of a function a named span in profiles.

    Args:
        func: the function.
        name: of the span; by default the function's.
        **details: shown with the span.

    Returns:
        `func`, wrapped in a `TraceAnnotation`.
    """
    label = name or getattr(func, "__qualname__", None) or function_name(func)

    @functools.wraps(func)
    def annotated(*args: Any, **kwargs: Any) -> Any:
        with TraceAnnotation(label, **details):
            return func(*args, **kwargs)

    return annotated


def start_trace(
    log_dir: str | os.PathLike[str],
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: Any = None,
) -> None:
    """Record a profile until `stop_trace`. Only one can be recorded at a time.

    Args:
        log_dir, create_perfetto_link, create_perfetto_trace, profiler_options: as for `trace`.
    """
    with _lock:
        if _recordings:
            raise RuntimeError("A profile is already being recorded. Call stop_trace() first.")
        folder = Path(log_dir).absolute()
        folder.mkdir(parents=True, exist_ok=True)  # Fail now, and not after the work.
        if (platform := default_backend()) != "cpu":
            xla_plugins.register_profiler(platform)
        session = xla.profiler().ProfilerSession(profiler_options or ProfileOptions())
        _recordings.append(
            _Recording(session, folder, create_perfetto_link or create_perfetto_trace)
        )


def stop_trace() -> None:
    """Stop recording, and write the profile."""
    with _lock:
        if not _recordings:
            raise RuntimeError("No profile is being recorded. Call start_trace(folder) first.")
        session, folder, for_perfetto = _recordings.pop()
        # XLA names a run by the second in which it ends, and would overwrite one with the next.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            session.stop_and_export(scratch)
            (written,) = Path(scratch).glob("plugins/profile/*")
            run = folder / written.relative_to(scratch)
            while any((run / file.name).exists() for file in written.iterdir()):
                run = run.with_name(run.name + "_")
            run.mkdir(parents=True, exist_ok=True)
            files = [file.replace(run / file.name) for file in list(written.iterdir())]
    for timeline in [file for file in files if file.name.endswith(".trace.json.gz")]:
        _label(timeline)
        if for_perfetto:
            copy = shutil.copy(timeline, run / "perfetto_trace.json.gz")
            print(f"Open {copy} at https://ui.perfetto.dev", file=sys.stderr)


@contextlib.contextmanager
def trace(
    log_dir: str | os.PathLike[str],
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: Any = None,
) -> Iterator[None]:
    """Profile what runs inside a `with` block. Wait for its results before leaving.

    Args:
        log_dir: gets `plugins/profile/<time>/`, with a `.xplane.pb` for TensorBoard and a
            `.trace.json.gz` for Perfetto.
        create_perfetto_link, create_perfetto_trace: copy the latter to `perfetto_trace.json.gz`,
            and print its path. No server is started.
        profiler_options: a `ProfileOptions`.

    Returns:
        A context manager.
    """
    start_trace(log_dir, create_perfetto_link, create_perfetto_trace, profiler_options)
    try:
        yield
    finally:
        stop_trace()


def _unescaped(text: str) -> str:
    return text.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _origins(hlo: str) -> Iterator[tuple[str, dict[str, str]]]:
    """For each instruction of an HLO module, its scope and its source line."""
    files = dict(_FILE.findall(hlo.partition("\nFunctionNames\n")[0]))
    lines = {key: f"{_unescaped(files[file])}:{n}" for key, file, n in _LOCATION.findall(hlo)}
    frames = {key: lines[location] for key, location in _FRAME.findall(hlo)}
    for name, scope, frame in _INSTRUCTION.findall(hlo):
        yield name, {"scope": _unescaped(scope), "source": frames.get(frame, "")}


def _label(timeline: Path) -> None:
    """XLA's events have only names like `fusion.3`. Add where each came from."""
    document = json.loads(gzip.decompress(timeline.read_bytes()).decode(errors="replace"))
    events = [event for event in document["traceEvents"] if "hlo_op" in event.get("args", ())]
    wanted = {event["args"].get("hlo_module") for event in events}
    known: dict[tuple[str, str], dict[str, str]] = {}
    for executable in client().live_executables() if events else ():
        for module in [module for module in executable.hlo_modules() if module.name in wanted]:
            for name, origin in _origins(module.to_string()):
                # Events name their module, but two may share a name. No label beats a wrong one.
                if known.setdefault((module.name, name), origin) != origin:
                    known[module.name, name] = {}
    for event in events:
        if origin := known.get((event["args"].get("hlo_module"), event["args"]["hlo_op"]), {}):
            event["args"].update(origin)
            if event["args"]["hlo_op"] in event["name"]:
                event["name"] = event["name"].replace(event["args"]["hlo_op"], origin["scope"])
            else:  # A GPU's events are named after kernels.
                event["args"]["kernel"], event["name"] = event["name"], origin["scope"]
    timeline.write_bytes(gzip.compress(json.dumps(document).encode()))
