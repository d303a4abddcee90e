"""The name under which each leaf is stored. These rules are part of the file format."""

import collections
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

from xlafront._src.values.tree_functions import bare_key

_RESERVED = "__metadata__"


def _spelled(key: Any) -> str:
    """`repr`, less what differs from process to process: addresses and the order of sets."""
    if isinstance(key, str):
        return ascii(str(key))
    if type(key) is tuple:
        return f"({', '.join(map(_spelled, key))})"
    if isinstance(key, frozenset):
        return f"{{{', '.join(sorted(map(_spelled, key)))}}}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(key))


def _dotted(keys: Sequence[object]) -> str:
    name = ".".join(key if isinstance(key, str) else _spelled(key) for key in keys)
    return name.encode(errors="backslashreplace").decode()


def _in_full(keys: Sequence[object]) -> str:
    return "".join(f"[{_spelled(key)}]" for key in keys)


def leaf_names(paths: Sequence[Sequence[Any]]) -> list[str]:
    """`encoder.2.weight`, as in PyTorch; `['encoder'][2]['weight']` where that is ambiguous."""
    keys = [list(map(bare_key, path)) for path in paths]
    dotted = list(map(_dotted, keys))
    counts = collections.Counter([_RESERVED, *dotted])
    names: dict[str, None] = {}
    repeats: collections.Counter[str] = collections.Counter()
    for name, path in zip(dotted, keys, strict=True):
        stem = name if counts[name] == 1 else _in_full(path)
        name = stem
        while name in names:
            repeats[stem] += 1
            name = f"{stem}#{repeats[stem]}"
        names[name] = None
    return list(names)


def names_among(paths: Sequence[Sequence[Any]], stored: Container[str]) -> list[str]:
    """`leaf_names` for part of a saved tree, whose other leaves may have made a name ambiguous."""
    spelled = [_in_full(list(map(bare_key, path))) for path in paths]
    return [
        in_full if name not in stored and in_full in stored else name
        for name, in_full in zip(leaf_names(paths), spelled, strict=True)
    ]


def outside(subtrees: Sequence[Sequence[Any]], names: Iterable[str]) -> list[str]:
    """The names that lie under none of the paths `subtrees`."""
    keys = [list(map(bare_key, path)) for path in subtrees]
    roots = {*map(_dotted, keys), *map(_in_full, keys)}

    def is_inside(name: str) -> bool:
        ends = [match.start() for match in re.finditer(r"\.|(?<=\])\[|\Z", name)]
        return any(name[:end] in roots for end in ends)

    # Only its position in the whole tree tells a leaf `[...]#1` from the leaf `[...]`.
    return [name for name in names if re.search(r"\]#\d+\Z", name) or not is_inside(name)]
