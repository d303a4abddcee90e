"""`jit`."""

import copy
import dataclasses
import functools
import itertools
import sys
import time
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, Generic, NamedTuple, Self, overload

from xlafront._src.api.arguments import positions_in, resolve_arguments, static_key, wraps
from xlafront._src.api.staging.call_path import (
    Entries,
    Entry,
    write_call_path,
)
from xlafront._src.api.staging.histories import history_of
from xlafront._src.api.staging.inlining import Inline
from xlafront._src.api.staging.recompiles import Signature
from xlafront._src.api.staging.stages import Lowered, Traced
from xlafront._src.api.staging.symbolic import SymbolicShapes
from xlafront._src.api.trees import (
    FlatFunction,
    as_operands,
    check_callable,
    leaf_names,
    positional_names,
    summary,
)
from xlafront._src.backend.compile import forget
from xlafront._src.backend.request import Request
from xlafront._src.base.config import ever_used, local, override, reporting
from xlafront._src.base.generics import P, Q, R, T
from xlafront._src.base.source import Source, located, warn
from xlafront._src.base.stats import Stats, record
from xlafront._src.base.tracebacks import tidy
from xlafront._src.control.call import call
from xlafront._src.core.boundary import boundary, check_leaks
from xlafront._src.core.stage import Closure, evaluates_eagerly, stage
from xlafront._src.core.trace import Origin
from xlafront._src.ops.effects.refs import Ref
from xlafront._src.ops.parallel.layouts import in_layout
from xlafront._src.ops.parallel.placement import transfer
from xlafront._src.run.eager import EVAL
from xlafront._src.run.hot import executable_in
from xlafront._src.run.key_reuse import check_key_reuse
from xlafront._src.run.prepare import refuse_tracers
from xlafront._src.run.programs import (
    compile_jaxpr,
)
from xlafront._src.run.refs import runner_on_refs
from xlafront._src.runtime.devices import local_devices
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import has_state
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.convert import as_array, guard_numbers, is_array_like, typeof
from xlafront._src.values.forms import Placed, placed_type
from xlafront._src.values.layouts import Layout, LayoutChoice, split_format
from xlafront._src.values.sharding import Sharding, SingleDeviceSharding, as_sharding
from xlafront._src.values.types import ShapedArray, ShapeDtypeStruct

_STATIC_ADVICE = " Pass it as a static argument of its own (static_argnums or static_argnames)."
_flatten, _READY = tree.flatten, (ConcreteArray, Ref)


class Call(NamedTuple):
    """One call's arguments. `statics` maps positions and names to the static ones."""

    leaves: list[Any]
    in_tree: Any
    statics: dict[int | str, Any]
    static_key: tuple[Any, ...]


class Jitted(Generic[P, R]):
    """A function that is traced and compiled once per signature."""

    # Outside `__dict__`, which `functools.wraps` would overwrite with that of another function.
    __slots__ = (
        *("_fun", "_history", "_name", "_traces", "_executables", "_inline", "_options"),
        *("_static", "_has_static", "_donate", "_in_shardings", "_out_shardings", "_symbolic"),
        *("__dict__", "__weakref__"),
    )
    __name__: str
    __wrapped__: Callable[P, R]
    _source: Source | None = None  # Of its equations; None gives each its own.
    _reports = True  # Whether its traces and cache misses are the user's business.

    def __init__(
        self,
        fun: Callable[P, R],
        *,
        static_argnums: Any = None,
        static_argnames: Any = None,
        donate_argnums: Any = None,
        donate_argnames: Any = None,
        in_shardings: Any = None,
        out_shardings: Any = None,
        inline: bool | Inline = False,
        compiler_options: dict[str, Any] | None = None,
        symbolic_shapes: Any = None,
        symbolic_constraints: Sequence[str] = (),
    ) -> None:
        check_callable(fun, "jit")
        wraps(fun)(self)
        self._fun, self._history, self._inline = fun, history_of(fun), inline
        self._name, self._traces = self._history.name, self._history.traces
        self._static = resolve_arguments(fun, static_argnums, static_argnames, "static")
        self._donate = resolve_arguments(fun, donate_argnums, donate_argnames, "donate")
        for static, donated in zip(self._static, self._donate, strict=True):
            if both := set(static) & set(donated):
                raise ValueError(f"Arguments {both} of {self._name} are both static and donated.")
        self._has_static = any(self._static)
        self._in_shardings, self._out_shardings = in_shardings, out_shardings
        self._options = tuple((compiler_options or {}).items())
        if symbolic_shapes is None and symbolic_constraints:
            raise ValueError(f"{self._name} has symbolic_constraints, but no symbolic_shapes.")
        self._symbolic = None
        if symbolic_shapes is not None:
            self._symbolic = SymbolicShapes(symbolic_shapes, symbolic_constraints)
        self._executables = Entries(Jitted._call_by_key)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:  # As `boundary` does, without the cost of a wrapper.
            return self._executables.first(self, args, kwargs)
        except Exception as error:
            tidy(error)
            raise

    def _call_by_key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if ever_used.transfer_guard and self._reports and evaluates_eagerly():
            guard_numbers(self._parse(args, kwargs).leaves)
        if local.trace is not EVAL:
            return self._call_slowly(self._parse(args, kwargs), args, kwargs)
        leaves: Any = args
        in_tree = statics_key = None
        statics: dict[int | str, Any] = {}
        if kwargs or self._has_static:
            leaves, in_tree, statics, statics_key = self._parse(args, kwargs)
        else:
            for x in args:
                if type(x) is not ConcreteArray:  # Plain arrays need no treedef.
                    leaves, in_tree = _flatten(args)
                    break
        try:
            leaves = [x if type(x) in _READY else as_array(x) for x in leaves]
            key = (local.settings, in_tree, statics_key, *[x._form for x in leaves])
        except (AttributeError, TypeError):
            return self._call_slowly(self._parse(args, kwargs), args, kwargs)
        entry = self._executables.get(key)
        if entry is None:
            return self._call_slowly(self._parse(args, kwargs), args, kwargs, key)
        if entry.has_earned_path():
            self._executables.add_path(write_call_path(entry, args, kwargs, statics))
        return entry.out_tree.unflatten(entry.run([*entry.consts, *leaves]))

    def _parse(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        if not self._has_static:
            return Call(*_flatten((args, kwargs)), {}, ())
        numbers, names = self._static
        statics: dict[int | str, Any] = {i: args[i] for i in positions_in(numbers, len(args))}
        statics.update((name, kwargs[name]) for name in names if name in kwargs)
        dynamic_args = tuple([x for i, x in enumerate(args) if i not in statics])
        dynamic_kwargs = {name: x for name, x in kwargs.items() if name not in statics}
        key = tuple([(where, static_key(x)) for where, x in statics.items()])
        try:
            hash(key)
        except TypeError:
            raise self._unhashable(statics, len(args)) from None
        return Call(*_flatten((dynamic_args, dynamic_kwargs)), statics, key)

    def _unhashable(self, statics: dict[int | str, Any], count: int) -> ValueError:
        for where, value in statics.items():
            try:
                hash(value)
            except TypeError:
                name = (
                    positional_names(self._fun, count)[where] if isinstance(where, int) else where
                )
                return ValueError(
                    f"Non-hashable static arguments are not supported: {name} of {self._name} "
                    f"is {summary(value)}. Pass a tuple or another immutable value, or "
                    "do not mark it as static."
                )
        return ValueError(f"A static argument of {self._name} cannot be hashed.")

    def _slots(self, parsed: Call) -> list[tuple[int | str, Any]]:
        """The position or name, and the treedef, of each argument that is not static."""
        positional, keywords = parsed.in_tree.children()
        count = len(positional.children()) + sum(isinstance(i, int) for i in parsed.statics)
        places = [i for i in range(count) if i not in parsed.statics] + keywords.node_data()[1]
        return list(zip(places, positional.children() + keywords.children(), strict=True))

    def _names(self, parsed: Call) -> list[str]:
        slots = self._slots(parsed)
        names = positional_names(self._fun, len(slots) + len(parsed.statics))
        labels = [names[where] if isinstance(where, int) else where for where, _ in slots]
        return leaf_names(labels, [treedef for _, treedef in slots])

    def _operands(self, parsed: Call, leaves: Sequence[Any]) -> list[Any]:
        describe = lambda i: f"The argument {self._names(parsed)[i]} of {self._name}"
        return as_operands(leaves, describe, _STATIC_ADVICE)

    def _note(self, parsed: Call, operands: Sequence[Any], is_call: bool) -> None:
        if not self._reports or self._symbolic:
            return
        forms = [getattr(x, "_form", None) or getattr(x, "aval", x) for x in operands]
        key = (local.settings, parsed.in_tree, parsed.static_key, *forms)
        if self._history.signatures.get(key) is None:
            signature = Signature(local.settings, parsed.statics, dict(self._slots(parsed)), forms)
            self._history.add(self._fun, key, signature, is_call and evaluates_eagerly())

    def _stage(
        self, parsed: Call, avals: Sequence[ShapedArray], operands: Sequence[Any] | None = None
    ) -> tuple[Closure, Any]:
        """`operands` are given if this is a call, and not only a trace."""
        if self._symbolic is None:
            return self._stage_exactly(parsed, avals, operands)
        trace, names = functools.partial(self._stage_exactly, parsed), lambda: self._names(parsed)
        is_final = operands is not None and local.trace is EVAL
        return self._symbolic.stage(trace, parsed.in_tree, avals, self._name, names, is_final)

    def _stage_exactly(
        self, parsed: Call, avals: Sequence[ShapedArray], operands: Sequence[Any] | None = None
    ) -> tuple[Closure, Any]:
        key = (local.settings, parsed.in_tree, parsed.static_key, *avals)
        found = self._traces.get(key)
        if found is not None:
            return found
        start, statics, outline = time.perf_counter(), parsed.statics, parsed._replace(leaves=[])

        def with_statics(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            args = list(args)
            for position in sorted(i for i in statics if isinstance(i, int)):
                args.insert(position, statics[position])
            named = {name: x for name, x in statics.items() if isinstance(name, str)}
            return self._fun(*args, **kwargs, **named)

        if self._reports and reporting("no_tracing"):
            raise RuntimeError(
                f"{self._name} has to be traced for this call, but no_tracing is on."
            )
        flat = FlatFunction(with_statics, parsed.in_tree, self._name)
        origin = Origin("jit", self._name, lambda: self._names(outline))
        # The trace will serve other callers too, so it takes no more of the scope than its key has.
        with located(self._source, scope=local.settings.metadata_scope):
            found = stage(flat, avals, origin), flat.out_tree
        if local.unchecked:
            check_leaks()
        if self._reports:
            record("trace", self._name, start, avals)
        if found[0].is_reusable:
            self._traces.put(key, found)
            self._note(parsed, operands or avals, operands is not None)
        elif self._reports and reporting("explain_cache_misses"):
            self._history.explain("it closes over a traced value, so no trace of it is kept.")
        return found

    def _places_of(self, parsed: Call) -> list[Any]:
        """What `in_shardings` says about each leaf."""
        prefix = self._in_shardings
        prefix = (tuple(prefix) if isinstance(prefix, list) else prefix, None)
        what = f"in_shardings of {self._name}"
        return tree.broadcast_prefix(prefix, parsed.in_tree, what)

    def _as_placed(self, parsed: Call, avals: list[ShapedArray]) -> list[ShapedArray]:
        """The types of the arguments once `in_shardings` has moved them."""
        if self._in_shardings is None:
            return avals
        pairs = zip(avals, _as_shardings(self._places_of(parsed)), strict=True)
        return [a if s is None else placed_type(a, s) for a, s in pairs]

    def _request(self, parsed: Call, closure: Closure, out_tree: Any) -> Request:
        request = Request(self._name, options=self._options)
        offset = len(closure.consts)
        if any(self._donate):
            slots = self._slots(parsed)
            count = sum(isinstance(i, int) for i in (*parsed.statics, *(i for i, _ in slots)))
            chosen = {*positions_in(self._donate[0], count), *self._donate[1]}
            flags = [where in chosen for where, treedef in slots for _ in range(treedef.num_leaves)]
            donated = tuple(offset + i for i, flag in enumerate(flags) if flag)
            request = dataclasses.replace(request, donated=donated)
        if self._in_shardings is not None:
            given = [*[None] * offset, *self._places_of(parsed)]
            request = dataclasses.replace(
                request, in_shardings=_as_shardings(given), in_layouts=_as_layouts(given)
            )
        if self._out_shardings is not None:
            what = f"out_shardings of {self._name}"
            found = tree.broadcast_prefix(self._out_shardings, out_tree, what)
            request = dataclasses.replace(
                request, out_shardings=_as_shardings(found), out_layouts=_as_layouts(found)
            )
        return request

    def _call_slowly(
        self, parsed: Call, args: Sequence[Any], kwargs: dict[str, Any], key: Any = None
    ) -> Any:
        if local.settings.disable_jit:
            return self._fun(*args, **kwargs)
        operands = self._operands(parsed, parsed.leaves)
        closure, out_tree = self._stage(
            parsed, self._as_placed(parsed, [x.aval for x in operands]), operands
        )
        if local.trace is not EVAL:
            if self._in_shardings is None and self._out_shardings is None:
                return out_tree.unflatten(self._bind(closure, operands))
            request = self._request(parsed, closure, out_tree)
            own = slice(len(closure.consts), None)
            operands = _constrained(operands, request.in_shardings[own], request.in_layouts[own])
            results = self._bind(closure, operands)
            return out_tree.unflatten(
                _constrained(results, request.out_shardings, request.out_layouts)
            )
        self._note(parsed, operands, True)  # A known trace may meet a new placement.
        if local.settings.debug_key_reuse:  # With no key, the next call is checked too.
            check_key_reuse(closure.jaxpr, [*closure.consts, *operands])
            with override(debug_key_reuse=False):
                return self._run(parsed, closure, out_tree, operands, None)
        return self._run(parsed, closure, out_tree, operands, key)

    def _run(
        self, parsed: Call, closure: Closure, out_tree: Any, operands: Sequence[Any], key: Any
    ) -> Any:
        closure = prune(closure)
        operands = [*closure.consts, *operands]
        request = self._request(parsed, closure, out_tree)
        if all(isinstance(x, ConcreteArray) for x in operands) and not has_state(closure.jaxpr):
            executable = self._compile(closure, tuple([x._form for x in operands]), request)
        else:
            refuse_tracers(operands)
            executable = runner_on_refs(closure.jaxpr, request)
        if key is not None:
            self._executables.put(key, Entry(executable, closure.consts, out_tree))
        return out_tree.unflatten(executable(operands))

    def _bind(self, closure: Closure, operands: Sequence[Any]) -> list[Any]:
        if self._options and not evaluates_eagerly():
            warn(
                f"The compiler_options of {self._name} have no effect here, where it is part of "
                "another program. Give them to the outermost jit."
            )
        elif self._options:
            return call(closure, operands, self._name, self._options)
        return closure(*operands) if self._inline else call(closure, operands, self._name)

    def _compile(self, closure: Closure, forms: tuple[Any, ...], request: Request) -> Any:
        return compile_jaxpr(closure.jaxpr, forms, request)

    @boundary
    def trace(self, /, *args: Any, **kwargs: Any) -> Traced:
        """Trace without running. Arguments may be `ShapeDtypeStruct`s."""
        return self._trace(args, kwargs, prune)

    def _trace(self, args: Any, kwargs: Any, simplify: Callable[[Closure], Closure]) -> Traced:
        parsed = self._parse(args, kwargs)
        abstract = lambda x: not is_array_like(x) and hasattr(x, "shape") and hasattr(x, "dtype")
        self._operands(parsed, [0 if abstract(x) else x for x in parsed.leaves])
        avals = self._as_placed(parsed, [typeof(x) for x in parsed.leaves])
        closure, out_tree = self._stage(parsed, avals)
        closure = simplify(closure)
        forms = list(map(_form, parsed.leaves, avals))
        request = self._request(parsed, closure, out_tree)
        names = functools.partial(self._names, parsed._replace(leaves=[]))
        return Traced(closure, forms, request, parsed.in_tree, out_tree, names)

    @boundary
    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Trace and lower to StableHLO, without compiling."""
        return self.trace(*args, **kwargs).lower()

    @boundary
    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        """The shapes and dtypes of the result."""
        return self.trace(*args, **kwargs).out_info

    def compile_stats(self) -> Stats:
        """The function's traces and compilations so far, and their times."""
        return dataclasses.replace(self._name.stats)

    def clear_cache(self) -> None:
        """Forget the function's traces, and free its executables."""
        executables = [executable_in(entry.run) for entry in self._executables.values()]
        forget([executable.loaded for executable in executables if executable is not None])
        self._history.signatures.clear()
        self._traces.clear()
        self._executables.clear()

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload  # With no annotation on its first parameter, it may be a static method.
    def __get__(
        self: "Jitted[Concatenate[object, Q], R]", instance: object, owner: Any = None
    ) -> Callable[..., R]: ...
    @overload
    def __get__(
        self: "Jitted[Concatenate[T, Q], R]", instance: T, owner: Any = None
    ) -> Callable[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: Any = None) -> Self: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """A function is its own copy. A bound method or a callable object is copied anew."""
        recipe = self.__reduce__()
        if isinstance(recipe, str) or (fun := copy.deepcopy(self._fun, memo)) is self._fun:
            return self
        return recipe[0](fun)

    def __reduce__(self) -> Any:
        if self._is_importable():
            return vars(self)["__qualname__"]
        options = {
            "static_argnums": self._static[0],
            "static_argnames": self._static[1],
            "donate_argnums": self._donate[0],
            "donate_argnames": self._donate[1],
            "in_shardings": self._in_shardings,
            "out_shardings": self._out_shardings,
            "inline": self._inline,
            "compiler_options": dict(self._options),
        }
        if self._symbolic is not None:
            options["symbolic_shapes"] = self._symbolic.specs
            options["symbolic_constraints"] = self._symbolic.scope._texts
        return functools.partial(jit, **options), (self._fun,)

    def _is_importable(self) -> bool:
        found = sys.modules.get(self.__module__)
        for name in vars(self).get("__qualname__", "").split("."):
            found = getattr(found, name, None)
        return found is self

    def __repr__(self) -> str:
        return f"<jit of {self._fun!r}>"


def _form(x: Any, aval: ShapedArray) -> Any:
    if isinstance(x, ConcreteArray):
        return x._form
    sharding = x.sharding if isinstance(x, ShapeDtypeStruct) else None
    return aval if sharding is None else Placed(aval, as_sharding(sharding), True, x._layout)


def _as_shardings(entries: Sequence[Any]) -> tuple[Sharding | None, ...]:
    places = [split_format(entry)[1] for entry in entries]
    return tuple([None if place is None else as_sharding(place) for place in places])


def _as_layouts(entries: Sequence[Any]) -> tuple[LayoutChoice, ...]:
    layouts = tuple([split_format(entry)[0] for entry in entries])
    return layouts if any(layouts) else ()


def _constrained(
    values: Sequence[Any], shardings: Sequence[Sharding | None], layouts: Sequence[LayoutChoice]
) -> list[Any]:
    def constrain(x: Any, sharding: Sharding | None, layout: LayoutChoice) -> Any:
        x = transfer(x, sharding)
        return in_layout(x, layout) if isinstance(layout, Layout) else x

    rows = itertools.zip_longest(values, shardings, layouts)
    return [x if x.aval.kind == "r" else constrain(x, to, layout) for x, to, layout in rows]


@overload
def jit(
    fun: Callable[P, R],
    /,
    *,
    in_shardings: Any = None,
    out_shardings: Any = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    keep_unused: bool = False,
    device: Any = None,
    backend: str | None = None,
    inline: bool | Inline = False,
    compiler_options: dict[str, Any] | None = None,
    symbolic_shapes: Any = None,
    symbolic_constraints: Sequence[str] = (),
) -> Jitted[P, R]: ...
@overload
def jit(
    *,
    in_shardings: Any = None,
    out_shardings: Any = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    keep_unused: bool = False,
    device: Any = None,
    backend: str | None = None,
    inline: bool | Inline = False,
    compiler_options: dict[str, Any] | None = None,
    symbolic_shapes: Any = None,
    symbolic_constraints: Sequence[str] = (),
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
@boundary
def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    in_shardings: Any = None,
    out_shardings: Any = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    keep_unused: bool = False,
    device: Any = None,
    backend: str | None = None,
    inline: bool | Inline = False,
    compiler_options: dict[str, Any] | None = None,
    symbolic_shapes: Any = None,
    symbolic_constraints: Sequence[str] = (),
) -> Any:
    """Compile a function with XLA, once for each signature that it is called with.

    A signature is the arguments' structure, shapes and dtypes, and the values of the static ones.
    The function's Python code runs only when it is traced for a new signature.

    Args:
        fun: takes and returns pytrees of arrays. Without it, `jit` returns a decorator.
        in_shardings, out_shardings: tree prefixes of the arguments and of the result, of shardings
            or `Format`s.
        static_argnums, static_argnames: arguments that stay Python values while tracing. They must
            be hashable, and each new value compiles again.
        donate_argnums, donate_argnames: arguments whose memory the result may reuse. Those that it
            does reuse are deleted.
        keep_unused: has no effect, as unused arguments are always kept.
        device, backend: where to run; short for `out_shardings` on one device.
        inline: inside another trace, splice the function in instead of leaving a call.
        compiler_options: XLA's options, by name.
        symbolic_shapes: a tree prefix of the positional arguments that are not static, of strings
            such as `"batch, ..."` and Nones. The function is then traced once for all sizes of
            the named axes, though XLA still compiles it for each. See `export.symbolic_shape`.
        symbolic_constraints: what is known about those sizes, such as `["batch >= 2"]`.

    Returns:
        A function like `fun`. Its methods `trace` and `lower` stop before running it.

    Example:
        >>> @xf.jit(static_argnames="count")
        ... def doubled_head(x, count):
        ...     return 2 * x[:count]
        >>> print(doubled_head(xnp.arange(5), count=3))
        [0 2 4]
    """
    if device is not None or backend is not None:
        out_shardings = SingleDeviceSharding(device or local_devices(backend=backend)[0])
    decorate = functools.partial(
        Jitted,
        static_argnums=static_argnums,
        static_argnames=static_argnames,
        donate_argnums=donate_argnums,
        donate_argnames=donate_argnames,
        in_shardings=in_shardings,
        out_shardings=out_shardings,
        inline=inline,
        compiler_options=compiler_options,
        symbolic_shapes=symbolic_shapes,
        symbolic_constraints=symbolic_constraints,
    )
    return decorate if fun is None else decorate(fun)
