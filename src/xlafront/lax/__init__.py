"""XLA's operations, and structured control flow."""

from typing import Any as _Any

from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront.lax._control import *  # noqa: F403
from xlafront.lax._elementwise import *  # noqa: F403
from xlafront.lax._indexing import *  # noqa: F403
from xlafront.lax._parallel import *  # noqa: F403
from xlafront.lax._reductions import *  # noqa: F403
from xlafront.lax._shapes import *  # noqa: F403
from xlafront.lax._windows import *  # noqa: F403


def __getattr__(name: str) -> _Any:
    return _load_submodule(__name__, name)
