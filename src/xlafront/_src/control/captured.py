"""The traced values that a custom rule closes over.

A rule may run long after the trace that it was written in has finished. So the values that it can
reach become operands of the call, and when the rule runs they are replaced by what those operands
have become. They are found by looking through its closure, which runs none of the user's code.
"""

import collections
import gc
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Trace, Tracer
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.types import ShapedArray

_MOST_OBJECTS = 20_000  # Beyond this, a missed tracer is reported as leaked when the rule runs.
_OPAQUE = (
    *(str, bytes, int, float, complex, type, type(None), np.ndarray, np.generic, np.dtype),
    *(types.ModuleType, types.CodeType, types.FrameType, types.GeneratorType),
    *(ConcreteArray, ShapedArray, Jaxpr, Primitive, Trace, Cache),
)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _referents(x: Any) -> list[Any]:
    if type(x) is not types.FunctionType:
        return gc.get_referents(x)
    found: list[Any] = [*(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__]
    if not x.__code__.co_filename.startswith(PACKAGE_ROOT):
        # Of a function's globals, follow only state and the functions of its own module: the other
        # globals would lead through the whole program.
        for value in map(x.__globals__.get, _global_names(x.__code__)):
            if isinstance(value, (Ref, Tracer, dict, list, tuple)) or (
                type(value) is types.FunctionType and value.__globals__ is x.__globals__
            ):
                found.append(value)
    return found


def captured_by(*roots: Any) -> list[Any]:
    """The tracers in scope, and the refs, that some functions or objects can reach."""
    seen: set[int] = set()
    found, queue = [], collections.deque(roots)
    while queue and len(seen) < _MOST_OBJECTS:
        x = queue.popleft()
        if issubclass(type(x), _OPAQUE) or id(x) in seen:
            continue
        seen.add(id(x))
        if issubclass(type(x), Tracer):
            if local.trace.may_use(x):
                found.append(x)
        elif type(x) is Ref:
            if x._contents is not None:
                found.append(x)
        else:
            queue.extend(_referents(x)[:_MOST_OBJECTS])
    return found


def call_replacing(
    captured: Sequence[Any],
    current: Sequence[Any],
    fun: Callable[..., Sequence[Any]],
    args: Sequence[Any],
) -> list[Any]:
    """`fun(*args)`, in which each captured value stands for its current counterpart."""
    replacements = {
        id(old): new for old, new in zip(captured, current, strict=True) if old is not new
    }
    if not replacements:
        return list(fun(*args))
    jaxpr, consts = stage(fun, [x.aval for x in args], revived=captured)
    return Closure(jaxpr, [replacements.get(id(x), x) for x in consts])(*args)
