"""Running a compiled program on arrays."""

import collections
import itertools
import os
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend import moving
from xlafront._src.backend.compile import load
from xlafront._src.backend.deferring import run_with_callbacks
from xlafront._src.backend.layouts import unusual_layouts
from xlafront._src.backend.lower import Program, lower_program
from xlafront._src.backend.module import Target
from xlafront._src.backend.placement import Placement, place_program
from xlafront._src.backend.request import Request
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import ever_used
from xlafront._src.core.stage import stage
from xlafront._src.runtime import xla
from xlafront._src.runtime.devices import client, is_absent, refuse_waiting
from xlafront._src.runtime.transfer_guards import BETWEEN_DEVICES, guard_transfer
from xlafront._src.values.array import ConcreteArray, from_buffer
from xlafront._src.values.forms import Form, Placed, aval_of, form_of, layout_of, sharding_of
from xlafront._src.values.layouts import Layout
from xlafront._src.values.memories import DEVICE
from xlafront._src.values.sharding import Sharding, is_open, sharding_with
from xlafront._src.values.types import ShapedArray

_NONES = itertools.repeat(None)
_reshards: Cache[Any, "Executable"] = Cache(256)
_runnable: "weakref.WeakSet[Executable]" = weakref.WeakSet()


def buffer_on(x: ConcreteArray, sharding: Sharding, layout: Layout | None = None) -> xla.Buffer:
    """A new buffer with the contents of `x`, laid out by `sharding`."""
    if not sharding._devices or is_absent(sharding._devices[0]):
        raise ValueError(f"No array can be put on {sharding}, which has no real devices.")
    refuse_waiting(sharding._devices[0])
    if layout is not None or layout_of(x._form) is not None:
        return _between_layouts(x, sharding, layout)
    source, ndim = x.sharding, x.aval.ndim
    if ever_used.transfer_guard and x._host is None and not source.is_equivalent_to(sharding, ndim):
        guard_transfer(BETWEEN_DEVICES, f"{x.aval} from {source} to {sharding}")
    same_client = source._devices[0].client is sharding._devices[0].client
    if same_client and (x._host is None or not source.is_fully_addressable):
        local = source.is_fully_addressable and sharding.is_fully_addressable
        if local and source._blocks(ndim) == sharding._blocks(ndim):
            return xla.copy_to(x._on_device(), sharding._devices, sharding._runtime(ndim))
        if {source.memory_kind, sharding.memory_kind} != {DEVICE}:
            return _through_device_memory(x, sharding)
        if source._devices == sharding._devices and not (local and moving.has_views(source)):
            return _reshard(x.aval, source, sharding)([x])[0]._buffer
        return moving.move(x._on_device(), x.aval, source, sharding)
    return sharding._upload(np.asarray(x._peek(), order="C"), True)


def _between_layouts(x: ConcreteArray, sharding: Sharding, layout: Layout | None) -> xla.Buffer:
    """Arrays travel in the default layout."""
    if x.sharding != sharding:
        x = placed(x if layout_of(x._form) is None else relaid(x, None), sharding, True)
        if layout is None:
            return x._on_device()
    return relaid(x, layout)._on_device()


def relaid(x: ConcreteArray, layout: Layout | None) -> ConcreteArray:
    """A copy of `x` on the same devices, in another layout."""
    return _reshard(x.aval, x.sharding, x.sharding, layout_of(x._form), layout)([x])[0]


def _through_device_memory(x: ConcreteArray, sharding: Sharding) -> xla.Buffer:
    """Only there can blocks be cut and joined."""

    def moved(x: ConcreteArray, kind: str) -> ConcreteArray:
        there = x.sharding.with_memory_kind(kind)
        if there == x.sharding:
            return x
        buffer = xla.copy_to(x._on_device(), there._devices, there._runtime(x.ndim))
        return from_buffer(buffer, x.aval, there, True)

    result = placed(moved(x, DEVICE), sharding.with_memory_kind(DEVICE), True)
    return moved(result, sharding.memory_kind)._on_device()


def _reshard(
    aval: ShapedArray,
    source: Sharding,
    target: Sharding,
    old_layout: Layout | None = None,
    new_layout: Layout | None = None,
) -> "Executable":
    found = _reshards.get(key := (aval, source, target, old_layout, new_layout))
    if found is None:
        layouts = () if new_layout is None else (new_layout,)
        request = Request("reshard", out_shardings=(target,), out_layouts=layouts)
        identity = stage(lambda x: [x], [aval])
        placement = place_program(identity.jaxpr, [Placed(aval, source, True, old_layout)], request)
        plain = Target(placement.platform, len(placement.devices))
        program = lower_program(identity.jaxpr, request, placement, plain)
        found = _reshards.put(key, Executable(program))
    return found


def placed(
    x: ConcreteArray, sharding: Sharding, committed: bool, layout: Layout | None = None
) -> ConcreteArray:
    """A copy of `x` laid out by `sharding`."""
    return from_buffer(buffer_on(x, sharding, layout), x.aval, sharding, committed, layout)


def _as_compiled(
    placement: Placement, asked: Sequence[Any], avals: Sequence[ShapedArray], reported: Any
) -> list[Sharding]:
    """Fill in the shardings that XLA chose. One that an operand has already keeps its spelling,
    so that a result fed back as an argument finds the same executable.
    """
    if not any(map(is_open, asked)):
        return list(asked)
    count = len(placement.devices)
    inputs = zip(placement.in_shardings, placement.in_forms, strict=True)
    known = {
        sharding._blocks(form.aval.ndim): sharding
        for sharding, form in reversed(list(inputs))
        if isinstance(form, Placed) and not is_open(sharding) and sharding is not None
    }
    found = []
    for sharding, aval, proto in zip(asked, avals, reported(), strict=False):
        if is_open(sharding):
            blocks = xla.blocks_of(proto, aval.ndim, count)
            if blocks not in known:
                known[blocks] = sharding_with(blocks, placement.meshes)
            sharding = known[blocks].with_memory_kind(sharding and sharding.memory_kind)
        found.append(sharding)
    return found


class Executable:
    """A compiled program, for operands of exactly the forms that it was lowered for.

    XLA checks only the byte size of an argument, so callers must key it on those forms. With
    `is_ahead_of_time` there are no operands yet, so each is to come in the layout that XLA chose.
    """

    def __init__(
        self, program: Program, is_ahead_of_time: bool = False, loaded: Any = None
    ) -> None:
        self.loaded = loaded = loaded or load(program)
        placement = program.placement
        self.in_forms = placement.in_forms
        self.callbacks, self.donated = program.code.callbacks, program.donated
        self._has_loop = bool(program.code.operations["stablehlo.while"])
        self.replicated = placement.whole
        in_avals, self.out_avals = program.jaxpr.in_avals, program.jaxpr.out_avals
        self.in_shardings = _as_compiled(
            placement, placement.in_shardings, in_avals, loaded.get_parameter_shardings
        )
        self.out_shardings = _as_compiled(
            placement, placement.out_shardings, self.out_avals, loaded.get_output_shardings
        )
        self.in_layouts: list[Layout | None] = [None] * len(in_avals)
        out_layouts: list[Layout | None] = [None] * len(self.out_avals)
        if program.has_layouts:
            reported = loaded.get_parameter_layouts(), loaded.get_output_layouts()
            self.in_layouts = unusual_layouts(reported[0], in_avals, self.in_shardings)
            out_layouts = unusual_layouts(reported[1], self.out_avals, self.out_shardings)
        if program.has_layouts and is_ahead_of_time:
            needs = zip(self.in_forms, self.in_shardings, self.in_layouts, strict=True)
            self.in_forms = [
                form if layout == layout_of(form) else Placed(aval_of(form), sharding, True, layout)
                for form, sharding, layout in needs
            ]
        self.is_direct, self.runs = False, not is_absent(placement.devices[0])
        if not self.runs:
            return
        _runnable.add(self)
        outputs = list(zip(self.out_avals, self.out_shardings, strict=True))
        self.out_forms = [
            form_of(aval, sharding, placement.committed, layout)
            for (aval, sharding), layout in zip(outputs, out_layouts, strict=True)
        ]
        self.out_avals = list(map(aval_of, self.out_forms))
        self.handlers = [
            xla.result_handler(xla.BufferType(aval.shape, aval.storage), s._runtime(aval.ndim))
            for aval, s in outputs
        ]
        inputs = enumerate(zip(self.in_forms, self.in_shardings, in_avals, strict=True))
        self.moves = {
            i: target
            for i, (form, target, aval) in inputs
            if (source := sharding_of(form)) is not target
            and not source.is_equivalent_to(target, aval.ndim)
        }
        if program.has_layouts:
            for i, (form, layout) in enumerate(zip(self.in_forms, self.in_layouts, strict=True)):
                if layout != layout_of(form):
                    self.moves[i] = self.in_shardings[i]
        self._moved: dict[int, tuple[Any, xla.Buffer]] = {}
        # Whether a call is nothing but `execute_sharded` on the operands' own buffers.
        self.is_direct = not (self.moves or self.donated or self.callbacks is not None)

    def __call__(self, args: Sequence[Any]) -> list[ConcreteArray]:
        if self.is_direct:
            results = self.loaded.execute_sharded(
                [x._on_device() if x._buffer is None else x._buffer for x in args]
            )
        elif not self.runs:
            raise self._cannot_run()
        elif self.callbacks is None:
            results = self.loaded.execute_sharded(self._buffers(args))
        else:
            buffers = self._buffers(args)
            results = run_with_callbacks(
                self.loaded, buffers, self.callbacks, self.replicated, self._has_loop
            )
        buffers = results.consume_with_handlers(self.handlers)
        if len(buffers) == 1:
            return [ConcreteArray(self.out_avals[0], self.out_forms[0], buffers[0], None)]
        return list(map(ConcreteArray, self.out_avals, self.out_forms, buffers, _NONES))

    def run_anywhere(self, args: Sequence[Any]) -> list[ConcreteArray]:
        """Call it on operands of the right types, wherever they are."""
        if not self.runs:
            raise self._cannot_run()
        refuse_waiting(self.replicated._devices[0])

        def brought(x: ConcreteArray, form: Form) -> ConcreteArray:
            there, layout = sharding_of(form), layout_of(form)
            is_there = x.sharding == there and layout_of(x._form) == layout
            return x if is_there else placed(x, there, True, layout)

        return self(list(itertools.starmap(brought, zip(args, self.in_forms, strict=True))))

    def cost_analysis(self) -> dict[str, float]:
        if self.runs or self.replicated._devices[0].platform == "tpu":
            return self.loaded.cost_analysis()
        # The CUDA plugin counts only with a GPU at hand. XLA's generic count needs none.
        return xla.generic_cost(client("cpu"), self.loaded)

    def _cannot_run(self) -> RuntimeError:
        xla.refuse_fork()
        return RuntimeError(
            f"This program was compiled for a {self.replicated._devices[0].device_kind} that is "
            "not here. Its analyses can be read, but it cannot run."
        )

    def _move(self, position: int, x: ConcreteArray) -> xla.Buffer:
        """An operand that comes back, as captured constants do, is moved only once."""
        if position in self.donated:
            return buffer_on(x, self.moves[position], self.in_layouts[position])
        moved = self._moved
        source, buffer = moved.get(position, (None, None))
        if source is None or source() is not x or x.is_deleted():
            buffer = buffer_on(x, self.moves[position], self.in_layouts[position])
            moved[position] = weakref.ref(x, lambda _: moved.pop(position, None)), buffer
        return buffer

    def _buffers(self, args: Sequence[Any]) -> list[xla.Buffer]:
        """Nothing is given up until every operand has proved usable."""
        moves = self.moves
        buffers = [self._move(i, x) if i in moves else x._on_device() for i, x in enumerate(args)]
        donated = [i for i in self.donated if i not in moves]
        repeated = []  # XLA cannot overwrite a buffer that is also another argument.
        if donated and len(set(map(id, buffers))) < len(buffers):
            uses = collections.Counter(map(id, buffers))
            repeated = [i for i in donated if uses[id(buffers[i])] > 1]
        for i in repeated:
            buffers[i] = buffer_on(args[i], args[i].sharding, self.in_layouts[i])
        for i in donated:
            if i in repeated:
                args[i].delete()
            else:
                buffers[i] = None  # Held here, it would count as shared, and be copied.
                buffers[i] = _surrendered(args[i])
        return buffers


def _surrendered(x: ConcreteArray) -> xla.Buffer:
    layout = None if type(x._form) is ShapedArray else layout_of(x._form)
    if layout is None or not x._shares_buffer():
        return x._surrender()
    buffer = buffer_on(x, x.sharding, layout)
    x.delete()
    return buffer


def _stop_after_fork() -> None:
    for executable in _runnable:
        executable.is_direct = executable.runs = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_after_fork)
