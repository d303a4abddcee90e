"""Each name of JAX's API that we cover exists, and takes JAX's parameters."""

import inspect
import warnings
from pathlib import Path

import jax
import pytest
from differential.known import SIGNATURES
from differential.twins import lookup

import xlafront

NAMES = Path(__file__).with_name("api-names.txt").read_text(encoding="utf-8").split()
LITERALS = (bool, int, float, str, tuple, type(None))


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [p for p in found if not p.name.startswith("_")]


def problems(ours, theirs):
    """The calls that JAX accepts and that would not mean the same here."""
    kinds = inspect.Parameter
    by_name = {p.name: p for p in ours}
    positional = [p for p in ours if p.kind <= kinds.POSITIONAL_OR_KEYWORD]
    has = lambda kind: any(p.kind == kind for p in ours)
    for position, wanted in enumerate(theirs):
        if wanted.kind in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD):
            continue
        if wanted.kind == kinds.POSITIONAL_ONLY:
            found = positional[position] if position < len(positional) else None
        else:
            found = by_name.get(wanted.name)
        if found is None:
            if not (has(kinds.VAR_POSITIONAL) and wanted.kind == kinds.POSITIONAL_ONLY):
                yield f"no parameter {wanted.name}"
        elif wanted.kind == kinds.POSITIONAL_OR_KEYWORD and (
            found.kind != wanted.kind or positional.index(found) != position
        ):
            yield f"{wanted.name} is not both a keyword and at position {position}"
        elif wanted.kind == kinds.KEYWORD_ONLY and found.kind == kinds.POSITIONAL_ONLY:
            yield f"{wanted.name} is not a keyword"
        elif wanted.default is not kinds.empty and found.default is kinds.empty:
            yield f"{wanted.name} has no default"
        elif isinstance(wanted.default, LITERALS) and repr(found.default) != repr(wanted.default):
            yield f"{wanted.name} defaults to {found.default!r}, not {wanted.default!r}"


@pytest.mark.parametrize("name", NAMES)
def test_name_and_parameters(name):
    ours = lookup(xlafront, name)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        theirs = lookup(jax, name)
    assert callable(ours) or not callable(theirs)
    if callable(theirs) and not isinstance(theirs, type) and parameters(theirs) is not None:
        assert list(problems(parameters(ours), parameters(theirs))) == SIGNATURES.get(name, [])
