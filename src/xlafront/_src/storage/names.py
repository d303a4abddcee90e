"""The name under which each leaf is stored. These rules are part of the file format."""

import collections
import re
from collections.abc import Sequence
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


def leaf_names(paths: Sequence[Sequence[Any]]) -> list[str]:
    """`encoder.2.weight`, as in PyTorch; `['encoder'][2]['weight']` where that is ambiguous."""
    keys = [list(map(bare_key, path)) for path in paths]
    dotted = [".".join(x if isinstance(x, str) else _spelled(x) for x in path) for path in keys]
    dotted = [name.encode(errors="backslashreplace").decode() for name in dotted]
    counts = collections.Counter([_RESERVED, *dotted])
    names: dict[str, None] = {}
    repeats: collections.Counter[str] = collections.Counter()
    for name, path in zip(dotted, keys, strict=True):
        stem = name if counts[name] == 1 else "".join(f"[{_spelled(key)}]" for key in path)
        name = stem
        while name in names:
            repeats[stem] += 1
            name = f"{stem}#{repeats[stem]}"
        names[name] = None
    return list(names)
