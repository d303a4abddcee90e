"""How an array is laid out over devices."""

import functools
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.base import xla
from xlafront._src.values.devices import home_device
from xlafront._src.values.types import ShapedArray


class Sharding:
    """A layout of arrays over devices. Subclasses are immutable and hashable."""

    _devices: tuple[Any, ...]

    @property
    def device_set(self) -> set[Any]:
        return set(self._devices)

    @property
    def num_devices(self) -> int:
        return len(self._devices)

    def _runtime(self, ndim: int) -> Any:
        """jaxlib's form of this sharding."""
        raise NotImplementedError

    def _upload(self, value: np.ndarray, copy: bool) -> xla.Buffer:
        raise NotImplementedError

    def _download(self, buffer: xla.Buffer, aval: ShapedArray) -> np.ndarray:
        raise NotImplementedError


class SingleDeviceSharding(Sharding):
    """The whole array on one device."""

    def __init__(self, device: Any) -> None:
        self._devices = (device,)
        self._replicated = xla.runtime_sharding(self._devices)

    def _runtime(self, ndim: int) -> Any:
        return self._replicated

    def _upload(self, value: np.ndarray, copy: bool) -> xla.Buffer:
        kind = xla.BufferType(value.shape, value.dtype)
        return xla.put(kind, self._replicated, [value], [self._devices[0]], copy)

    def _download(self, buffer: xla.Buffer, aval: ShapedArray) -> np.ndarray:
        return xla.fetch(buffer)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SingleDeviceSharding) and self._devices == other._devices

    def __hash__(self) -> int:
        return hash(self._devices)

    def __repr__(self) -> str:
        return f"SingleDeviceSharding(device={self._devices[0]!r})"


@functools.cache
def home_sharding() -> SingleDeviceSharding:
    return SingleDeviceSharding(home_device())


class Placed(NamedTuple):
    """A type and where its array lives. A committed array pins computations to its devices."""

    aval: ShapedArray
    sharding: Sharding
    committed: bool


# All that dispatch needs to know about an operand. A bare type is the common case: uncommitted,
# on the home device.
Form = ShapedArray | Placed


def form_of(aval: ShapedArray, sharding: Sharding, committed: bool) -> Form:
    if not committed and sharding == home_sharding():
        return aval
    return Placed(aval, sharding, committed)


def sharding_of(form: Form) -> Sharding:
    return form.sharding if isinstance(form, Placed) else home_sharding()
