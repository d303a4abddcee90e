"""NumPy's API on xlafront arrays."""

from typing import Any as _Any

from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.numpy.dtype_queries import ARRAY_API_VERSION as __array_api_version__
from xlafront._src.numpy.dtype_queries import ArrayNamespaceInfo as __array_namespace_info__
from xlafront.numpy._elementwise import *  # noqa: F403
from xlafront.numpy._indexing import *  # noqa: F403
from xlafront.numpy._reductions import *  # noqa: F403
from xlafront.numpy._shapes import *  # noqa: F403


def __getattr__(name: str) -> _Any:
    if name in ("poly", "polyfit", "roots"):  # They need linear algebra, which loads on first use.
        return getattr(_load_submodule("xlafront._src.linalg", "polynomials"), name)
    return _load_submodule(__name__, name)
