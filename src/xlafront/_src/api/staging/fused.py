"""Library functions of a few operations, which are one program when they are evaluated eagerly."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from xlafront._src.api.staging.call_path import Entries, Entry, write_call_path
from xlafront._src.base.config import local
from xlafront._src.base.source import LIBRARY, located
from xlafront._src.core.primitive import ONE_PASS
from xlafront._src.core.stage import stage_with
from xlafront._src.run import relay
from xlafront._src.run.eager import EVAL
from xlafront._src.run.hot import cheap_runner
from xlafront._src.transforms.dce import prune
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import ConcreteArray, Literal
from xlafront._src.values.convert import as_array

F = TypeVar("F", bound=Callable[..., Any])
Operands = Mapping[int | str, Any]  # By position or by keyword.

_OPTIONS = frozenset([type(None), bool, int, float, str])
_UNFUSED = Entry(list, (), tree.LEAF)  # Stands for a signature that is not worth a program.
_WIDE_INTEGERS = dtypes.int32, dtypes.int64


def fused(*operands: str, name: str = "", same_bits: bool = False) -> Callable[[F], F]:
    """Decorator for a function whose parameters with these names take arrays.

    An eager call is traced once for each signature, and runs as a `composite` does. So a large
    operand is read once, and the function's own Python code is skipped. Under a transformation, or
    with arguments of an unusual kind, the function is simply called.
    """

    def decorate(fun: F) -> F:
        parameters = inspect.signature(fun).parameters
        places = {*operands, *map(list(parameters).index, operands)}

        def by_key(_: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            arrays: dict[int | str, Any] = {}
            options: dict[int | str, Any] = {}
            parts: list[Any] = [local.settings, *sorted(kwargs)]
            given: list[tuple[int | str, Any]] = [*enumerate(args), *sorted(kwargs.items())]
            for where, x in given:
                if x is None or where not in places:
                    if type(x) not in _OPTIONS and not _is_option(x):
                        return fun(*args, **kwargs)
                    options[where] = x
                    parts += type(x), x
                elif type(x) is ConcreteArray or (x := _as_operand(x, args, kwargs)) is not None:
                    arrays[where] = x
                    parts.append(x._form)
                else:
                    return fun(*args, **kwargs)
            entry = entries.get(key := tuple(parts)) or entries.put(
                key, _entry(fun, args, kwargs, arrays, name or fun.__name__, same_bits)
            )
            if entry is _UNFUSED:
                return fun(*args, **kwargs)
            if entry.has_earned_path():
                entries.add_path(write_call_path(entry, args, kwargs, options))
            return entry.out_tree.unflatten(entry.run([*entry.consts, *arrays.values()]))

        entries = Entries(by_key)

        @functools.wraps(fun)
        def call(*args: Any, **kwargs: Any) -> Any:
            if local.trace is not EVAL:
                return fun(*args, **kwargs)
            return entries.first(None, args, kwargs)

        return cast(F, call)

    return decorate


def _is_option(x: object) -> bool:
    if type(x) is tuple:
        return all([type(item) is int for item in x])
    return isinstance(x, (np.dtype, type))


def _as_operand(x: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`x` as an array, or None if a function could treat that differently."""
    if type(x) is int:  # Beside a narrow or an unsigned integer, it is checked for overflow.
        others = [y for y in (*args, *kwargs.values()) if isinstance(y, ConcreteArray)]
        is_checked = any([y.aval.kind in "iu" and y.dtype not in _WIDE_INTEGERS for y in others])
        return None if is_checked or abs(x) >= 2**31 else as_array(x)
    is_plain = type(x) in (float, bool, Literal) or (type(x) is np.ndarray and x.dtype.kind == "f")
    return as_array(x) if is_plain else None


def _entry(
    fun: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    arrays: Operands,
    name: str,
    same_bits: bool,
) -> Entry:
    """A plain call is better if it has something to report, or nothing to compute."""
    settings = local.settings
    if settings.disable_jit or settings.is_strict or settings.watches_values:
        return _UNFUSED

    def flat(*tracers: Any) -> tuple[list[Any], tree.PyTreeDef]:
        given = dict(zip(arrays, tracers, strict=True))
        keywords = {where: given.get(where, x) for where, x in kwargs.items()}
        return tree.flatten(fun(*[given.get(i, x) for i, x in enumerate(args)], **keywords))

    try:
        with located(LIBRARY, scope=local.settings.metadata_scope):
            closure, out_tree = stage_with(flat, [x.aval for x in arrays.values()])
    except Exception:  # The plain call raises it again, unless tracing was the cause.
        return _UNFUSED
    jaxpr, consts = prune(closure)
    if jaxpr.effects or not jaxpr.eqns:
        return _UNFUSED
    forms = tuple([x._form for x in (*consts, *arrays.values())])
    run = cheap_runner(jaxpr, forms, name.lstrip("_"), same_bits)
    largest = max([aval.size for aval in jaxpr.in_avals], default=0)
    if out_tree == tree.LEAF and jaxpr.out_avals[0].size <= ONE_PASS < largest:
        return Entry(lambda xs: [relay.mark(run(xs)[0], relay.STEPS_ON_XLA)], consts, out_tree)
    return Entry(run, consts, out_tree)
