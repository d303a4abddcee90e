"""Options, and the state that each thread keeps while it traces."""

import contextlib
import dataclasses
import difflib
import operator
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol

from xlafront._src.base import options
from xlafront._src.base.generics import P, R
from xlafront._src.base.naming import named
from xlafront._src.base.options import GUARDS

RULE = "<rule>"  # See `Settings.inside`.


@dataclasses.dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Settings:
    """Everything besides its arguments that a trace or an executable may depend on.

    Instances are interned and compare by identity, so one of them stands for the whole context
    in each cache key.
    """

    enable_x64: bool = False
    disable_jit: bool = False
    enable_checks: bool = False
    check_tracer_leaks: bool = False
    eager_numpy: bool = True
    rewrites: bool = True
    tiered: bool = False
    debug_nans: bool = False
    debug_infs: bool = False
    debug_indices: bool = False
    debug_key_reuse: bool = False
    strict_shardings: bool = False
    numpy_dtype_promotion: str = "standard"
    numpy_rank_promotion: str = "allow"
    threefry_partitionable: bool = True
    default_prng_impl: str = "threefry2x32"
    default_matmul_precision: str | None = None
    default_device: Any = None
    platforms: str | None = None
    num_cpu_devices: int = -1
    cpu_enable_async_dispatch: bool = True
    enable_preemption_service: bool = True
    enable_recoverability: bool = False
    enable_compilation_cache: bool = True
    compilation_cache_dir: str | None = None
    compilation_cache_include_metadata_in_key: bool = False
    optimization_level: str = "UNKNOWN"
    memory_fitting_level: str = "UNKNOWN"
    disable_most_optimizations: bool = False
    # The rest is context that transformations set; `config.update` does not reach it.
    axis_sizes: tuple[tuple[Hashable, int], ...] = ()
    mesh: Any = None
    mesh_is_home: bool = False  # Whether it is from `set_mesh`, and so gets new arrays.
    checked_axes: frozenset[Hashable] = frozenset()  # The manual axes that `vma` tracks.
    kernel_grid: tuple[int | None, ...] = ()  # Inside a Pallas kernel, its known sizes.
    # Whether `checkify` will judge every operation, so that idle lanes must compute nothing wrong.
    checks_operations: bool = False
    metadata_scope: str = ""  # What `set_xla_metadata` has added to the scope.
    # True inside a callback from an accelerator, which takes no work until the callback returns.
    accelerator_waits: bool = False
    # The values of `make_user_context`, from `with` blocks and from `set_global`.
    user_values: frozenset[Any] = frozenset()
    global_user_values: frozenset[Any] = frozenset()
    inside: str | None = None  # Whose code is running; `base/strictness.py` explains.
    is_strict: bool = dataclasses.field(init=False)  # Whether an option may judge that code.

    def __post_init__(self) -> None:
        lenient = (self.numpy_dtype_promotion, self.numpy_rank_promotion) == ("standard", "allow")
        is_strict = (
            self.debug_indices or self.strict_shardings or not lenient
        ) and self.inside != RULE
        object.__setattr__(self, "is_strict", is_strict)

    @property
    def watches_values(self) -> bool:
        return self.debug_nans or self.debug_infs


_FIELDS = tuple(field.name for field in dataclasses.fields(Settings) if field.init)
_values = operator.attrgetter(*_FIELDS)
_DEFAULTS = Settings()
# The process-wide values of the options that are not among the `Settings`.
_reporting = options.REPORTING | options.IDLE | options.UNHEEDED | options.FIXED
_OPTIONS = {name: getattr(_DEFAULTS, name) for name in _FIELDS[: _FIELDS.index("axis_sizes")]}
_OPTIONS |= _reporting
# Weak, so that one lasts exactly as long as a thread or a cache key uses it.
_interned: "weakref.WeakValueDictionary[tuple[Any, ...], Settings]" = weakref.WeakValueDictionary()


class _EverUsed:
    """Features that are looked for only once some thread has used them, to spare other programs."""

    def __init__(self) -> None:
        self.transfer_guard = self.xla_metadata = False


ever_used = _EverUsed()


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    values: tuple[Any, ...] = tuple(map(changes.get, _FIELDS, _values(settings)))
    return _interned.get(values) or _interned.setdefault(values, Settings(*values))


def is_option(name: str) -> bool:
    return name in _OPTIONS or name in options.ALIASES


def _option_name(name: str) -> str:
    short = name.removeprefix("jax_")
    if not is_option(short):
        close = " or ".join(difflib.get_close_matches(short, _OPTIONS, 2))
        raise AttributeError(f"Unknown option {name!r}." + f" Did you mean {close}?" * bool(close))
    return options.ALIASES.get(short, short)


def _changes(name: str, value: Any) -> dict[str, Any]:
    """What setting an option changes. `transfer_guard` stands for all its directions."""
    default = _OPTIONS[name]
    value = options.parsed(name, value, default)
    if name in options.FIXED and options.departs(value, default):
        raise ValueError(
            f"xlafront cannot honour {name}={value!r}. It always behaves as with {default!r}."
        )
    if name in options.UNHEEDED and options.departs(value, default):
        warnings.warn(f"The option {name}={value!r} has no effect in xlafront.", stacklevel=3)
    if name != "transfer_guard" and name not in GUARDS:
        return {name: value}
    ever_used.transfer_guard |= value not in (None, "allow")
    return dict.fromkeys((name,) if name in GUARDS else (name, *GUARDS), value or "allow")


def _from_environment() -> Settings:
    names = [*options.ALIASES, *_OPTIONS]
    variables = [(options.jax_name(name), name) for name in names]
    variables += [(f"xlafront_{name}", name) for name in names]
    found: dict[str, Any] = {}
    for variable, name in variables:
        if variable.upper() in os.environ:
            found |= _changes(_option_name(name), os.environ[variable.upper()])
    _reporting.update({name: found[name] for name in _reporting.keys() & found})
    return _changed(_DEFAULTS, found)


class ThreadState(threading.local):
    """Class attributes are the process-wide values; a thread shadows them on its instance."""

    settings: Settings = _from_environment()
    overrides: dict[str, Any] = {}  # noqa: RUF012 (replaced, never mutated)
    trace: Any = None  # The current trace. `run/eager.py` makes the eval trace the default.
    source: Any = None  # When set, new equations take this location instead of the caller's.
    scope: str = ""  # The enclosing `named_scope`s, joined by slashes.
    unchecked: tuple[Any, ...] = ()  # Finished traces, for `check_tracer_leaks`.
    shadow: "_Shadow | None" = None

    def __reduce__(self) -> str:
        return "local"  # cloudpickle stores a wrapper's globals with it.


local = ThreadState()


def reporting(name: str) -> Any:
    """The value, in this thread, of an option that is not among the `Settings`."""
    return local.overrides.get(name, _reporting[name])


class _Shadow:
    """The attributes that one thread has set on `local`, within the reach of other threads."""

    def __init__(self) -> None:
        self.attributes = vars(local)

    def refresh(self) -> None:
        """Lay the thread's overrides over the process-wide settings."""
        if overrides := self.attributes.get("overrides"):
            self.attributes["settings"] = _changed(ThreadState.settings, overrides)
        else:
            self.attributes.pop("settings", None)


_shadows: "weakref.WeakSet[_Shadow]" = weakref.WeakSet()  # Each is kept alive by its thread.
_lock = threading.RLock()


def _apply(overrides: dict[str, Any]) -> None:
    with _lock:
        if local.shadow is None:
            local.shadow = _Shadow()
            _shadows.add(local.shadow)
        local.overrides = overrides
        local.shadow.refresh()


def set_globally(**changes: Any) -> None:
    """Change settings for all threads, except where they override them."""
    with _lock:
        ThreadState.settings = _changed(ThreadState.settings, changes)
        for shadow in list(_shadows):
            shadow.refresh()


def set_locally(**changes: Any) -> None:
    """Change settings for this thread, until further notice."""
    _apply(local.overrides | changes)


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change settings for this thread, inside a `with` block. Its end restores only those."""
    outer = local.overrides
    _apply(inner := outer | changes)
    try:
        yield
    finally:
        if local.overrides is not inner:  # The block has called `set_locally`.
            others = {name: x for name, x in local.overrides.items() if name not in changes}
            outer = others | {name: outer[name] for name in changes if name in outer}
        _apply(outer)


class Config:
    """The process-wide options. Names are JAX's, with or without the `jax_` prefix."""

    __slots__ = ()

    def update(self, name: str, val: Any) -> None:
        """Set an option for all threads."""
        name = _option_name(name)
        change = _changes(name, val)
        if name in _reporting:
            _reporting.update(change)
        set_globally(**change)

    def read(self, name: str) -> Any:
        """The value of an option in this thread."""
        name = _option_name(name)
        return reporting(name) if name in _reporting else getattr(local.settings, name)

    @property
    def values(self) -> dict[str, Any]:
        return {options.jax_name(name): self.read(name) for name in (*options.ALIASES, *_OPTIONS)}

    @property
    def x64_enabled(self) -> bool:
        return local.settings.enable_x64

    def __getattr__(self, name: str) -> Any:
        return self.read(name)


config = Config()


class Switch(Protocol):
    """A context manager that also decorates a function, which then runs inside it."""

    def __enter__(self) -> None: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> bool | None: ...
    def __call__(self, func: Callable[P, R], /) -> Callable[P, R]: ...


def switched(name: str, value: Any) -> Switch:
    return override(**_changes(_option_name(name), value))


def _switch(name: str, purpose: str) -> Callable[..., Switch]:
    def switch(new_val: Any = True) -> Switch:
        return switched(name, new_val)

    doc = f"""Context manager, for this thread: {purpose}.

    Inside it, the option `{name}` has the value `new_val`. `config.update` sets it for all threads.
    """
    return named(switch, name, doc)


enable_x64 = _switch("enable_x64", "allow 64-bit dtypes, and make them the default")
enable_checks = _switch("enable_checks", "run the IR checker on every jaxpr")
check_tracer_leaks = _switch("check_tracer_leaks", "raise as soon as a tracer outlives its trace")
eager_numpy = _switch("eager_numpy", "let small eager operations run on NumPy instead of XLA")
default_prng_impl = _switch("default_prng_impl", "choose the generator of new and of raw keys")
threefry_partitionable = _switch("threefry_partitionable", "choose which stream threefry gives")
debug_nans = _switch("debug_nans", "raise at the first operation that makes a NaN")
debug_infs = _switch("debug_infs", "raise at the first operation that makes an infinity")
debug_indices = _switch("debug_indices", "raise at the first index that is out of range")
debug_key_reuse = _switch("debug_key_reuse", "raise when a random key is used twice")
log_compiles = _switch("log_compiles", "log each trace and compilation")
explain_cache_misses = _switch("explain_cache_misses", "log why a jitted function traces again")
default_device = _switch("default_device", "choose where uncommitted computations run")
default_matmul_precision = _switch("default_matmul_precision", "choose the precision of products")
numpy_dtype_promotion = _switch("numpy_dtype_promotion", "allow or refuse implicit promotion")
numpy_rank_promotion = _switch("numpy_rank_promotion", "allow, report or refuse rank promotion")
async_effects = _switch("async_effects", "let a call return before its prints and checks")
transfer_guard = _switch("transfer_guard", "allow, log or disallow transfers of arrays")
transfer_guard_host_to_device = _switch(GUARDS[0], "guard transfers to devices")
transfer_guard_device_to_device = _switch(GUARDS[1], "guard transfers between devices")
transfer_guard_device_to_host = _switch(GUARDS[2], "guard transfers from accelerators")
strict_shardings = _switch("strict_shardings", "raise where a result's sharding is ambiguous")
no_tracing = _switch("no_tracing", "raise if a jitted function has to be traced")


def disable_jit(disable: bool = True) -> Switch:
    """Context manager, for this thread: run `jit` and control flow as plain Python.

    It takes `disable=False` to undo an enclosing one.
    """
    return override(disable_jit=bool(disable))
