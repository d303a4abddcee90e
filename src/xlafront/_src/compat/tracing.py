"""JAX's helpers for tracing flat functions, and for running the jaxprs that come of it."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT, function_name
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, Trace
from xlafront._src.extend.jaxprs import with_constvars
from xlafront._src.transforms.dce import dce
from xlafront._src.values import tree
from xlafront._src.values.convert import as_operand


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
    f: Callable[..., Any], params: dict[str, Any] | None = None, *, debug_info: Origin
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


def trace_to_jaxpr_dynamic(fun: WrappedFun, in_avals: Sequence[Any]) -> tuple[Jaxpr, Any, Any]:
    """A jaxpr, its result types, and the captured values, which are its first inputs."""
    flat = lambda *args: list(map(as_operand, fun.call_wrapped(*args)))
    jaxpr, consts = stage(flat, in_avals, fun.debug_info)
    return jaxpr, jaxpr.out_avals, consts


def dce_jaxpr(jaxpr: Jaxpr, used_outputs: Sequence[bool]) -> tuple[Jaxpr, list[bool]]:
    pruned, used_inputs = dce(with_constvars(jaxpr), tuple(used_outputs))
    return pruned, list(used_inputs)


def eval_jaxpr(jaxpr: Jaxpr, consts: Sequence[Any], *args: Any) -> list[Any]:
    return Closure(with_constvars(jaxpr))(*map(as_operand, (*consts, *args)))


def jaxpr_as_fun(closed_jaxpr: Jaxpr) -> Callable[..., list[Any]]:
    return functools.partial(eval_jaxpr, closed_jaxpr, closed_jaxpr.consts)


excluded_paths: list[str] = [PACKAGE_ROOT]
register_exclusion = excluded_paths.append


def include_frame(frame: FrameType) -> bool:
    """Whether a frame is the user's: outside xlafront and the paths that libraries registered."""
    return not frame.f_code.co_filename.startswith(tuple(excluded_paths))


def api_boundary(fun: Callable[..., Any], **labels: Any) -> Callable[..., Any]:
    """JAX trims the tracebacks that pass through here. They stay whole under xlafront."""
    return fun
