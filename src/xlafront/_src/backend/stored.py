"""A compiled program as bytes, for another process on the same kind of machine.

The bytes are `_MAGIC`, the SHA-256 of the rest, a line of JSON that says where they can run, and a
pickle in which each device is its position.
"""

import collections
import dataclasses
import hashlib
import io
import json
import pickle
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.compile import compile_options, load_kernels
from xlafront._src.backend.disk_cache import instruction_set
from xlafront._src.backend.execute import Executable
from xlafront._src.backend.lower import Code, Program
from xlafront._src.backend.placement import Placement
from xlafront._src.backend.request import Request
from xlafront._src.core.jaxpr import Jaxpr, Var
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import (
    backend_of,
    devices as all_devices,
    is_absent,
    platform_named,
)
from xlafront._src.values.forms import Placed, aval_of, sharding_of
from xlafront._src.values.mesh import Mesh
from xlafront._src.values.sharding import SingleDeviceSharding
from xlafront._src.values.types import INDEX

_FAMILY = b"xlafront compiled "
_MAGIC = _FAMILY + b"1\n"


def _needs(devices: Sequence[Any]) -> dict[str, Any]:
    platform = platform_named(backend_of(devices[0]))
    return {
        "jaxlib": xla.jaxlib_version,
        "platform": platform,
        "device": devices[0].device_kind,
        "features": instruction_set() if platform == "cpu" else [],
    }


def store(program: Program, executable: Executable, extra: object) -> bytes:
    """`extra` is pickled along."""
    code, request, placement = program.code, program.request, program.placement
    devices = placement.devices
    if code.callbacks is not None:
        raise NotImplementedError(
            f"The compiled {request.name} cannot be stored: it calls back into Python, as "
            "callbacks, prints, checks and progress bars do."
        )

    class Pickler(pickle.Pickler):
        def persistent_id(self, x: object) -> int | None:
            return devices.index(x) if isinstance(x, xla.Device) else None

        def reducer_override(self, x: Any) -> Any:
            if type(x) is Mesh:
                return Mesh, (x.devices.tolist(), x.axis_names, x.axis_types)
            if type(x) is SingleDeviceSharding:
                return _on_device, (x._devices[0], x.memory_kind)
            return NotImplemented

    def inside(form: Any, sharding: Any) -> Any:
        """An operand from a device that the program does not use is moved on arrival."""
        is_own = set(sharding_of(form)._devices) <= set(devices) and not is_absent(devices[0])
        return form if is_own else Placed(aval_of(form), sharding, True)

    forms = list(map(inside, placement.in_forms, executable.in_shardings))
    contents = {
        "machine_code": executable.loaded.serialize(),
        "request": dataclasses.asdict(
            Request(request.name, request.donated, options=request.options)
        ),
        "placement": placement._replace(in_forms=forms)._asdict(),
        "types": (program.jaxpr.in_avals, program.jaxpr.out_avals),
        "donated": program.donated,
        "has_layouts": program.has_layouts,
        "kernels": code.kernels,
        "extra": extra,
    }
    header = _needs(devices) | {"ids": [device.id for device in devices]}
    stream = io.BytesIO()
    stream.write(json.dumps(header).encode() + b"\n")
    Pickler(stream).dump(contents)
    return _MAGIC + hashlib.sha256(stream.getbuffer()).digest() + stream.getvalue()


def _on_device(device: Any, memory_kind: str) -> SingleDeviceSharding:
    return SingleDeviceSharding(device).with_memory_kind(memory_kind)


def _devices_for(header: dict[str, Any], backend: Any, given: Sequence[Any] | None) -> list[Any]:
    ids = header["ids"]
    if given is None:
        here = {
            d.id: d
            for d in all_devices(getattr(backend, "platform", backend) or header["platform"])
        }
        given = [here[i] for i in ids if i in here]
    if len(given) != len(ids):
        raise ValueError(f"The function was compiled for the devices {ids}, but has {list(given)}.")
    for key, own in _needs(given).items():
        needed = header[key]
        if key == "features":  # Any other instruction would end the process.
            needed, own = sorted(set(needed) - set(own)), []
        if needed != own:
            raise ValueError(
                f"The function was compiled for the {key} {needed}, which this process lacks. "
                "Compile it again here, or store it with export, which is portable."
            )
    return list(given)


def restore(
    data: bytes, backend: Any = None, devices: Sequence[Any] | None = None
) -> tuple[Program, Executable, Any]:
    """The program has its types and its placement, but neither equations nor text."""
    stream = io.BytesIO(data)
    if (magic := stream.readline(64)) != _MAGIC:
        if magic.startswith(_FAMILY) and magic.endswith(b"\n"):
            raise ValueError("This compiled function was stored by a newer xlafront. Upgrade.")
        raise ValueError("These bytes are not a compiled function that xlafront stored.")
    checksum = stream.read(hashlib.sha256().digest_size)
    if checksum != hashlib.sha256(memoryview(data)[stream.tell() :]).digest():
        raise ValueError("This stored compiled function is cut short or damaged.")
    chosen = _devices_for(json.loads(stream.readline()), backend, devices)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return chosen[position]

    contents = Unpickler(stream).load()
    inputs, outputs = (list(map(Var, avals)) for avals in contents["types"])
    jaxpr = Jaxpr(inputs, outputs, ())
    # Nothing says whether it has a loop, which matters only to programs with callbacks.
    code = Code("", None, [], collections.Counter(), contents["kernels"], set(), INDEX, False, {})
    request, placement = Request(**contents["request"]), Placement(**contents["placement"])
    program = Program(code, jaxpr, request, placement, contents["donated"])
    program.has_layouts = contents["has_layouts"]
    xla.refuse_fork()
    load_kernels(code.kernels)
    options, client = compile_options(program, request.options), chosen[0].client
    loaded = client.deserialize_executable(
        contents["machine_code"], xla.device_list(chosen), options
    )
    return program, Executable(program, True, loaded), contents["extra"]
