"""SciPy's API on xlafront arrays."""

from typing import Any as _Any

from xlafront._src.base.modules import load_submodule as _load_submodule


def __getattr__(name: str) -> _Any:
    return _load_submodule(__name__, name)
