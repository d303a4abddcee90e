"""Keeps the options that judge the user's code from judging the library's.

Those options are `numpy_dtype_promotion`, `numpy_rank_promotion`, `debug_indices` and
`strict_shardings`. The library is written with the same operators and functions as its users'
programs, but it promotes, broadcasts and clamps on purpose. So while one of the options is on,
`Settings.inside` says whose code is running:

- None: the user's. Every check applies.
- A name: the library function that the user called. Only the checks made under that name apply,
  and they are the ones on its arguments.
- `RULE`: a rule, a lowering or a rewrite. No check applies.

Being a setting, it is part of every cache key: a trace made for the library never answers for the
user's own call. With the options off it stays None, and the wrappers here only pass the call on.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from xlafront._src.base.config import RULE, local, override

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


def judges(name: str) -> bool:
    """Whether a check made by the function `name` is about what the user wrote.

    A name with dots, such as "norm.pdf", goes by any of its parts.
    """
    inside = local.settings.inside
    return inside is None or inside in name.split(".")


def run_as_rule(fun: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call `fun` with no check applied. Hot paths test `Settings.is_strict` before they do this."""
    with override(inside=RULE):
        return fun(*args, **kwargs)


def as_rule(fun: F) -> F:
    """Decorator for a function that applies rules, and none of whose operations are the user's."""

    @functools.wraps(fun)
    def unjudged(*args: Any, **kwargs: Any) -> Any:
        if local.settings.is_strict:
            return run_as_rule(fun, *args, **kwargs)
        return fun(*args, **kwargs)

    return cast(F, unjudged)


def called_back(fun: F, inside: str | None = None) -> F:
    """`fun`, judged as the user's code wherever the library calls it; or as part of `inside`."""

    @functools.wraps(fun, updated=())
    def resumed(*args: Any, **kwargs: Any) -> Any:
        if local.settings.inside == inside:
            return fun(*args, **kwargs)
        with override(inside=inside):
            return fun(*args, **kwargs)

    return cast(F, resumed)
