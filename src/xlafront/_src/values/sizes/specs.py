"""Symbolic shapes, as users write them."""

import re
from collections.abc import Sequence
from typing import Any

from xlafront._src.values import tree
from xlafront._src.values.convert import typeof
from xlafront._src.values.sizes.dims import Size, SymbolicScope, is_symbolic_dim, parse_size
from xlafront._src.values.types import ShapeDtypeStruct


def _scope_for(constraints: Sequence[str], scope: SymbolicScope | None) -> SymbolicScope:
    if scope is not None and constraints:
        raise ValueError("Give either `scope` or `constraints`. A scope has its own constraints.")
    return scope or SymbolicScope(constraints)


def _entries(text: str) -> list[str]:
    """The parts between the commas that no parentheses enclose, but those around all of it."""
    entries, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            entries.append("")
        else:
            entries[-1] += character
    if len(entries) == 1 and (inner := re.fullmatch(r"\s*\(((?:[^()]|\([^()]*\))*)\)\s*", text)):
        return _entries(inner[1])
    entries = [entry.strip() for entry in entries]
    return entries if entries[-1] else entries[:-1]


def symbolic_shape(
    shape_spec: str | None,
    *,
    constraints: Sequence[str] = (),
    scope: SymbolicScope | None = None,
    like: Sequence[int | None] | None = None,
) -> tuple[Size, ...]:
    """A shape whose sizes may be expressions in variables, each of which is at least one.

    Args:
        shape_spec: sizes with commas between them, such as `"batch, 2*n + 1, 3"`. An `_` stands for
            one size of `like`, and a final `...` for all its remaining ones. None means `"..."`.
        constraints: what else is known about the variables; see `SymbolicScope`.
        scope: that of other sizes, so that both share their variables.
        like: a shape of the same rank, whose sizes fill the placeholders.

    Returns:
        A tuple of integers and symbolic sizes.

    Example:
        >>> b, t = xf.export.symbolic_shape("b, t", constraints=["t >= 4"])
        >>> (b * t * 6) // 3, t - 1 > 2
        (2*b*t, True)
    """
    scope = _scope_for(constraints, scope)
    if not isinstance(shape_spec, str | None):
        raise ValueError(f"A symbolic shape is a string or None, got {shape_spec!r:.80}.")
    entries = _entries("..." if shape_spec is None else shape_spec)
    if like is None and {"_", "..."} & set(entries):
        raise ValueError(f"The placeholders in {shape_spec!r} need a shape as `like`.")
    if like is None:
        return tuple(parse_size(entry, scope) for entry in entries)
    if entries[-1:] == ["..."]:
        entries[-1:] = ["_"] * (len(like) - len(entries) + 1)
    if len(entries) != len(like):
        raise ValueError(f"The symbolic shape {shape_spec!r} has another rank than {tuple(like)}.")
    shape = [n if x == "_" else parse_size(x, scope) for x, n in zip(entries, like, strict=True)]
    for size, known in zip(shape, like, strict=True):
        if size is None or not (is_symbolic_dim(size) or known in (None, size)):
            raise ValueError(f"The symbolic shape {shape_spec!r} does not fit {tuple(like)}.")
    return tuple(shape)


def symbolic_args_specs(
    args: Any,
    shapes_specs: Any,
    constraints: Sequence[str] = (),
    scope: SymbolicScope | None = None,
) -> Any:
    """Stand-ins for some arguments, with some of their sizes symbolic.

    Args:
        args: a pytree of arrays or of `ShapeDtypeStruct`s.
        shapes_specs: a tree prefix of `args`, of strings and Nones as for `symbolic_shape`.
        constraints, scope: as for `symbolic_shape`.

    Returns:
        A pytree like `args`, of `ShapeDtypeStruct`s.

    Example:
        >>> xf.export.symbolic_args_specs([xnp.ones((8, 3)), xnp.ones(3)], ["b, _", None])[0]
        ShapeDtypeStruct(shape=(b, 3), dtype=float32)
    """
    scope = _scope_for(constraints, scope)
    leaves, treedef = tree.flatten(args)
    if isinstance(args, tuple) and isinstance(shapes_specs, list):
        shapes_specs = tuple(shapes_specs)

    def stand_in(x: Any, spec: str | None) -> ShapeDtypeStruct:
        is_struct = isinstance(x, ShapeDtypeStruct)  # Its sizes may be None.
        like = x if is_struct else typeof(x)
        shape = symbolic_shape(spec, scope=scope, like=like.shape)
        sharding = x.sharding if is_struct or getattr(x, "committed", False) else None
        return ShapeDtypeStruct(shape, like.dtype, sharding=sharding, weak_type=like.weak_type)

    specs = tree.broadcast_prefix(shapes_specs, treedef, "shapes_specs")
    return treedef.unflatten(list(map(stand_in, leaves, specs)))
