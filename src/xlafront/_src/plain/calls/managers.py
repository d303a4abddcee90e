"""The context managers of a `with`."""

import contextlib
from typing import Any

from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.plain.calls.dispatch import callee
from xlafront._src.plain.calls.libraries import within
from xlafront._src.plain.state import failures
from xlafront._src.plain.state.session import current


def managed(manager: Any) -> Any:
    """The operand of a `with`."""
    module = type(manager).__module__
    is_passive = (
        within(module, ("numpy", "xlafront", "warnings")) or type(manager) is contextlib.nullcontext
    )
    code = getattr(getattr(manager, "gen", None), "gi_code", None)
    is_ours = code is not None and code.co_filename.startswith(PACKAGE_ROOT)
    return manager if is_passive or is_ours else _Watched(manager)


class _Watched:
    """A context manager whose `__exit__` may act on an exception."""

    def __init__(self, manager: Any) -> None:
        self.manager = manager

    def __enter__(self) -> Any:
        entered = callee(self.manager.__enter__)()
        current().handlers.append(lambda: BaseException)
        return entered

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        current().handlers.pop()
        is_handled = callee(self.manager.__exit__)(kind, error, traceback)
        return is_handled and not failures.is_refusal(error)
