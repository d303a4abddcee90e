"""The von Mises distribution."""

from xlafront._src.library.scipy.stats.continuous import VONMISES as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]

_guard_exports(globals())
