"""Resampling images."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.image import (
    ResizeMethod as ResizeMethod,
    resize as resize,
    scale_and_translate as scale_and_translate,
)

_guard_exports(globals())
