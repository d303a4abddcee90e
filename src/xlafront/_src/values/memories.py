"""The memories in which a device can keep an array."""

import enum

DEVICE, PINNED_HOST = "device", "pinned_host"
_KINDS = DEVICE, PINNED_HOST, "unpinned_host"


class Space(enum.Enum):
    """A memory, whatever the devices. `device_put(x, Space.Host)` keeps the layout of `x`."""

    Device = enum.auto()
    Host = enum.auto()
    Any = enum.auto()


def as_memory_kind(kind: str | None) -> str:
    if kind is not None and kind not in _KINDS:
        raise ValueError(f"A memory kind is one of {', '.join(_KINDS)}; got {kind!r}.")
    return kind or DEVICE
