"""Resampling images."""

from xlafront._src.library.scipy.image import (
    ResizeMethod as ResizeMethod,
    resize as resize,
    scale_and_translate as scale_and_translate,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
