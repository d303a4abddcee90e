"""Interpolation on a grid."""

from xlafront._src.library.scipy.interpolate import (
    RegularGridInterpolator as RegularGridInterpolator,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
