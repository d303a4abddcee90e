"""JAX's helpers for wrapping flat functions, and for looking at the current trace."""

import contextlib
import dataclasses
import functools
import types
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT, function_name
from xlafront._src.core.trace import INTERNAL, Origin, Trace
from xlafront._src.values import tree


def get_opaque_trace_state(convention: str | None = None) -> Any:
    """A token that equals another only if both were taken under the same trace."""
    return weakref.ref(local.trace)


def find_top_trace(values: Sequence[Any]) -> Trace:
    return local.trace


def trace_state_clean() -> bool:
    return local.trace.parent is None


def debug_info(traced_for: str, fun: Callable[..., Any], *args: Any, **options: Any) -> Origin:
    return Origin(traced_for, function_name(fun))


@dataclasses.dataclass(frozen=True)
class WrappedFun:
    call_wrapped: Callable[..., Any]
    debug_info: Origin


def wrap_init(
    f: Callable[..., Any], params: dict[str, Any] | None = None, *, debug_info: Origin = INTERNAL
) -> WrappedFun:
    return WrappedFun(functools.partial(f, **params or {}), debug_info)


def flatten_fun(fun: WrappedFun, in_tree: Any) -> tuple[WrappedFun, Callable[[], Any]]:
    """From the leaves of `(args, kwargs)` to those of the result; and the result's treedef."""
    out_trees = []

    def flat(*leaves: Any) -> list[Any]:
        args, kwargs = in_tree.unflatten(leaves)
        results, out_tree = tree.flatten(fun.call_wrapped(*args, **kwargs))
        out_trees.append(out_tree)
        return results

    return WrappedFun(flat, fun.debug_info), lambda: out_trees[-1]


def flatten_fun_nokwargs(fun: WrappedFun, in_tree: Any) -> tuple[WrappedFun, Callable[[], Any]]:
    return flatten_fun(fun, tree.tuple_structure([in_tree, tree.structure({})]))


def transformation2(gen: Callable[..., Any], *applied: Any) -> Any:
    """Decorator for `gen(f, *static_args, *args)`. The result takes `(fun, *static_args)`."""
    if not applied:
        return functools.partial(transformation2, gen)
    fun, *static_args = applied
    return WrappedFun(functools.partial(gen, fun.call_wrapped, *static_args), fun.debug_info)


def transformation_with_aux2(gen: Callable[..., Any], *applied: Any, **options: bool) -> Any:
    """Likewise for `gen(f, store, *static_args, *args)`. Also gives a way to read the store."""
    if not applied:
        return functools.partial(transformation_with_aux2, gen)
    stored: list[Any] = []
    store = types.SimpleNamespace(store=stored.append)
    return transformation2(gen, applied[0], store, *applied[1:]), lambda: stored[-1]


def _driven(gen: Callable[..., Any], f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a generator that yields the arguments for `f`, gets its result, and yields its own."""
    steps = gen(*args, **kwargs)
    inner_args, inner_kwargs = next(steps)
    with contextlib.closing(steps):
        return steps.send(f(*inner_args, **inner_kwargs))


def transformation(gen: Callable[..., Any], *applied: Any) -> Any:
    return transformation2(functools.partial(_driven, gen), *applied)


def transformation_with_aux(gen: Callable[..., Any], *applied: Any) -> Any:
    def storing(f: Callable[..., Any], store: Any, /, *args: Any, **kwargs: Any) -> Any:
        result, aux = _driven(gen, f, *args, **kwargs)
        store.store(aux)
        return result

    return transformation_with_aux2(storing, *applied)


def cache(call: Callable[..., Any], *, explain: object = None) -> Callable[..., Any]:
    """JAX remembers `call(fun, ...)` for each wrapped function. Here it runs each time."""
    return call


excluded_paths: list[str] = [PACKAGE_ROOT]
register_exclusion = excluded_paths.append


def include_frame(frame: FrameType) -> bool:
    """Whether a frame is the user's: outside xlafront and the paths that libraries registered."""
    return not frame.f_code.co_filename.startswith(tuple(excluded_paths))


def api_boundary(fun: Callable[..., Any], **labels: Any) -> Callable[..., Any]:
    """JAX trims the tracebacks that pass through here. They stay whole under xlafront."""
    return fun
