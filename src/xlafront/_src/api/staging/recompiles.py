"""What a jitted function has been called with, to say why it traces or compiles again."""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xlafront._src.api.arguments import static_key
from xlafront._src.api.trees import positional_names
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import Settings, reporting
from xlafront._src.base.errors import RecompilationWarning
from xlafront._src.base.source import describe, user_source, warn
from xlafront._src.base.stats import CountedName, Stats, logger
from xlafront._src.values import tree
from xlafront._src.values.forms import Form, Placed

WARN_AT = 10  # Signatures. Fewer are usual: a last, short batch; training and evaluation.
_COMPARED = 16  # How many of the latest signatures a new one is compared with.

_seen_code: Cache[Any, bool] = Cache(4096)  # Filled only under `explain_cache_misses`.


class Signature(NamedTuple):
    """One call. `statics` and `trees` hold its arguments by position or keyword."""

    settings: Settings
    statics: dict[int | str, Any]
    trees: dict[int | str, Any]
    forms: Sequence[Form]

    def leaves(self) -> dict[int | str, list[Form]]:
        forms = iter(self.forms)
        return {at: [next(forms) for _ in range(t.num_leaves)] for at, t in self.trees.items()}


class Change(NamedTuple):
    what: str
    remedy: str


def _place(form: Form) -> str:
    if not isinstance(form, Placed):
        return "uncommitted on the default device"
    return f"{'committed to' if form.committed else 'uncommitted on'} {form.sharding!s:.150}"


def _array_change(name: str, old: Form, new: Form) -> Change:
    a, b = (form.aval if isinstance(form, Placed) else form for form in (old, new))
    if a.shape != b.shape:
        return Change(f"{name} changed shape from {a} to {b}", "Pad it to one of a few sizes.")
    if str(a) != str(b):
        return Change(f"{name} changed type from {a} to {b}", "Convert it to one dtype.")
    if a.weak_type != b.weak_type:
        weak, strong = "weakly typed, like a Python scalar", "strongly typed"
        before, after = (weak, strong) if a.weak_type else (strong, weak)
        return Change(f"{name} was {before}, and is now {after}", "Give it a dtype.")
    return Change(f"{name} was {_place(old)}, and is now {_place(new)}", "Use device_put first.")


def _static_change(name: str, old: Any, new: Any) -> Change:
    if type(old) is type(new) and type(new).__eq__ is object.__eq__:
        return Change(
            f"the static argument {name} is another {type(new).__name__} object, and those "
            "compare by identity",
            "Make it once, or give its class __eq__ and __hash__.",
        )
    return Change(
        f"the static argument {name} changed from {old!r:.60} to {new!r:.60}",
        "If no shape or Python branch depends on it, do not mark it as static.",
    )


def _changes(fun: Any, old: Signature, new: Signature) -> Iterator[Change]:
    for option in (field.name for field in dataclasses.fields(Settings) if field.init):
        a, b = getattr(old.settings, option), getattr(new.settings, option)
        if a != b:
            yield Change(
                f"the setting {option} changed from {a!r:.60} to {b!r:.60}", "Set it once."
            )
    before, after = ({*call.statics, *call.trees} for call in (old, new))
    names = positional_names(fun, len(before | after))
    name = lambda at, suffix="": names[at] if isinstance(at, int) else at + suffix
    if before != after:
        a, b = (", ".join(name(at, "=") for at in sorted(x, key=str)) for x in (before, after))
        yield Change(f"it was called with ({a:.99}), now with ({b:.99})", "Call it in one way.")
    for at, value in new.statics.items():
        if at in old.statics and static_key(old.statics[at]) != static_key(value):
            yield _static_change(name(at), old.statics[at], value)
    old_leaves = old.leaves()
    for at, forms in new.leaves().items():
        if old.trees.get(at, new.trees[at]) != new.trees[at]:
            problem = tree.structure_mismatch(old.trees[at], new.trees[at])
            yield Change(f"{name(at)} changed structure: {problem}", "Keep one structure.")
        elif old_leaves.get(at, forms) != forms:
            for path, a, b in zip(
                tree.leaf_paths(new.trees[at]), old_leaves[at], forms, strict=True
            ):
                if a != b:
                    yield _array_change(name(at) + path, a, b)


def _wording(changes: Sequence[Change]) -> str:
    more = f"; and {len(changes) - 3} more" * (len(changes) > 3)
    return "; ".join(change.what for change in changes[:3]) + f"{more}. {changes[0].remedy}"


class History:
    """What all `jit` wrappers of one function share."""

    def __init__(self, name: str) -> None:
        self.traces: Cache[Any, Any] = Cache(1024)
        self.signatures: Cache[Any, Signature] = Cache(1024)
        self.name = CountedName(name)
        self.name.stats = Stats()
        self.warned = False
        self.runs = 0  # The new signatures that ran, and were not just part of another's trace.

    def add(self, fun: Any, key: Any, new: Signature, runs: bool) -> None:
        """Note a signature that is not among `signatures`."""
        self.runs += runs
        explains, warns = (
            reporting("explain_cache_misses"),
            runs and self.runs >= WARN_AT and not self.warned,
        )
        earlier = self.signatures.values()[: -_COMPARED - 1 : -1] if explains or warns else []
        self.signatures.put(key, new)
        changes = min((list(_changes(fun, old, new)) for old in earlier), key=len, default=[])
        if explains:
            self.explain(_wording(changes) if changes else self._why_first(fun))
        if warns and changes:
            self.warned = True
            warn(
                f"{self.name} keeps recompiling: it has met {self.runs} signatures. This time, "
                f"{_wording(changes)} explain_cache_misses() gives the reason each time.",
                RecompilationWarning,
            )

    def explain(self, reason: str) -> None:
        logger.warning("Cache miss for %s at %s: %s", self.name, describe(user_source()), reason)

    def _why_first(self, fun: Any) -> str:
        if self.name.stats.traces > 1:
            return "no earlier trace is left in its cache."
        while isinstance(fun, functools.partial):
            fun = fun.func
        code = getattr(inspect.unwrap(fun), "__code__", None)
        if code is not None and _seen_code.get((code.co_filename, code)):
            return (
                "it is a new function object, with the code of an earlier one. Make it once: "
                "each lambda, partial, bound method or inner def has a cache of its own."
            )
        _seen_code.put((code and code.co_filename, code), True)
        return "this is its first call."
