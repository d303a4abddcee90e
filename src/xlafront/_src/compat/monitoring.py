"""`jax.monitoring`, through which libraries report to listeners. xlafront reports nothing."""

from collections.abc import Callable
from typing import Any

Listener = Callable[..., object]


class _Channel:
    """One kind of report, and those who listen to it."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []

    def register(self, callback: Listener) -> None:
        self.listeners.append(callback)

    def unregister(self, callback: Listener) -> None:
        if callback not in self.listeners:
            raise ValueError(f"{callback!r} is not registered as a listener of this kind.")
        self.listeners.remove(callback)

    def report(self, event: str, /, *values: float, **labels: str | int) -> None:
        for listener in tuple(self.listeners):
            listener(event, *values, **labels)


_events, _durations, _spans, _scalars = _Channel(), _Channel(), _Channel(), _Channel()


def record_event(event: str, **labels: str | int) -> None:
    _events.report(event, **labels)


def record_event_duration_secs(event: str, duration: float, **labels: str | int) -> None:
    _durations.report(event, duration, **labels)


def record_event_time_span(
    event: str, start_time: float, end_time: float, **labels: str | int
) -> None:
    _spans.report(event, start_time, end_time, **labels)


def record_scalar(event: str, value: float, **labels: str | int) -> None:
    _scalars.report(event, value, **labels)


def clear_event_listeners() -> None:
    for channel in (_events, _durations, _spans, _scalars):
        channel.listeners.clear()


NAMES: dict[str, Any] = {
    "clear_event_listeners": clear_event_listeners,
    "record_event": record_event,
    "record_event_duration_secs": record_event_duration_secs,
    "record_event_time_span": record_event_time_span,
    "record_scalar": record_scalar,
    "register_event_listener": _events.register,
    "register_event_duration_secs_listener": _durations.register,
    "register_event_time_span_listener": _spans.register,
    "register_scalar_listener": _scalars.register,
    "unregister_event_listener": _events.unregister,
    "unregister_event_duration_listener": _durations.unregister,
    "unregister_event_time_span_listener": _spans.unregister,
    "unregister_scalar_listener": _scalars.unregister,
}
