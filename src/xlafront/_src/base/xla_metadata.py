"""XLA's frontend attributes, which travel as segments of an equation's scope.

Every pass keeps scopes, and every cache tells them apart, so none has to know about attributes.
"""

from collections.abc import Mapping
from numbers import Real
from urllib.parse import parse_qsl, urlencode

from xlafront._src.base.config import ever_used

_MARK = "xla_metadata?"
Attributes = tuple[tuple[str, str], ...]


def as_attributes(metadata: Mapping[str, object]) -> Attributes:
    if not isinstance(metadata, Mapping) or not all(isinstance(name, str) for name in metadata):
        raise TypeError(f"XLA metadata is a dict whose keys are strings, not {metadata!r:.60}.")
    for name, value in metadata.items():
        if not isinstance(value, Real | str):
            raise TypeError(f"XLA metadata takes strings and numbers, but {name} is {value!r:.60}.")
    spelled = lambda value: str(value).lower() if isinstance(value, bool) else str(value)
    return tuple(sorted((name, spelled(value)) for name, value in metadata.items()))


def with_attributes(scope: str, attributes: Attributes) -> str:
    ever_used.xla_metadata = True
    segment = _MARK + urlencode(attributes)
    return f"{scope}/{segment}" if scope else segment


def has_attributes(scope: str) -> bool:
    return _MARK in scope


def split_scope(scope: str) -> tuple[str, dict[str, str]]:
    """The scope that the user named, and the attributes. Inner ones replace outer ones."""
    names = []
    attributes: dict[str, str] = {}
    for segment in scope.split("/"):
        if segment.startswith(_MARK):
            attributes.update(parse_qsl(segment.removeprefix(_MARK), keep_blank_values=True))
        else:
            names.append(segment)
    return "/".join(names), attributes
