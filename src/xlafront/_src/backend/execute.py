"""Running a compiled program on arrays."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from xlafront._src.backend.compile import load
from xlafront._src.backend.host import Run
from xlafront._src.backend.lower import Program
from xlafront._src.base import xla
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.sharding import Sharding, SingleDeviceSharding, form_of, sharding_of

_NONES = repeat(None)


def buffer_on(x: ConcreteArray, sharding: Sharding) -> xla.Buffer:
    """A new buffer with the contents of `x`, laid out by `sharding`."""
    if x._host is None and x.sharding.num_devices == sharding.num_devices == 1:
        source, target = x.sharding._devices[0], sharding._devices[0]
        if source.client is target.client:
            return xla.copy_to(x._on_device(), sharding._devices, sharding._runtime(x.ndim))
    return sharding._upload(np.asarray(x._known(), order="C"), True)


def placed(x: ConcreteArray, sharding: Sharding, committed: bool) -> ConcreteArray:
    """A copy of `x` laid out by `sharding`."""
    return ConcreteArray(x.aval, form_of(x.aval, sharding, committed), buffer_on(x, sharding), None)


class Executable:
    """A compiled program, for operands of exactly the forms that it was lowered for.

    XLA checks only the byte size of an argument, so callers must key it on those forms.
    """

    def __init__(self, program: Program) -> None:
        self.loaded = load(program)
        self.in_forms = program.in_forms
        self.callbacks, self.donated = program.callbacks, program.donated
        self.replicated = SingleDeviceSharding(program.devices[0])
        self.out_avals = program.jaxpr.out_avals
        self.out_shardings = [self.replicated] * len(self.out_avals)
        outputs = list(zip(self.out_avals, self.out_shardings, strict=True))
        self.out_forms = [form_of(aval, sharding, program.committed) for aval, sharding in outputs]
        self.handlers = [
            xla.result_handler(xla.BufferType(aval.shape, aval.storage), s._runtime(aval.ndim))
            for aval, s in outputs
        ]
        placements = enumerate(zip(program.in_forms, program.in_shardings, strict=True))
        self.moves = {i: target for i, (form, target) in placements if sharding_of(form) != target}
        # Whether a call is nothing but `execute_sharded` on the operands' own buffers.
        self.is_direct = not (self.moves or self.donated or self.callbacks is not None)

    def __call__(self, args: Sequence[Any]) -> list[ConcreteArray]:
        if self.is_direct:
            results = self.loaded.execute_sharded(
                [x._on_device() if x._buffer is None else x._buffer for x in args]
            )
        elif self.callbacks is None:
            results = self.loaded.execute_sharded(self._buffers(args))
        else:
            buffers = self._buffers(args)
            results = Run(self.callbacks, self.replicated).execute(self.loaded, buffers)
        buffers = results.consume_with_handlers(self.handlers)
        return list(map(ConcreteArray, self.out_avals, self.out_forms, buffers, _NONES))

    def run_anywhere(self, args: Sequence[Any]) -> list[ConcreteArray]:
        """Call it on operands of the right types, wherever they are."""
        return self(
            [
                x if x.sharding == (there := sharding_of(form)) else placed(x, there, True)
                for x, form in zip(args, self.in_forms, strict=True)
            ]
        )

    def _buffers(self, args: Sequence[Any]) -> list[xla.Buffer]:
        """Nothing is given up until every operand has proved usable."""
        moves = self.moves
        buffers = [
            buffer_on(x, moves[i]) if i in moves else x._on_device() for i, x in enumerate(args)
        ]
        donated = [i for i in self.donated if i not in moves]
        if donated and len(set(map(id, buffers))) < len(buffers):
            # XLA cannot overwrite a buffer that is also another argument.
            for i in donated:
                buffers[i] = buffer_on(args[i], args[i].sharding)
            for i in donated:
                args[i].delete()
        else:
            for i in donated:
                buffers[i] = args[i]._surrender()
        return buffers
