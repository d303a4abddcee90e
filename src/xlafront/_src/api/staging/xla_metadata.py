"""Attributes for XLA's passes, such as scheduling groups, on operations and on calls."""

import bisect
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from xlafront._src.api.trees import check_callable, flatten_operands, stage_tree
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.config import Switch, local, override
from xlafront._src.base.generics import P, R
from xlafront._src.base.source import LIBRARY, function_name, located
from xlafront._src.base.xla_metadata import Attributes, as_attributes, with_attributes
from xlafront._src.control.call import bind_call
from xlafront._src.control.marked_calls import metadata_call_p
from xlafront._src.core.boundary import boundary
from xlafront._src.core.primitive import Primitive
from xlafront._src.values import tree
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


def _mark_producer(ctx: Emitter, out: ShapedArray, x: Value, *, attributes: Attributes) -> Value:
    """Add to the scope that was recorded for the equation which made `x`, if one did."""
    sources = ctx.module.sources
    position = bisect.bisect_left(sources, int(x.name.removeprefix("%v")), key=lambda s: s[0])
    if position < len(sources) and sources[position][1] is not None:
        count, primitive, source = sources[position]
        code, offset, scope, notes = source or LIBRARY
        sources[position] = (
            count,
            primitive,
            (code, offset, with_attributes(scope, attributes), notes),
        )
    return x


_metadata_p: Primitive = Primitive(
    "xla_metadata_value",
    infer=lambda x, *, attributes: x,
    impl=lambda x, *, attributes: x._alias(),
    lower=_mark_producer,
    linear=True,
    transpose=lambda ct, x, *, attributes: [ct],
    elementwise=True,
)


@contextlib.contextmanager
def _marking(attributes: Attributes) -> Iterator[None]:
    """The option puts the attributes among the keys of all that is traced or compiled inside."""
    inherited = with_attributes(local.settings.metadata_scope, attributes)
    with (
        override(metadata_scope=inherited),
        located(local.source, with_attributes(local.scope, attributes)),
    ):
        yield


class _MarkedFunction:
    """A function that runs with attributes, as do its methods, such as a jitted one's `lower`."""

    def __init__(self, fun: Callable[..., Any], attributes: Attributes) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._attributes = fun, attributes

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _marking(self._attributes):
            return self._fun(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else functools.partial(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._fun, name)
        return _MarkedFunction(found, self._attributes) if callable(found) else found


class _Marker:
    """A context manager that can be used again, and a decorator."""

    def __init__(self, attributes: Attributes) -> None:
        self._attributes = attributes
        self._entered: list[contextlib.AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        self._entered.append(context := _marking(self._attributes))
        context.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__(None, None, None)

    def __call__(self, fun: Callable[..., Any]) -> Callable[..., Any]:
        return _MarkedFunction(fun, self._attributes)


def set_xla_metadata(x: Any = None, **kwargs: str | float) -> Any:
    """Give operations frontend attributes, which XLA's passes may read.

    Args:
        x: a pytree of arrays. The operations that made them are marked, but not their transposes.
        **kwargs: the attributes. XLA gets their values as strings.

    Returns:
        `x`. Without it, a context manager and decorator that marks every operation inside, and
        what transformations make of those.
    """
    attributes = as_attributes(kwargs)
    if x is None:
        return _Marker(attributes)
    with located(local.source, with_attributes(local.scope, ())):  # For `has_xla_metadata`.
        return tree.tree_map(lambda y: _metadata_p.bind(as_array(y), attributes=attributes), x)


def xla_metadata_call(f: Callable[..., Any] | None = None, /, **meta: str | float) -> Any:
    """Make `f` a call with the frontend attributes `meta`. Without `f`, return a decorator."""
    return xla_metadata_call2(f, meta)


def xla_metadata_call2(
    f: Any = None,
    /,
    metadata: Mapping[str, str | float] | None = None,
    *,
    ad_metadata: Mapping[str, str | float] | str = "same",
) -> Any:
    """Make a function a call with frontend attributes, which its derivatives keep or replace.

    Args:
        f: a function of pytrees of arrays. It may be left out, to get a decorator.
        metadata: the attributes of the call.
        ad_metadata: those of its linear and backward calls: "same", "drop", or others.

    Returns:
        A function like `f`.
    """
    if isinstance(f, Mapping) and metadata is None:
        f, metadata = None, f
    if f is None:
        return lambda fun: xla_metadata_call2(fun, metadata, ad_metadata=ad_metadata)
    check_callable(f, "xla_metadata_call")
    own = as_attributes({} if metadata is None else metadata)
    if not isinstance(ad_metadata, Mapping) and ad_metadata not in ("same", "drop"):
        raise TypeError(f'ad_metadata is "same", "drop" or a dict, not {ad_metadata!r:.60}.')
    derived = own if ad_metadata == "same" else ()
    if isinstance(ad_metadata, Mapping):
        derived = as_attributes(ad_metadata)
    params = {"name": function_name(f), "metadata": own, "ad_metadata": derived}

    @functools.wraps(f, updated=())
    @boundary
    def marked(*args: Any, **kwargs: Any) -> Any:
        operands, in_tree = flatten_operands((args, kwargs), "The argument (args, kwargs)")
        fun, avals = (lambda args, kwargs: f(*args, **kwargs)), [x.aval for x in operands]
        body, out_tree = stage_tree(fun, in_tree, avals, "xla_metadata_call")
        return out_tree.unflatten(bind_call(metadata_call_p, body, operands, params))

    return marked


def scheduling_group(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorator: make a function a call, whose operations XLA schedules as the group `name`."""
    return xla_metadata_call(scheduling_group=name)


def fuse_limit() -> Switch:
    """Context manager: ask XLA's TPU compiler to fuse nothing across the operations inside."""
    return set_xla_metadata(FUSE_LIMIT=True)


def must_fuse_call(
    identifier: object,
    buffering_level: int | None = None,
    kernel_window_bounds: Sequence[int] | None = None,
    output_window_bounds: Sequence[int] | None = None,
    scoped_vmem_limit_kib: int | None = None,
    integer_config: int | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Ask XLA's TPU compiler to make one fusion of a function.

    Args:
        identifier: names the fusion.
        buffering_level, kernel_window_bounds, output_window_bounds: its pipeline and its tiles.
        scoped_vmem_limit_kib: the vector memory that it may use.
        integer_config: the compiler's own code for a pipeline and tiles, in place of those three.

    Returns:
        A decorator.
    """
    listed = lambda bounds: None if bounds is None else ",".join(map(str, bounds))
    shape = {
        "buffering_level": buffering_level,
        "kernel_window_bounds": listed(kernel_window_bounds),
        "output_window_bounds": listed(output_window_bounds),
    }
    if integer_config is not None and (given := [k for k, x in shape.items() if x is not None]):
        raise ValueError(f"must_fuse_call takes integer_config or {given[0]}, but not both.")
    found = shape | {"scoped_vmem_limit_kib": scoped_vmem_limit_kib, "integer": integer_config}
    attributes = {name: str(x) for name, x in found.items() if x is not None}
    return xla_metadata_call(MUST_FUSE=str(identifier), **attributes)
