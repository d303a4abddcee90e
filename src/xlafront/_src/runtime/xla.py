"""The adapter for jaxlib's private API: the only module that knows how its versions differ.

It sets none of jaxlib's process-wide state and never patches its classes, which is what lets JAX
live in the same process.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xlafront._src.runtime.xla_imports import without_importing_jax

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # Read once, when jaxlib loads.

from jaxlib.version import __version__ as jaxlib_version

SUPPORTED = ("0.10.2", "0.11.2", "0.12.1")


def check_version(text: str) -> tuple[int, ...]:
    """Accept the tested releases, and later patch releases of each."""
    parse = lambda release: tuple(int(part) for part in release.split(".")[:3] if part.isdigit())
    found = parse(text)
    if not any(found[:2] == known[:2] and found >= known for known in map(parse, SUPPORTED)):
        raise ImportError(
            f"xlafront does not support jaxlib {text}. It works with {', '.join(SUPPORTED)}; "
            f"install one of them, for example: pip install 'jaxlib=={SUPPORTED[0]}'"
        )
    return found


VERSION = check_version(jaxlib_version)

from jaxlib import (  # noqa: E402
    _jax as native,
    xla_client,
)

Buffer = Any
Place = tuple[str, str, str, int]  # An operation's name, function, file and line.
if TYPE_CHECKING:
    from xlafront._src.runtime.xla_classes import Device as Device
else:
    Device = native.Device
XlaRuntimeError: Any = native.JaxRuntimeError
pytree = native.pytree
# What the alias serves as `xla_client`, with the error class under its name of old.
FOR_LIBRARIES = {name: x for name, x in vars(xla_client).items() if not name.startswith("__")}
FOR_LIBRARIES["XlaRuntimeError"] = XlaRuntimeError
INCLUDE_DIR = os.path.join(os.path.dirname(native.__file__), "include")

# Older CPU compilers drop an `optimization_barrier` before the passes that it should stop.
CPU_KEEPS_BARRIERS = VERSION >= (0, 12)
_SKIP_CHECKS = (True,) if VERSION < (0, 11) else ()
ASSEMBLES_SHARDS = VERSION >= (0, 11)  # Whether `fetch` takes a buffer on several devices.
CALLS_SCIPY_LAPACK = VERSION < (0, 12, 2)  # Later releases have a LAPACK of their own.
CPU_EXTREMA_KEEP_NANS = VERSION >= (0, 12)  # Before, a large maximum or minimum could lose one.
TOKENS_CROSS_PARTLY_MANUAL_REGIONS = VERSION >= (0, 11)  # Before, XLA ended the process.
REFINES_MANUAL_REGIONS = VERSION >= (0, 11)  # Before, refining their shapes ended the process.
HAS_FUSED_MULTIPLY_ADD = VERSION >= (0, 12, 2)
LEVEL_1_SUITS_LOOPS = VERSION < (0, 12, 2)  # Later, loops run slower at it, and compile no sooner.
_parser_lock = threading.Lock()
home_process: int | None = None  # The id of the process in which the runtime's threads started.


def is_forked() -> bool:
    return home_process is not None and home_process != os.getpid()


def refuse_fork() -> None:
    """A forked child has none of the runtime's threads, and would wait for them for ever."""
    if is_forked():
        raise RuntimeError(
            "XLA cannot run in a process that was forked after its runtime started. Use "
            'multiprocessing.get_context("spawn"), or fork before the first computation.'
        )


class BufferType:
    """What jaxlib reads from an `aval`."""

    __slots__ = ("dtype", "shape", "weak_type")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.weak_type = shape, dtype, False


replicated = xla_client.HloSharding.replicate


def runtime_sharding(devices: Sequence[Any], tiling: Any = None, memory: str = "device") -> Any:
    """jaxlib's description of a buffer's layout over devices: replicated, or an `HloSharding`."""
    layout, kind = (
        tiling or xla_client.HloSharding.replicate(),
        None if memory == "device" else memory,
    )
    return xla_client.GSPMDSharding(list(devices), layout, memory_kind=kind)


def tiling(counts: Sequence[int], mesh_shape: Sequence[int], order: Sequence[int]) -> Any:
    """`counts` blocks along each axis, dealt to a mesh whose axes are taken in `order`."""
    copies = int(np.prod(mesh_shape) // np.prod(counts))
    if copies == 1:
        return xla_client.HloSharding.iota_tile(counts, mesh_shape, order)
    last = [xla_client.OpSharding.Type.REPLICATED]
    return xla_client.HloSharding.iota_tile([*counts, copies], mesh_shape, order, last)


def blocks_of(proto: Any, ndim: int, device_count: int) -> tuple[tuple[int, ...], ...]:
    """From a sharding that XLA reports, each device's block along each axis."""
    sharding = xla_client.HloSharding.from_proto(proto)
    if not sharding.is_tiled():
        return ((0,) * ndim,) * device_count
    places = np.argsort(sharding.tile_assignment_devices())
    table = np.stack(np.unravel_index(places, sharding.tile_assignment_dimensions()), axis=1)
    return tuple(map(tuple, table[:, :ndim].tolist()))


def layout_fields(layout: Any) -> tuple[Any, ...]:
    """Of a layout that the runtime reports: its axes from the slowest, its tiles, and its bits."""
    found = layout._xla_layout()
    return found.minor_to_major()[::-1], found.tiling(), found.element_size_in_bits()


def layout_text(major_to_minor: Sequence[int], tiles: Sequence[Sequence[int]], bits: int) -> str:
    return str(xla_client.Layout(major_to_minor[::-1], tiles, bits))


def pieces_of(buffer: Buffer) -> list[Buffer]:
    """The part on each of this process's devices, in the sharding's order, without a copy."""
    return without_importing_jax(getattr, buffer, "_arrays")


def address(buffer: Buffer) -> int:
    """Where the memory of a buffer on one device starts."""
    return without_importing_jax(buffer.unsafe_buffer_pointer)


def size_on_devices(buffer: Buffer) -> int:
    return without_importing_jax(buffer.on_device_size_in_bytes)


def start_fetch(buffer: Buffer) -> None:
    """Begin the transfer that `fetch` will wait for."""
    without_importing_jax(buffer._copy_single_device_array_to_host_async)


def put(
    kind: BufferType, sharding: Any, pieces: list[Any], devices: list[Any], copy: bool
) -> Buffer:
    refuse_fork()
    # `enable_x64` only means "do not narrow": dtypes are already canonical.
    return native.batched_device_put(
        kind, sharding, pieces, devices, force_copy=copy, enable_x64=True
    )


def putter(kind: BufferType, sharding: Any, devices: list[Any]) -> tuple[Any, tuple[Any, ...]]:
    """`send` and `rest`, such that `send([x], *rest)` is `put` of a copy of one small value.

    That is a NumPy array, or a Python number that fits the type. No Python code runs, so the
    caller answers for there having been no fork.
    """
    at_once = native.HostBufferSemantics.IMMUTABLE_ONLY_DURING_CALL
    is_wide = kind.dtype in (np.int64, np.uint64, np.float64, np.complex128)
    send = functools.partial(native.batched_device_put, kind, sharding)
    return send, (devices, True, True, at_once, is_wide)


def wait_for(buffers: list[Buffer]) -> None:
    if is_forked() and not all(buffer.is_ready() for buffer in buffers):
        refuse_fork()
    native.batched_block_until_ready(buffers)


def fetch(buffer: Buffer) -> np.ndarray:
    """The contents of a buffer on one device, without a copy on CPU."""
    if is_forked() and not buffer.is_ready():
        refuse_fork()
    if VERSION >= (0, 11):
        return without_importing_jax(buffer._to_np_array_did_copy)[0]
    try:
        buffer.block_until_ready()
        return np.asarray(memoryview(buffer))
    except (BufferError, ValueError):  # Not on CPU, or a dtype that the protocol cannot name.
        return without_importing_jax(buffer._single_device_array_to_np_array_did_copy)[0]


def free_finished_copies() -> None:
    """jaxlib's threads cannot free host arrays, and leave that to its next execution or to this."""
    native.collect_garbage()


def copy_to(buffer: Buffer, devices: Sequence[Any], sharding: Any) -> Buffer:
    refuse_fork()
    semantics = xla_client.ArrayCopySemantics.ALWAYS_COPY
    return native.batched_copy_array_to_devices_with_sharding(
        [buffer], [device_list(devices)], [sharding], [semantics]
    )[0]


def device_list(devices: Sequence[Any]) -> Any:
    return xla_client.DeviceList(tuple(devices))


def compile_options(devices: Sequence[Any]) -> Any:
    """The default options for one replica on these devices."""
    options, ids = xla_client.CompileOptions(), np.array([[device.id for device in devices]])
    options.device_assignment = xla_client.DeviceAssignment.create(ids)
    return options


def topology_fingerprint(devices: Sequence[Any]) -> int | None:
    """A digest of how the devices' machines are built and linked, if the plugin can say."""
    try:
        return native.get_topology_for_devices(list(devices)).fingerprint()
    except XlaRuntimeError:
        return None


def generic_cost(cpu_client: Any, loaded: Any) -> dict[str, float]:
    """XLA's count of a compiled program's work, which needs none of its devices."""
    return native.hlo_module_cost_analysis(cpu_client, loaded.hlo_modules()[0])


def sharding_inspector(relay: Callable[[Any], None]) -> bytes:
    """A pointer to `relay`, for an `InspectSharding` call. The caller keeps `relay` alive."""
    return native.encode_inspect_sharding_callback(relay)


def register_cpu_kernel(name: str, handler: object) -> None:
    xla_client.register_custom_call_target(name, handler, "cpu", 1)


def register_cpu_kernel_type(name: str, capsules: dict[str, Any]) -> None:
    xla_client.register_custom_type(name, capsules, "cpu")


def result_handler(kind: BufferType, sharding: Any) -> Callable[..., Buffer]:
    return native.array_result_handler(kind, sharding, True, *_SKIP_CHECKS)


def channel_callback(
    client: Any, function: Any, operands: Sequence[Any], results: Sequence[Any], first: int
) -> Any:
    """A callback whose operands, then results, travel on consecutive channels from `first`."""
    shapes = [xla_client.Shape.array_shape(x.storage, x.shape) for x in (*operands, *results)]
    channels, count = list(range(first, first + len(shapes))), len(operands)
    return client.make_python_callback_from_host_send_and_recv(
        function, shapes[:count], shapes[count:], channels[:count], channels[count:], None
    )


@functools.cache
def _dialects() -> tuple[Any, Any, tuple[Any, ...]]:
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _chlo, _jax_mlir_ext, _stablehlo

    # Not `_sdy`: as it loads, it imports this module, which would stay half filled and break JAX.
    from jaxlib.mlir.dialects import sdy

    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    return ir, registry, (_stablehlo, _chlo, sdy)


def new_context() -> Any:
    """Each module gets one of its own, since a context never frees a constant."""
    with _parser_lock:
        ir, registry, dialects = _dialects()
        context = ir.Context()
        context.enable_multithreading(False)
        context.append_dialect_registry(registry)
        for dialect in dialects:
            dialect.register_dialect(context)
        return context


def parse_module(text: str | bytes, context: Any = None) -> Any:
    """Parse and verify StableHLO, as text or as bytecode."""
    context = context or new_context()
    with _parser_lock:
        return _dialects()[0].Module.parse(text, context)


def set_locations(module: Any, place: Callable[[int], Place | None]) -> None:
    """Give each operation the `place` of its line in the module's text, unless that is done."""
    ir = _dialects()[0]
    printable = lambda text: text.encode(errors="backslashreplace").decode()

    @functools.cache
    def location(name: str = "", function: str = "", file: str = "", line: int = 0) -> Any:
        if not file:
            return ir.Location.name(printable(name)) if name else ir.Location.unknown()
        frame = ir.Location.name(printable(function), ir.Location.file(printable(file), line, 0))
        return ir.Location.name(printable(name), frame)

    def visit(op: Any) -> Any:
        op.location = location(*place(op.location.start_line) or ())
        return ir.WalkResult.ADVANCE

    with _parser_lock, module.context:
        if module.operation.location != location():
            module.operation.walk(visit)


def set_frontend_attributes(module: Any, of_line: Callable[[int], dict[str, str]]) -> None:
    """Add to each operation those of its line in the text. It must precede `set_locations`."""
    ir, name = _dialects()[0], "mhlo.frontend_attributes"

    def visit(op: Any) -> Any:
        if op.name != "stablehlo.constant" and (added := of_line(op.location.start_line)):
            attributes = {key: ir.StringAttr.get(value) for key, value in added.items()}
            if name in op.attributes:
                attributes |= {entry.name: entry.attr for entry in op.attributes[name]}
            op.attributes[name] = ir.DictAttr.get(attributes)
        return ir.WalkResult.ADVANCE

    with _parser_lock, module.context:
        if module.operation.location != ir.Location.unknown():
            module.operation.walk(visit)


def as_computation(module: Any) -> Any:
    """A StableHLO module as unoptimized HLO."""
    return native.mlir.mlir_module_to_xla_computation(
        module.operation.get_asm(enable_debug_info=True)
    )


def profiler() -> Any:
    from jaxlib import _profiler

    return _profiler


def profile_classes() -> Any:
    from jaxlib import _profile_data

    return _profile_data


def profile_exporter(data: Any) -> Callable[[str], None]:
    """A function that writes a `ProfileData` to a folder."""
    if VERSION < (0, 12, 2):
        raise NotImplementedError(
            f"jaxlib {jaxlib_version} cannot write a ProfileData. Pass its ProfileSession instead."
        )
    return functools.partial(profiler().export_to_xprof, data)


@functools.cache
def load_sparse_kernels() -> None:
    """Make jaxlib's product of a CSR matrix available on the CPU."""
    from jaxlib import cpu_sparse

    for name, handler, api_version in cpu_sparse.registrations()["cpu"]:
        xla_client.register_custom_call_target(name, handler, "cpu", api_version)


@functools.cache
def load_lapack() -> None:
    """Make the LAPACK custom calls available. Running one before this crashes the process."""
    from jaxlib import lapack
    from jaxlib.cpu import _lapack

    for name, handler, api_version in lapack.registrations()["cpu"]:
        xla_client.register_custom_call_target(name, handler, "cpu", api_version)
    for name in lapack.batch_partitionable_targets():
        xla_client.register_custom_call_as_batch_partitionable(name)
    _lapack.initialize()
