"""Between users' functions on pytrees and flat functions on arrays."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.source import function_name
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin
from xlafront._src.values import tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, as_operand, typeof
from xlafront._src.values.types import ShapedArray, ShapeDtypeStruct

_PYTREE_ADVICE = " Return arrays, or register the class with tree_util."


def positional_names(fun: Any, count: int) -> list[str]:
    """What `fun` calls its first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(fun).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return (named + [f"{rest}[{i}]" for i in range(count)])[:count]


def leaf_names(names: Sequence[str], treedefs: Sequence[Any]) -> list[str]:
    """`params['encoder'][2]` for each leaf of some named pytrees."""
    pairs = zip(names, treedefs, strict=True)
    return [name + path for name, treedef in pairs for path in tree.leaf_paths(treedef)]


def argument_names(fun: Any, args_tree: Any) -> list[str]:
    """The names of the leaves of a tuple of positional arguments."""
    children = args_tree.children()
    return leaf_names(positional_names(fun, len(children)), children)


def call_names(fun: Any, args_tree: Any, kwargs_tree: Any) -> list[str]:
    """The names of the leaves of positional and then keyword arguments."""
    keywords = leaf_names(kwargs_tree.node_data()[1], kwargs_tree.children())
    return argument_names(fun, args_tree) + keywords


def summary(value: Any) -> str:
    """A few words on a value, however large a pytree it is."""
    if isinstance(value, Array):
        return f"an array, {value.aval}"
    if isinstance(value, (tuple, list, dict)):
        return f"a {type(value).__name__} of {len(value)}"
    return f"{value!r:.60}" if tree.structure(value).num_nodes == 1 else f"a {type(value).__name__}"


def _no_value(*_: Any, aval: ShapedArray) -> Any:
    raise TypeError(
        f"A ShapeDtypeStruct ({aval}) has no value to compute with. It can stand for an array "
        "only where nothing runs, as in eval_shape and make_jaxpr."
    )


_valueless_p = Primitive("valueless", infer=lambda *, aval: aval, impl=_no_value, lower=_no_value)


def as_operands(
    leaves: Sequence[Any], describe: Callable[[int], str], advice: str = "", refs: bool = True
) -> list[Any]:
    """Arrays for the leaves of a pytree. `describe(i)` names leaf `i` if it is not array-like."""
    arrays = []
    for leaf in leaves:
        try:
            arrays.append(
                leaf if isinstance(leaf, Array) else (as_operand if refs else as_array)(leaf)
            )
        except TypeError:
            if isinstance(leaf, ShapeDtypeStruct) and local.trace.parent is not None:
                arrays.append(_valueless_p.bind(aval=typeof(leaf)))
                continue
            raise TypeError(
                f"{describe(len(arrays))} is {leaf!r:.60} of type {type(leaf).__name__}, which "
                f"is not an array or a scalar.{advice}"
            ) from None
    return arrays


def flatten_operands(value: Any, what: str) -> tuple[list[Any], Any]:
    """The leaves of a pytree as arrays, and its treedef. `what` names it in errors."""
    leaves, treedef = tree.flatten(value)
    return as_operands(leaves, lambda i: what + tree.leaf_paths(treedef)[i]), treedef


class FlatFunction:
    """`fun`, taking the leaves of its arguments and returning those of its result.

    Attributes:
        out_tree: the structure of the result, once it has been called.
    """

    out_tree: Any = None

    def __init__(self, fun: Callable[..., Any], args_tree: Any, name: str | None = None) -> None:
        self.fun, self.args_tree, self.name = fun, args_tree, name

    def __call__(self, *leaves: Any) -> list[Any]:
        results, self.out_tree = tree.flatten(self.fun(*self.args_tree.unflatten(leaves)))
        arrays = as_operands(results, self._describe, _PYTREE_ADVICE)
        for position, x in enumerate(arrays):
            if x.aval.kind == "r":
                raise TypeError(
                    f"{self._describe(position)} is a Ref, which cannot be returned. "
                    "Return ref[...] or freeze(ref)."
                )
        return arrays

    def _describe(self, position: int) -> str:
        path = tree.leaf_paths(self.out_tree)[position]
        return f"The result{path} of {self.name or function_name(self.fun)}"


def stage_tree(
    fun: Callable[..., Any], args_tree: Any, avals: Sequence[ShapedArray], transformation: str
) -> tuple[Closure, Any]:
    """Trace a user's function on a tuple of pytrees. Returns it and its result's treedef."""
    flat = FlatFunction(fun, args_tree)
    origin = Origin(transformation, function_name(fun), lambda: argument_names(fun, args_tree))
    return stage(flat, avals, origin), flat.out_tree


def check_callable(fun: Any, transformation: str) -> None:
    if not callable(fun):
        raise TypeError(
            f"{transformation} expects a function, got {summary(fun)}. Pass the function itself, "
            "without calling it, or write `lambda: ...`."
        )
