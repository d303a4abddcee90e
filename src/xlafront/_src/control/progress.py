"""Progress bars for loops.

A loop with a bar has a `progress` equation in its body. That is an effect, so it stays in the
forward pass and out of replays, but it lowers to nothing. Instead the loop runs in stretches, and
between them tells the host how far it is; the host sizes each stretch to take a tenth of a second.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_while
from xlafront._src.backend.host import HostCall, emit_host_call
from xlafront._src.backend.runs import running
from xlafront._src.core.effects import HOST
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Primitive
from xlafront._src.values.types import INDEX

_SECONDS_PER_STRETCH = 0.1
_MOST_GROWTH = 8

progress_p: Primitive = Primitive(
    "progress",
    multiple_results=True,
    infer=lambda *, label: [],
    impl=lambda *, label: [],
    lower=lambda ctx, outs, *, label: [],
    guard=lambda mask, args, params: progress_p.bind(**params),
    effects=lambda *, label: frozenset([HOST]),
)


def _tqdm() -> Any:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress= needs tqdm: pip install 'xlafront[progress]'.") from error
    return tqdm


def label_of(progress: bool | str, name: str) -> str | None:
    """The label of the bar that a loop's `progress` argument asks for."""
    if not isinstance(progress, (bool, str)):
        raise TypeError(f"progress must be True, False or a label, got {progress!r:.60}.")
    if progress is False:
        return None
    _tqdm()
    return name if progress is True else progress


def mark_step(label: str | None) -> None:
    """Call it while tracing a loop's body."""
    if label is not None:
        progress_p.bind(label=label)


@contextlib.contextmanager
def python_bar(label: str | None, total: int | None) -> Iterator[Callable[[], Any]]:
    """For a loop that runs in Python: a function to call after each step."""
    if label is None:
        yield lambda: None
    else:
        with _tqdm()(desc=label, total=total) as bar:
            yield bar.update


class _Meter:
    """One bar, on the host."""

    def __init__(self, **options: Any) -> None:
        self.bar = _tqdm()(miniters=1, mininterval=_SECONDS_PER_STRETCH / 2, **options)
        self.time, self.close = time.perf_counter(), self.bar.close

    def reach(self, step: int) -> int:
        """Show that many steps as done. Returns the step at which to report again."""
        taken, now = step - self.bar.n, time.perf_counter()
        fitting = taken * _SECONDS_PER_STRETCH / max(now - self.time, 1e-9)
        self.bar.update(taken)
        self.time = now
        return min(step + max(1, int(min(fitting, taken * _MOST_GROWTH))), 2**31 - 1)


def _open(run_id: np.ndarray, **options: Any) -> list[np.ndarray]:
    meter, meters = _Meter(**options), running(int(run_id)).resources
    handle = next(i for i in range(2**31) if meters.setdefault(i, meter) is meter)
    return [np.array(handle, np.int32)]


def _report(run_id: np.ndarray, handle: np.ndarray, step: np.ndarray) -> list[np.ndarray]:
    meter = running(int(run_id)).resources[int(handle)]
    return [np.array(meter.reach(int(step)), np.int32)]


def _close(run_id: np.ndarray, handle: np.ndarray, step: np.ndarray) -> list[np.ndarray]:
    meter = running(int(run_id)).resources.pop(int(handle))
    meter.reach(int(step))
    meter.close()
    return []


class _Bar:
    """Emits a loop whose first state counts its steps. Without a `handle`, there is no bar."""

    def __init__(self, ctx: Emitter, effectful: bool) -> None:
        self.ctx, self.effectful = ctx, effectful
        self.handle: Any = None
        self.steps: Any = None

    def call(self, function: Any, results: int, *operands: Value) -> list[Value]:
        call = HostCall(function, [INDEX] * results, True)
        return emit_host_call(self.ctx, call, [self.ctx.run_id(), *operands])

    def loop(self, state: Sequence[Value], test: Any, step: Any) -> list[Value]:
        ctx = self.ctx

        def stretch(*start: Value) -> list[Value]:
            (end,) = self.call(_report, 1, self.handle, start[0])
            # After an error on several devices the host answers zero, and the loop must still end.
            going = lambda go, i, first, end: go & ((i < end) | (i == first))
            until_end = lambda *now: ctx.call(going, test(*now), now[0], start[0], end)
            return emit_while(ctx, start, until_end, step, True)

        final = emit_while(ctx, state, test, stretch if self.handle else step, self.effectful)
        self.steps = final[0]
        return final


@contextlib.contextmanager
def progress_bar(ctx: Emitter, body: Jaxpr, total: int | None = None) -> Iterator[_Bar]:
    """Lower a loop inside this, by `loop`. It has a bar if its body asks for one."""
    bar = _Bar(ctx, bool(body.effects))
    marks = [eqn for eqn in body.eqns if eqn.primitive is progress_p] if body.effects else []
    if marks:
        options = {"desc": marks[0].params["label"], "total": total, "leave": not ctx.loops}
        (bar.handle,) = bar.call(functools.partial(_open, **options), 1)
    yield bar
    if marks:
        bar.call(_close, 0, bar.handle, bar.steps if total is None else ctx.constant(total, INDEX))
