"""`Array`, and the concrete arrays that live on the host, on devices, or both."""

import collections
import dataclasses
import operator
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from xlafront._src.base.config import ever_used, local
from xlafront._src.base.tracebacks import with_line
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import refuse_waiting
from xlafront._src.runtime.transfer_guards import TO_HOST, guard_transfer
from xlafront._src.values import dtypes
from xlafront._src.values.forms import (
    Form,
    Placed,
    aval_of,
    form_of,
    layout_of,
    placed_type,
    sharding_of,
)
from xlafront._src.values.layouts import Format, Layout, default_layout
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.sharding import Sharding, SingleDeviceSharding, Slices, home_sharding
from xlafront._src.values.types import Shape, ShapedArray
from xlafront._src.values.views import sealed

if TYPE_CHECKING:
    from xlafront._src.values.array_members import ArrayMembers
else:
    ArrayMembers = object

# Up to this many elements, NumPy is done before XLA has been called, let alone has compiled.
SMALL = 1 << 14


class Array(ArrayMembers):
    """An immutable n-dimensional array, concrete or traced.

    The `numpy` layer attaches the operators and the NumPy-style methods. `array_members.pyi`
    declares them for checkers.
    """

    __slots__ = ("__weakref__", "aval")
    __array_priority__ = 100  # So that `ndarray + Array` is ours.
    __hash__: Any = None
    aval: ShapedArray

    @property
    def shape(self) -> Shape:
        return self.aval.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self.aval.dtype

    @property
    def ndim(self) -> int:
        return self.aval.ndim

    @property
    def size(self) -> int:
        return self.aval.size

    @property
    def weak_type(self) -> bool:
        return self.aval.weak_type

    @property
    def itemsize(self) -> int:
        return self.aval.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.aval.nbytes

    def __len__(self) -> int:
        if not self.aval.ndim:
            raise TypeError("len() of unsized object")
        return self.aval.shape[0]

    # Each kind of array has its own. These serve code that takes the method from this class.
    def item(self, *args: Any) -> Any:
        """One element, as a Python number."""
        return type(self).item(self, *args)

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return type(self).tolist(self)

    def _known(self) -> np.ndarray | None:
        """The value, if it is known now. No derivative flows through it."""
        return None


ArrayLike = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex


@dataclasses.dataclass(frozen=True, eq=False)
class Shard:
    """One device's part of an array.

    Attributes:
        index: which part it is.
        replica_id: how many earlier devices hold the same part.
        data: the part itself, or None if the device belongs to another process.
    """

    device: Any
    index: Slices
    replica_id: int
    data: "Array | Any"  # Checkers would want a test for None at each use, though few can meet it.


class ConcreteArray(Array):
    """An array with a value. With neither a host value nor a buffer, it has been deleted.

    `_host` may have any strides, and nothing outside the library can write to it. What an
    accelerator has computed never gets one, so that looking at an array does not change where
    operations on it run. Arrays may share both: see `_alias`.
    """

    __slots__ = ("_buffer", "_form", "_host")

    def __init__(self, aval: ShapedArray, form: Form, buffer: xla.Buffer, host: Any) -> None:
        self.aval = aval
        self._form = form
        self._buffer = buffer
        self._host = host

    def _check_alive(self) -> None:
        if self._host is None and self._buffer is None:
            raise with_line(
                RuntimeError(
                    f"Array has been deleted: this {self.aval} was donated to a jitted function, "
                    "or its delete() was called. Use the function's result, or donate a copy."
                )
            )

    def _known(self) -> np.ndarray:
        host = self._host
        if host is None:
            self._check_alive()
            if is_remote := self._is_remote():
                self._allow_download()
            host = sharding_of(self._form)._download(self._buffer, self.aval)
            if not is_remote:
                self._host = host
        return host

    def _peek(self) -> np.ndarray:
        """`_known`, but a value that had to be assembled from shards is not kept."""
        if self._host is None and self._buffer is not None and self.sharding.num_devices > 1:
            if self._is_remote():
                self._allow_download()
            return self.sharding._join_pieces(self._buffer, self.aval)
        return self._known()

    def _allow_download(self) -> None:
        xla.refuse_fork()
        if ever_used.transfer_guard:
            guard_transfer(TO_HOST, self.aval)

    def _is_remote(self) -> bool:
        """Whether reading the value takes a transfer from an accelerator."""
        return self._host is None and sharding_of(self._form)._devices[0].platform != "cpu"

    def _on_device(self) -> xla.Buffer:
        buffer = self._buffer
        if buffer is None:
            self._check_alive()
            buffer = self._buffer = self._fresh_buffer(copy=False)
            if self.aval.size > SMALL:
                self._host = None  # The upload may have copied it.
        return buffer

    def _fresh_buffer(self, copy: bool = True) -> xla.Buffer:
        sharding = sharding_of(self._form)
        if self._is_remote():
            self._check_alive()
            refuse_waiting(sharding._devices[0])
            return xla.copy_to(self._buffer, sharding._devices, sharding._runtime(self.ndim))
        return sharding._upload(np.asarray(self._known(), order="C"), copy)

    def _alias(self) -> "ConcreteArray":
        """An array that shares this one's memory, but not its deletion or donation."""
        return ConcreteArray(self.aval, self._form, self._buffer, self._host)

    def _shares_buffer(self) -> bool:
        return sys.getrefcount(self._buffer) > 2  # The slot and the argument are two.

    def _own_buffer(self) -> xla.Buffer:
        """A buffer that no alias holds, for handing to code that may overwrite or consume it.

        The runtime's copy may have the default layout, so a shared array must have that too.
        """
        if self._buffer is None:
            return self._on_device()
        if self._shares_buffer():
            sharding = self.sharding
            self._buffer = xla.copy_to(
                self._buffer, sharding._devices, sharding._runtime(self.ndim)
            )
        return self._buffer

    def _surrender(self) -> xla.Buffer:
        """Give up the buffer, for donation."""
        if self._buffer is not None:
            # The host copy may be a view, which would count as a holder of the buffer.
            self._host = None
        buffer = self._own_buffer()
        self._host = self._buffer = None
        return buffer

    def _numbers(self) -> np.ndarray:
        """The value as users may see it."""
        kind = self.aval.kind
        if kind == "k":
            raise TypeError("A PRNG key is not a number. Get its bits with random.key_data(key).")
        return np.zeros(self.aval.shape, dtypes.float0) if kind == "0" else self._known()

    def _scalar(self, conversion: str) -> Any:
        if self.aval.ndim:
            raise TypeError(
                f"Only scalar arrays can be converted to Python scalars; {conversion}() got "
                f"{self.aval}. Index or reduce it first, or use .item()."
            )
        return self._numbers().item()

    @property
    def sharding(self) -> Sharding:
        return sharding_of(self._form)

    @property
    def format(self) -> Format:
        layout = layout_of(self._form) or default_layout(
            self.shape, self.aval.storage, self.sharding
        )
        return Format(layout, self.sharding)

    @property
    def committed(self) -> bool:
        return isinstance(self._form, Placed) and self._form.committed

    @property
    def device(self) -> Any:
        """The array's device, or its sharding if it spans several."""
        sharding = self.sharding
        return sharding._devices[0] if sharding.num_devices == 1 else sharding

    def devices(self) -> set[Any]:
        return self.sharding.device_set

    @property
    def is_fully_addressable(self) -> bool:
        return self.sharding.is_fully_addressable

    @property
    def is_fully_replicated(self) -> bool:
        return self.sharding.is_fully_replicated

    def _local_pieces(self) -> dict[Any, "ConcreteArray"]:
        whole, buffer = self.sharding, self._on_device()
        if isinstance(whole, SingleDeviceSharding):
            return {self.device: self}
        aval, pieces = self.aval.update(whole.shard_shape(self.shape)), {}
        kind = xla.BufferType(aval.shape, aval.storage)
        for device, piece in zip(whole._local_devices, xla.pieces_of(buffer), strict=True):
            sharding = SingleDeviceSharding(device, memory_kind=whole.memory_kind)
            piece = xla.result_handler(kind, sharding._runtime(aval.ndim))(piece)
            pieces[device] = from_buffer(piece, aval, sharding, True, layout_of(self._form))
        return pieces

    @property
    def global_shards(self) -> list[Shard]:
        pieces, shards = self._local_pieces(), []
        seen: collections.Counter[Any] = collections.Counter()
        indices = self.sharding._indices(self.shape).items()
        for (device, index), block in zip(indices, self.sharding._blocks(self.ndim), strict=True):
            shards.append(Shard(device, index, seen[block], pieces.get(device)))
            seen[block] += 1
        return shards

    @property
    def addressable_shards(self) -> list[Shard]:
        return [shard for shard in self.global_shards if shard.data is not None]

    def addressable_data(self, index: int) -> "ConcreteArray":
        return list(self._local_pieces().values())[index]

    def block_until_ready(self) -> "ConcreteArray":
        if self._host is None:
            if not self._on_device().is_ready():
                xla.refuse_fork()
            self._buffer.block_until_ready()
        return self

    def is_ready(self) -> bool:
        return self._host is not None or self._on_device().is_ready()

    def copy_to_host_async(self) -> None:
        self._check_alive()
        if self._is_remote() and self.sharding.num_devices == 1:
            xla.start_fetch(self._buffer)

    def delete(self) -> None:
        self._host = self._buffer = None

    def is_deleted(self) -> bool:
        return self._host is None and self._buffer is None

    def unsafe_buffer_pointer(self) -> int:
        return xla.address(self._on_device())

    def on_device_size_in_bytes(self) -> int:
        """Of all its blocks and their copies, with padding and packing."""
        return xla.size_on_devices(self._on_device())

    def platform(self) -> str:
        return self.sharding._devices[0].platform

    def clone(self) -> "ConcreteArray":
        """A second array on the same memory, which outlives the deletion of this one."""
        return self._alias()

    def item(self, *args: Any) -> Any:
        return self._numbers().item(*args)

    def tolist(self) -> Any:
        return self._numbers().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return np.asarray(self._numbers(), order="C").tobytes(order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy:
            return np.array(self._numbers(), dtype, order="C")
        view = sealed(self._numbers())
        return view if dtype is None else np.array(view, dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        """The buffer protocol, which Python classes can have from Python 3.12 on.

        NumPy prefers it to `__array__`. Python wraps the view, and so hides the array behind it.
        """
        return np.asarray(self._numbers(), order="C").data.toreadonly()

    def __bytes__(self) -> bytes:
        if not self.aval.ndim and self.aval.kind in "iu":
            return bytes(operator.index(self))  # That many zeros, as for any integer.
        return self.tobytes()

    def __bool__(self) -> bool:
        if self.aval.size != 1:
            raise with_line(
                ValueError(
                    f"The truth value of an array with {self.aval.size} elements is ambiguous. "
                    "Use a.any() or a.all()."
                )
            )
        return bool(self._numbers())

    def __int__(self) -> int:
        return int(self._scalar("int"))

    def __float__(self) -> float:
        return float(self._scalar("float"))

    def __complex__(self) -> complex:
        return complex(self._scalar("complex"))

    def __index__(self) -> int:
        if self.aval.ndim or self.aval.kind not in "iu":
            raise TypeError(f"Only integer scalar arrays can be used as an index, got {self.aval}.")
        return operator.index(self._known().item())

    def __format__(self, spec: str) -> str:
        if self.aval.kind == "k" or self.is_deleted():
            return format(repr(self), spec)
        value = self._numbers()
        return format(value if self.aval.ndim else value.item(), spec)

    def __str__(self) -> str:
        at_hand = not self.is_deleted() and (self.is_fully_addressable or self.is_fully_replicated)
        return str(self._numbers()) if at_hand and self.aval.kind != "k" else repr(self)

    def __repr__(self) -> str:
        aval = self.aval
        if self.is_deleted():
            return f"Array({aval}, deleted)"
        if not (self.is_fully_addressable or self.is_fully_replicated):
            return f"Array({aval}, partly in other processes)"
        if aval.kind == "k":
            halves = np.array(self._known(), order="C")[..., None].view(np.uint64)
            words = np.stack(np.divmod(halves, np.uint64(1 << 32)), axis=-1)
            words = words.reshape(*aval.shape, aval.dtype.itemsize // 4)
            return f"Array({aval.shape}, dtype={aval.dtype}) overlaying:\n{words}"
        tail = f"dtype={aval.dtype.name}{', weak_type=True' if aval.weak_type else ''})"
        if not aval.size:
            return f"Array([], shape={aval.shape}, {tail}"
        body = np.array2string(self._numbers(), prefix="Array(", suffix=",", separator=", ")
        last_line = len(f"Array({body},".rpartition("\n")[2])
        fits = last_line + len(tail) + 1 <= np.get_printoptions()["linewidth"]
        return f"Array({body}," + " " * (1 if fits else 6) + tail  # As JAX prints it.

    def __reduce__(self) -> Any:
        return restore_array, (
            np.array(self._peek(), order="C"),
            self.aval.dtype,
            self.aval.weak_type,
        )

    def __copy__(self) -> "ConcreteArray":
        is_plain = layout_of(self._form) is None  # The runtime's copy may lose a layout.
        if is_plain and self._is_remote() and not local.settings.accelerator_waits:
            return ConcreteArray(self.aval, self._form, self._fresh_buffer(), None)
        form = self._form._replace(layout=None) if isinstance(self._form, Placed) else self._form
        return ConcreteArray(self.aval, form, None, np.array(self._peek(), order="C"))

    def __deepcopy__(self, memo: Any) -> "ConcreteArray":
        return self.__copy__()


class Literal(ConcreteArray):
    """A scalar that was written in the program. A jaxpr holds it inline.

    Literals are shared, so they cannot be donated or deleted. One that stands for a user's array
    has `made_under`, a weak reference to the trace of that time.
    """

    __slots__ = ("made_under",)
    made_under: Any
    __hash__ = object.__hash__  # Passes look operands up in dicts of variables.

    @property
    def val(self) -> Any:
        return self._host[()]

    def _surrender(self) -> xla.Buffer:
        return self._fresh_buffer()

    def delete(self) -> None:
        pass


def from_host(value: np.ndarray, aval: ShapedArray) -> ConcreteArray:
    """Wrap a NumPy array, of `aval`'s storage dtype, that nobody will write to."""
    if aval.tiling or aval.memory != DEVICE:
        aval = placed_type(aval, home_sharding())
    return ConcreteArray(aval, aval, None, value)


def from_buffer(
    buffer: xla.Buffer,
    aval: ShapedArray,
    sharding: Sharding,
    committed: bool,
    layout: Layout | None = None,
) -> ConcreteArray:
    form = form_of(aval, sharding, committed, layout)
    return ConcreteArray(aval_of(form), form, buffer, None)


def restore_array(value: np.ndarray, dtype: Any, weak_type: bool) -> ConcreteArray:
    """Pickles name this function, so it keeps its module, name and arguments."""
    return from_host(np.array(value), ShapedArray(value.shape, dtype, weak_type))
