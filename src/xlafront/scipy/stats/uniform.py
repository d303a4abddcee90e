"""The uniform distribution."""

from xlafront._src.library.scipy.stats.continuous import UNIFORM as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

cdf = _FUNCTIONS["cdf"]
logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]
ppf = _FUNCTIONS["ppf"]
sf = _FUNCTIONS["sf"]

_guard_exports(globals())
