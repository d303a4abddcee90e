"""Reading images between their pixels."""

from xlafront._src.library.scipy.ndimage import map_coordinates as map_coordinates
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
