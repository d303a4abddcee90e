"""Vector quantization."""

from xlafront._src.library.scipy.cluster import vq as vq
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
