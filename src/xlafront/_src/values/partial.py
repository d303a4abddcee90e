"""`Partial`, a partial application that is a pytree."""

import functools
from typing import Any

from xlafront._src.values import tree


class _Opaque:
    """Hides a `functools.partial`, which would otherwise be merged into the one around it."""

    def __init__(self, fun: Any) -> None:
        self.fun = fun

    func = property(lambda self: self.fun.func)
    args = property(lambda self: self.fun.args)
    keywords = property(lambda self: self.fun.keywords)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fun(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self.fun == (other.fun if isinstance(other, _Opaque) else other)

    def __hash__(self) -> int:
        return hash(self.fun)


class Partial(functools.partial):  # type: ignore[type-arg]
    """`functools.partial` as a pytree: the arguments are its leaves, the function is static."""

    def __new__(cls, func: Any, /, *args: Any, **kwargs: Any) -> "Partial":
        shielded = _Opaque(func) if isinstance(func, functools.partial) else func
        return super().__new__(cls, shielded, *args, **kwargs)


tree.register_node(
    Partial,
    lambda partial: ((partial.args, partial.keywords), partial.func),
    lambda func, children: Partial(func, *children[0], **children[1]),
)
