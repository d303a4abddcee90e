"""XLA's profiler."""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from xlafront._src.base.generics import P, R
from xlafront._src.base.source import function_name
from xlafront._src.debug.profile_labels import label_events
from xlafront._src.runtime import xla, xla_plugins
from xlafront._src.runtime.devices import default_backend

ProfileOptions: Any = xla.profiler().ProfileOptions
if TYPE_CHECKING:
    from xlafront._src.runtime.xla_classes import ProfileData as ProfileData
else:
    ProfileData = xla.profile_classes().ProfileData
ProfileEvent: Any = xla.profile_classes().ProfileEvent
ProfileLine: Any = xla.profile_classes().ProfileLine
ProfilePlane: Any = xla.profile_classes().ProfilePlane
_TraceMe: Any = xla.profiler().TraceMe

Folder = str | os.PathLike[str]

_NOT_RUNNING = "No profile is being recorded. Call start_trace(folder) first."
_lock = threading.Lock()
_running: list["ProfileSession"] = []  # At most one: XLA's profiler belongs to the process.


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


class ProfileSession:
    """A recording, from `start` to `stop` or for a `with` block. Only one can run at a time.

    Args:
        log_dir, create_perfetto_link, create_perfetto_trace, profiler_options: as for `trace`.

    Attributes:
        profile_data: once it has stopped, a `ProfileData`, whose `planes` have `lines` of `events`.
    """

    def __init__(
        self,
        log_dir: Folder | None = None,
        create_perfetto_link: bool = False,
        create_perfetto_trace: bool = False,
        profiler_options: Any = None,
    ) -> None:
        self._for_perfetto = create_perfetto_link or create_perfetto_trace
        if self._for_perfetto and log_dir is None:
            raise ValueError("A trace for Perfetto is a file, so it needs a log_dir.")
        self._folder = None if log_dir is None else Path(log_dir).absolute()
        self._options = profiler_options or ProfileOptions()
        self._recorder: Any = None
        self._recorded = b""
        self.profile_data: Any = None

    @property
    def is_running(self) -> bool:
        return self in _running

    def start(self) -> Self:
        with _lock:
            if _running:
                raise RuntimeError("A profile is already being recorded. Call stop_trace() first.")
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)  # Fail now, and not after the work.
            if (platform := default_backend()) != "cpu":
                xla_plugins.register_profiler(platform)
            self._recorder, self.profile_data = xla.profiler().ProfilerSession(self._options), None
            _running.append(self)
        return self

    def stop(self) -> ProfileData:
        """Return the `profile_data`, and write it if there is a `log_dir`."""
        with _lock:
            if not self.is_running:
                raise RuntimeError(_NOT_RUNNING)
            _running.clear()
            self._recorded = self._recorder.stop()
        self.profile_data = ProfileData.from_serialized_xspace(self._recorded)
        if self._folder:
            self.export_profile_data(self._folder, self._for_perfetto)
        return self.profile_data

    def export_profile_data(
        self,
        log_dir: Folder,
        create_perfetto_link: bool = False,
        create_perfetto_trace: bool = False,
        session_id: str | None = None,
    ) -> None:
        """As `profiler.export_profile_data` of this session."""
        if self.profile_data is None:
            raise RuntimeError("A profile can be written only after it was started and stopped.")
        export = functools.partial(self._recorder.export, self._recorded)
        for_perfetto = create_perfetto_link or create_perfetto_trace
        _write(export, Path(log_dir), session_id or self._options.session_id, for_perfetto)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        if self.is_running:
            self.stop()


def _write(
    export: Callable[[str], None], folder: Path, name: str | None, for_perfetto: bool
) -> None:
    """XLA names a run by the second in which it ends, and would overwrite one with the next."""
    folder.mkdir(parents=True, exist_ok=True)
    with _lock, tempfile.TemporaryDirectory(dir=folder) as scratch:
        export(scratch)
        (written,) = Path(scratch).glob("plugins/profile/*")
        run = folder / written.parent.relative_to(scratch) / (name or written.name)
        while any((run / file.name).exists() for file in written.iterdir()):
            run = run.with_name(run.name + "_")
        run.mkdir(parents=True, exist_ok=True)
        files = [file.replace(run / file.name) for file in list(written.iterdir())]
    for timeline in [file for file in files if file.name.endswith(".trace.json.gz")]:
        label_events(timeline)
        if for_perfetto:
            copy = shutil.copy(timeline, run / "perfetto_trace.json.gz")
            print(f"Open {copy} at https://ui.perfetto.dev", file=sys.stderr)


def export_profile_data(
    profile_data: Any,
    log_dir: Folder,
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    session_id: str | None = None,
) -> None:
    """Write a profile that is in memory.

    Args:
        profile_data: a `ProfileSession` that has stopped; with jaxlib 0.12.2, also a `ProfileData`.
        log_dir, create_perfetto_link, create_perfetto_trace: as for `trace`.
        session_id: the name of the run's folder, in place of the time.
    """
    for_perfetto = create_perfetto_link or create_perfetto_trace
    if isinstance(profile_data, ProfileSession):
        profile_data.export_profile_data(log_dir, for_perfetto, session_id=session_id)
    elif isinstance(profile_data, ProfileData):
        _write(xla.profile_exporter(profile_data), Path(log_dir), session_id, for_perfetto)
    else:
        raise TypeError(f"Expected a ProfileSession or a ProfileData, got {profile_data!r:.60}.")


def start_trace(
    log_dir: Folder | None = None,
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: Any = None,
) -> None:
    """Record a profile until `stop_trace`. Only one can be recorded at a time.

    Args:
        log_dir, create_perfetto_link, create_perfetto_trace, profiler_options: as for `trace`.
    """
    ProfileSession(log_dir, create_perfetto_link, create_perfetto_trace, profiler_options).start()


def stop_trace() -> ProfileData:
    """Stop recording, write the profile if it has a folder, and return its `ProfileData`."""
    for session in list(_running):
        return session.stop()
    raise RuntimeError(_NOT_RUNNING)


@contextlib.contextmanager
def trace(
    log_dir: Folder | None = None,
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: Any = None,
) -> Iterator[ProfileSession]:
    """Profile what runs inside a `with` block. Wait for its results before leaving.

    Args:
        log_dir: gets `plugins/profile/<time>/`, with a `.xplane.pb` for TensorBoard and a
            `.trace.json.gz` for Perfetto. Without it, the profile stays in memory.
        create_perfetto_link, create_perfetto_trace: copy the latter to `perfetto_trace.json.gz`,
            and print its path. No server is started.
        profiler_options: a `ProfileOptions`.

    Returns:
        A context manager, which gives the `ProfileSession`.
    """
    with ProfileSession(
        log_dir, create_perfetto_link, create_perfetto_trace, profiler_options
    ) as session:
        yield session
