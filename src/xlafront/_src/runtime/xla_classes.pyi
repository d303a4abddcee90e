"""What checkers know of the classes of jaxlib that users meet."""

from collections.abc import Iterable
from typing import Any

class Device:
    id: int
    platform: str
    device_kind: str
    process_index: int
    def __getattr__(self, name: str) -> Any: ...  # Each platform adds its own, such as `coords`.

class PyTreeDef:
    num_leaves: int
    num_nodes: int
    def unflatten(self, leaves: Iterable[Any], /) -> Any: ...
    def flatten_up_to(self, tree: Any, /) -> list[Any]: ...
    def children(self) -> list[PyTreeDef]: ...
    def compose(self, inner: PyTreeDef, /) -> PyTreeDef: ...
    def node_data(self) -> Any: ...
    def __getattr__(self, name: str) -> Any: ...  # The rest differs between releases of jaxlib.

class SequenceKey:
    __match_args__ = ("idx",)
    idx: int
    def __init__(self, idx: int) -> None: ...

class DictKey:
    __match_args__ = ("key",)
    key: Any
    def __init__(self, key: Any) -> None: ...

class GetAttrKey:
    __match_args__ = ("name",)
    name: str
    def __init__(self, name: str) -> None: ...

class FlattenedIndexKey:
    __match_args__ = ("key",)
    key: int
    def __init__(self, key: int) -> None: ...

class ProfileData:
    planes: Iterable[Any]
    @staticmethod
    def from_serialized_xspace(data: bytes, /) -> ProfileData: ...
    def __getattr__(self, name: str) -> Any: ...  # The rest differs between releases of jaxlib.
